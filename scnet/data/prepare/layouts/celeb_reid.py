"""Celeb-reID and Celeb-reID-light. They have neither cameras nor outfits."""

from pathlib import Path

from scnet.data.prepare.layouts.records import Found, Layout, by_name, numbered_apart

SPLITS = ("train", "query", "gallery")


def read(root: Path) -> Found:
    folders = {split: split for split in SPLITS}
    return numbered_apart(
        by_name(root, folders, r"(?P<identity>\d+)_\d+(?:_\d+)?\.", "100_25_1.jpg")
    )


LAYOUT = Layout(
    "celeb-reid",
    SPLITS,
    read,
    published={"train": (632, 20208), "query": (420, 2972), "gallery": (420, 11006)},
)
