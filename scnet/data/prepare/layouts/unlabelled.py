"""Crops with no labels, for distillation. Each stands for a person of its own."""

from pathlib import Path

from scnet.data.prepare.layouts.records import Found, Layout, Record, printable
from scnet.data.prepare.walk import walk


def read(root: Path) -> Found:
    for path in walk(root, photos=True):
        yield Record(path, "train", printable(path), tracklet="1")


LAYOUT = Layout("unlabelled", (), read)
