"""DALI graphs: encoded bytes and geometry in, uint8 batches out."""

from dali_pipelines.regions import decode_regions, regions

__all__ = ["decode_regions", "regions"]
