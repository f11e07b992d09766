"""Market-1501. Identity 0 stays in the gallery, as distractors."""

from pathlib import Path

from scnet.data.prepare.layouts.records import Found, Layout, by_name

FOLDERS = {"train": "bounding_box_train", "query": "query", "gallery": "bounding_box_test"}


def read(root: Path) -> Found:
    return by_name(
        root, FOLDERS, r"(?P<identity>-1|\d+)_c(?P<camera>\d+)[s_]", "0022_c6s1_002976_01.jpg"
    )


LAYOUT = Layout(
    "market1501",
    tuple(FOLDERS.values()),
    read,
    published={"train": (751, 12936), "query": (None, 3368), "gallery": (None, 15913)},
)
