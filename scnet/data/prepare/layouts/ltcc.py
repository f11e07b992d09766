"""LTCC: identity, outfit (numbered for each person) and camera are in each file's name."""

from pathlib import Path

from scnet.data.prepare.layouts.records import Found, Layout, by_name


def read(root: Path) -> Found:
    return by_name(
        root,
        {"train": "train", "query": "query", "gallery": "test"},
        r"(?P<identity>\d+)_(?P<outfit>\d+)_c(?P<camera>\d+)_\d+\.",
        "144_1_c11_011239.png",
    )


LAYOUT = Layout(
    "ltcc",
    ("train", "query", "test"),
    read,
    published={"train": (77, 9576), "query": (75, 493), "gallery": (75, 7050)},
)
