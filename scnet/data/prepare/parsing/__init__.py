"""Making masks with a human parser."""

from scnet.data.prepare.parsing.folder import parse, parse_files, parse_store

__all__ = ["parse", "parse_files", "parse_store"]
