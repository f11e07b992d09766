"""Listing the images in a user's folder, past clutter, masks and scnet's own outputs."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np

from scnet.data.prepare.masks import read_indices
from scnet.runtime.images import SUFFIXES, BadFileError, opened, read_file
from scnet.storage.folders import HEADERS

CLUTTER = ("__macosx", "thumbs.db", "desktop.ini", "@eadir", "lost+found", "mlruns")
MASK_FOLDERS = ("masks", "processed")
MOST_LABELS = 32
NOTES = (
    *(".txt", ".md", ".csv", ".tsv", ".json", ".xml", ".yaml", ".yml", ".mat", ".pdf", ".zip"),
    *(
        ".parquet",
        ".xlsx",
        ".html",
        ".onnx",
        ".onnx.data",
        ".safetensors",
        ".npz",
        ".db",
        ".db.lock",
    ),
)
SIGNATURE = "Software", "scnet"
"""A text chunk at the start of the PNG pictures that scnet draws."""


def is_clutter(name: str) -> bool:
    """What operating systems and MLflow leave in folders."""
    return name.startswith(".") or name.lower() in CLUTTER


def is_own_folder(folder: Path) -> bool:
    """A store, a run or another folder that scnet wrote."""
    files = ((folder / header, name) for header, name in HEADERS.items())
    return any(file.is_file() and f'"{name}"'.encode() in start_of(file) for file, name in files)


def is_own_picture(path: Path) -> bool:
    return "\0".join(SIGNATURE).encode() in start_of(path)


def start_of(path: Path) -> bytes:
    with suppress(OSError), path.open("rb", buffering=0) as file:
        return file.read(64)
    return b""  # whoever reads the whole file reports why it cannot be read


def holds_masks(folder: Path) -> bool:
    """By its name, and by its first files: photos are kept in folders of those names too."""

    def is_image(path: str) -> bool:
        with suppress(BadFileError), opened(read_file(folder / path)):
            return True
        return path.lower().endswith(SUFFIXES)

    def is_mask(path: str) -> bool:
        try:
            return len(np.unique(read_indices(read_file(folder / path)))) <= MOST_LABELS
        except BadFileError:
            return False

    if folder.name.lower() not in MASK_FOLDERS:
        return False
    sample = list(islice(walk(folder), 5))
    return 2 * sum(map(is_mask, sample)) > len(sample) or not any(map(is_image, sample))


def child(root: Path, names: str) -> Path | None:
    """`root/a/b` in any letter case. `a|b` is either."""
    head, _, rest = names.partition("/")
    if not root.is_dir():
        return None
    entries = {name.lower(): name for name in os.listdir(root)}  # noqa: PTH208
    for name in head.lower().split("|"):
        if name in entries:
            return child(root / entries[name], rest) if rest else root / entries[name]
    return None


def walk(root: Path, folder: str = "", photos: bool = False) -> Iterator[str]:
    """Paths from `root` of the files under a folder, sorted, less clutter and notes.

    The rest count as images whatever their ending, so that none is passed over in silence.
    With `photos`, folders of masks and scnet's own pictures are left out too.
    """
    found = child(root, folder) if folder else root
    if found is None:
        return
    seen = set()

    def enters(inner: Path) -> bool:
        if is_clutter(inner.name) or inner.resolve() in seen or is_own_folder(inner):
            return False
        return not (photos and holds_masks(inner))

    for parent, folders, names in os.walk(found, onerror=fail, followlinks=True):
        seen.add(Path(parent).resolve())
        folders[:] = sorted(name for name in folders if enters(Path(parent, name)))
        prefix = "".join(f"{part}/" for part in Path(parent).relative_to(root).parts)
        for name in sorted(names):
            if is_clutter(name) or name.lower().endswith(NOTES):
                continue
            if not (photos and name[-4:].lower() == ".png" and is_own_picture(Path(parent, name))):
                yield prefix + name


def data_folders(folder: Path) -> list[Path]:
    """The folders directly inside one that may hold photos."""
    with os.scandir(folder) as entries:
        inner = [folder / e.name for e in entries if e.is_dir() and not is_clutter(e.name)]
    return [each for each in sorted(inner) if not (is_own_folder(each) or holds_masks(each))]


def fail(error: OSError) -> None:
    raise error


def stem(path: str) -> str:
    """A path less its image endings, of which Market-1501 has files with two."""
    while path.lower().endswith(SUFFIXES):
        path = path.rpartition(".")[0]
    return path


def natural_order(path: str) -> str:
    """So that frame9 comes before frame10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path)
