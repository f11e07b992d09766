"""CCVID: a folder of frames for each tracklet, and a list of them for each split."""

import re
from collections.abc import Iterator
from pathlib import Path

from scnet.data.prepare.layouts.records import Layout, Problem, Record, Tracklet, list_lines
from scnet.data.prepare.walk import natural_order, walk
from scnet.data.protocol import Protocol

SPLITS = ("train", "query", "gallery")
LINE = re.compile(
    r"(?P<folder>session(?P<session>\d+)/\d+_(?P<walk>\d+))\s+(?P<identity>\S+)\s+(?P<outfit>\S+)"
)
THIRD_SESSION_CAMERAS = 12
"""Added to the walk's number there, since that session has cameras of its own."""


def read(root: Path) -> Iterator[Tracklet | Problem]:
    for split in SPLITS:
        for line in list_lines(root, f"{split}.txt"):
            if not (match := LINE.fullmatch(line)):
                yield Problem(
                    f"{split}.txt", f"has the line {line!r}, not `FOLDER IDENTITY OUTFIT`"
                )
                continue
            folder = match["folder"]
            frames = (
                sorted(walk(root / folder), key=natural_order) if (root / folder).is_dir() else []
            )
            camera = int(match["walk"]) + THIRD_SESSION_CAMERAS * (match["session"] == "3")
            labels = Record(folder, split, match["identity"], str(camera), match["outfit"], folder)
            yield Tracklet(labels, frames) if frames else Problem(folder, "has no frames")


LAYOUT = Layout(
    "ccvid",
    tuple(f"{split}.txt" for split in SPLITS),
    read,
    Protocol(video=True),
    {"train": (None, 948), "query": (None, 834), "gallery": (None, 1074)},
)
