"""Market-1501, and any tree of files with names in its style."""

import re
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from scnet.console import say
from scnet.data.prepare.layouts.records import (
    DISTRACTOR,
    Found,
    Layout,
    Problem,
    Record,
    split_named,
)
from scnet.data.prepare.walk import walk

FOLDERS = {"train": "bounding_box_train", "query": "query", "gallery": "bounding_box_test"}
NAME = re.compile(r"(?P<identity>-?\d+)(?:\.0)?_c(?P<camera>\d+)[s_]", re.IGNORECASE)
UNUSED = {"multi-query", "gt_bbox", "gt_query"}


def label(files: Iterable[tuple[str, str | None]]) -> Found:
    """From paths and their splits. Identities are numbers: -1 is junk, and 0 a distractor."""
    spellings = {-1: "-1"}
    for path, split in files:
        if match := NAME.match(path.rpartition("/")[2]):
            identity = spellings.setdefault(number := int(match["identity"]), match["identity"])
            yield Record(path, split if number else as_distractor(split), identity, match["camera"])
        else:
            yield Problem(path, "is not named like 0022_c6s1_002976_01.jpg")


def as_distractor(split: str | None) -> str:
    return split if split in ("gallery", "val_gallery") else DISTRACTOR


def read(root: Path) -> Found:
    return label((path, split) for split, name in FOLDERS.items() for path in walk(root, name))


def has_such_names(root: Path) -> bool:
    names = [path.rpartition("/")[2] for path in islice(walk(root, photos=True), 200)]
    return 2 * sum(bool(NAME.match(name)) for name in names) > len(names)


def read_any_tree(root: Path) -> Found:
    """A file's split is that of the folders above it: `val/query`, or else the innermost."""
    files = [(path, path.lower().split("/")[:-1]) for path in walk(root, photos=True)]
    # The usual `pytorch` folder has `train_all`, and the same images again in `train` and `val`.
    whole = any("train_all" in folders for _, folders in files)
    unused = UNUSED | ({"train", "val"} if whole else set())
    if passed := sorted({name for _, folders in files for name in unused.intersection(folders)}):
        say(f"these folders repeat other images, and are not used: {', '.join(passed)}")

    def split_of(folders: list[str]) -> str | None:
        named = [s for name in folders if (s := split_named(name.removesuffix("_all")))]
        return (named and (split_named("_".join(named[-2:])) or named[-1])) or None

    splits = {path: split_of(folders) for path, folders in files if unused.isdisjoint(folders)}
    if any(splits.values()):
        yield from (Problem(path, "is in no split's folder") for path in splits if not splits[path])
        splits = {path: split for path, split in splits.items() if split}
    yield from label(splits.items())


LAYOUT = Layout(
    "market1501",
    tuple(FOLDERS.values()),
    read,
    published={"train": (751, 12936), "query": (None, 3368), "gallery": (None, 15913)},
)
ANY_TREE = Layout("market-names", (), read_any_tree, guessed=True)
