"""Market-1501. Identity 0 stays in the gallery, as distractors."""

from pathlib import Path

from scnet.data.layouts.records import Found, Layout, Record, by_name

FOLDERS = {"train": "bounding_box_train", "query": "query", "gallery": "bounding_box_test"}


def read(root: Path) -> Found:
    found = by_name(
        root, FOLDERS, r"(?P<identity>-1|\d+)_c(?P<camera>\d+)[s_]", "0022_c6s1_002976_01.jpg"
    )
    return (item for item in found if not (isinstance(item, Record) and item.identity == "-1"))


LAYOUT = Layout(
    "market1501",
    tuple(FOLDERS.values()),
    read,
    published={"train": (751, 12936), "query": (None, 3368), "gallery": (None, 15913)},
    remark="identity -1 is junk, and is not used",
)
