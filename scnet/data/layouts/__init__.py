"""Recognising how a data set lies on disk. A new layout is one small module and one entry here."""

from pathlib import Path

from scnet.data.layouts import ltcc, manifest
from scnet.data.layouts.records import Layout, child
from scnet.errors import UserError

LAYOUTS = {layout.name: layout for layout in (ltcc.LAYOUT, manifest.LAYOUT)}


def recognise(source: Path, name: str | None = None) -> tuple[Layout, Path]:
    """The layout of `source`, and the file or folder that its reader takes."""
    if source.is_file():
        return manifest.LAYOUT, source
    if table := child(source, "manifest.csv|manifest.parquet"):
        return manifest.LAYOUT, table
    if all(child(source, mark) for mark in ltcc.LAYOUT.marks):
        return ltcc.LAYOUT, source
    raise UserError(f"{source} is in none of the layouts {', '.join(LAYOUTS)}.")
