"""LaST. It has no cameras, and outfits for its training images alone."""

from pathlib import Path

from scnet.data.prepare.layouts.records import Found, Layout, by_name
from scnet.data.protocol import GENERAL, Protocol

RETRIEVAL = {
    "val_query": "val/query",
    "val_gallery": "val/gallery",
    "query": "test/query",
    "gallery": "test/gallery",
}
IDENTITY = r"(?:[^/]+/)?(?P<identity>\d+)_"
EXAMPLE = "000002_000002_000_00009_0134_01_004.jpg"


def read(root: Path) -> Found:
    yield from by_name(root, {"train": "train"}, IDENTITY + r"(?:\w+_)?(?P<outfit>\d+)\.", EXAMPLE)
    yield from by_name(root, RETRIEVAL, IDENTITY + "[^/]+$", EXAMPLE)


LAYOUT = Layout(
    "last",
    ("train", "test/query", "test/gallery"),
    read,
    Protocol((GENERAL,)),
    {"train": (5000, 71248), "query": (None, 10176), "gallery": (None, 125353)},
)
