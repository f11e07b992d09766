"""MSMT17, versions 1 and 2. Its lists say which image belongs to which split."""

import re
from pathlib import Path

from scnet.data.prepare.layouts.records import (
    Found,
    Layout,
    Problem,
    Record,
    list_lines,
    numbered_apart,
)
from scnet.data.prepare.walk import child

TRAIN, TEST = "train|mask_train_v2", "test|mask_test_v2"
LINE = re.compile(r"(?P<path>(?:\S+/)?\d+_\d+_(?P<camera>\d+)_\S+)\s+(?P<identity>\d+)")


def listed(root: Path) -> Found:
    for split, names in ("train", TRAIN), ("query", TEST), ("gallery", TEST):
        folder = (child(root, names) or Path(names)).name
        for line in list_lines(root, f"list_{split}.txt"):
            if match := LINE.fullmatch(line):
                yield Record(f"{folder}/{match['path']}", split, match["identity"], match["camera"])
            else:
                yield Problem(
                    f"list_{split}.txt", f"has the line {line!r}, which is not `PATH IDENTITY`"
                )


LAYOUT = Layout(
    "msmt17",
    (TRAIN, TEST, "list_train.txt"),
    lambda root: numbered_apart(listed(root)),
    published={"train": (None, 30248), "query": (None, 11659), "gallery": (None, 82161)},
    remark="list_val.txt is not used, since it shows the training identities",
)
