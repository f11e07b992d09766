"""DALI graphs: encoded bytes and geometry in, uint8 batches out. They draw no random numbers."""

from dali_pipelines.graphs import decode_regions, decode_whole, regions

__all__ = ["decode_regions", "decode_whole", "regions"]
