"""What every layout's reader gives, and the folder listing that they share."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from scnet.console import warn
from scnet.data.prepare.walk import child, walk
from scnet.data.protocol import Protocol
from scnet.data.store import SPLITS
from scnet.errors import UserError, listing
from scnet.storage.files import read_text

SPLIT_NAMES = {name: name for name in (*SPLITS, "val", "test")} | {
    "training": "train",
    "testing": "test",
    "queries": "query",
    "valid": "val",
    "validation": "val",
    "probe": "query",
    "test_query": "query",
    "test_gallery": "gallery",
}


DISTRACTOR = "distractor"
"""In place of a split: an image of nobody in particular, which can only be in a gallery."""


def split_named(name: str) -> str | None:
    """The split that a folder or a cell names, such as `Train`, `image_test` or `val-set`."""
    plain = re.sub(r"[\s-]+", "_", name.strip().lower())
    return SPLIT_NAMES.get(re.sub(r"^(images?|bounding_box|bbox)_|_(set|images)$", "", plain))


class Record(NamedTuple):
    path: str
    """Relative to the data set's root, with forward slashes."""
    split: str | None
    identity: str
    camera: str | None = None
    outfit: str | None = None
    tracklet: str | None = None
    mask: str | None = None


class Problem(NamedTuple):
    path: str
    cause: str

    def __str__(self) -> str:
        return printable(f"{self.path}: {self.cause}")


type Found = Iterator[Record | Problem]


class Tracklet(NamedTuple):
    labels: Record
    """Its `path` is the frames' folder."""
    frames: Sequence[str]
    """Their file names, in order."""


@dataclass(frozen=True)
class Layout:
    name: str
    marks: tuple[str, ...]
    """Paths whose presence tells the layout. `a|b` is either."""
    read: Callable[[Path], Iterator[Record | Tracklet | Problem]]
    protocol: Protocol = field(default_factory=Protocol)
    published: dict[str, tuple[int | None, int | None]] = field(default_factory=dict)
    """Identities and images (for video, tracklets) of each split or of `all`, where known."""
    remark: str = ""
    """What the reader leaves out on purpose."""
    guessed: bool = False
    """Whether folders' names alone say what is what."""


def printable(name: str) -> str:
    """A file's name, even one that is not UTF-8, as text that can be stored."""
    return os.fsencode(name).decode(errors="backslashreplace")


def by_name(root: Path, folders: dict[str, str], pattern: str, example: str) -> Found:
    """Records of the files in each split's folder, labelled by the named groups of `pattern`.

    The pattern sees the path within that folder, never the folders above it.
    """
    matcher = re.compile(pattern, re.IGNORECASE)
    for split, folder in folders.items():
        depth = folder.count("/") + 1
        for path in walk(root, folder):
            if match := matcher.match(path.split("/", depth)[-1]):
                yield Record(path, split, **match.groupdict())
            else:
                yield Problem(path, f"is not named like {example}")


def amend(found: Found, change: Callable[[Record], dict[str, Any]]) -> Found:
    for item in found:
        yield item._replace(**change(item)) if isinstance(item, Record) else item


def numbered_apart(found: Found) -> Found:
    """For sets whose training and test people have the same numbers."""
    return amend(
        found, lambda r: {"identity": f"{'train' if r.split == 'train' else 'test'}-{r.identity}"}
    )


def list_lines(root: Path, name: str) -> list[str]:
    """The lines of a list that comes with a data set."""
    if (path := child(root, name)) is None:
        raise UserError(f"{root / name} is missing. It is part of the data set's download.")
    lines = read_text(path).splitlines()
    return [line.strip() for line in lines if line.strip()]


def settle_problems(problems: list[Problem], total: int, skip_bad: bool) -> None:
    """Names them all: in an error or, if asked to go on and able to, in a warning."""
    if problems and not (skip_bad and len(problems) < total):
        raise UserError(
            f"{len(problems):,} of {total:,} images cannot be used:\n{listing(problems, None)}\n"
            "Mend them, or give `--skip-bad` to leave them out."
        )
    if problems:
        warn(f"left out:\n{listing(problems, None)}")
