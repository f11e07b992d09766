"""Recognising how a data set lies on disk. A new layout is one small module and one entry here."""

import re
from itertools import islice
from pathlib import Path

from scnet.config.own_code import import_named
from scnet.data.prepare.layouts import (
    celeb_reid,
    deepchange,
    folders,
    last,
    ltcc,
    manifest,
    market1501,
    msmt17,
    prcc,
    vc_clothes,
)
from scnet.data.prepare.layouts.records import SPLIT_NAMES, Layout, Record
from scnet.data.prepare.walk import child, data_folders
from scnet.errors import UserError, listing

MODULES = (
    manifest,
    ltcc,
    prcc,
    vc_clothes,
    deepchange,
    last,
    celeb_reid,
    market1501,
    msmt17,
    folders,
)
LAYOUTS: dict[str, Layout] = {module.LAYOUT.name: module.LAYOUT for module in MODULES}
DEPTH = 3
"""How far below the folder that the user names a data set may lie."""
MOST_BRANCHES = 16
"""A folder with more folders than this in it holds people, not data sets."""


def inner_folders(folder: Path) -> list[Path]:
    """Where a data set could lie. PRCC's `sketch` has the very layout of its `rgb`."""
    return [inner for inner in data_folders(folder) if inner.name.lower() != "sketch"]


def reads_well(layout: Layout, root: Path) -> bool:
    """Several layouts have the same folders. The files' names tell them apart."""
    sample = list(islice(layout.read(root), 50))
    return 2 * sum(isinstance(item, Record) for item in sample) > len(sample)


def search(folder: Path, layouts: list[Layout], depth: int) -> list[tuple[Layout, Path]]:
    for layout in layouts:
        marks = [child(folder, mark) for mark in layout.marks]
        if layout is manifest.LAYOUT and marks[0]:
            return [(layout, marks[0])]
        if marks and all(marks) and (len(layouts) == 1 or reads_well(layout, folder)):
            return [(layout, folder)]
    inner = inner_folders(folder) if depth else []
    if len(inner) > MOST_BRANCHES:
        return []
    return [found for below in inner for found in search(below, layouts, depth - 1)]


def recognise(source: Path, name: str | None = None) -> tuple[Layout, Path]:
    """The layout of `source`, and the file or folder that its reader takes."""
    if name and source.exists() and re.search("[.:]", name):
        if not isinstance(own := import_named(name), Layout):
            raise UserError(f"{name} must be a scnet.extend.Layout.")
        return own, source
    if name and name.lower() not in LAYOUTS:
        raise UserError(f"There is no layout {name}. There are: {', '.join(LAYOUTS)}.")
    if not source.exists():
        raise UserError(f"{source} does not exist.")
    if source.suffix.lower() in (".zip", ".tar", ".gz", ".rar", ".7z") and source.is_file():
        raise UserError(f"{source} is an archive. Unpack it, and name the folder.")
    if source.is_file():
        return manifest.LAYOUT, source

    layouts = [LAYOUTS[name.lower()]] if name else list(LAYOUTS.values())
    found = search(source, layouts, DEPTH)
    if len(found) > 1:
        sets = [f"{path} ({layout.name})" for layout, path in found]
        raise UserError(f"{source} holds several data sets. Name one:\n{listing(sets)}")
    if found:
        return found[0]
    if folders.LAYOUT not in layouts:
        raise UserError(f"{source} lacks what `{name}` has: {', '.join(layouts[0].marks)}.")

    root = source
    for _ in range(DEPTH):  # past the folders that unpacking an archive leaves around the rest
        inner = inner_folders(root)
        if len(inner) == 1 and inner[0].name.lower() not in SPLIT_NAMES and inner_folders(inner[0]):
            root = inner[0]
    if name or reads_well(folders.LAYOUT, root):
        return folders.LAYOUT, root
    raise UserError(
        f"{source} is in none of the known layouts ({', '.join(LAYOUTS)}). Put each person's "
        "images in a folder of their own, or name a CSV file with the columns `path` and "
        "`identity`. For a benchmark, `--layout NAME` says what is missing."
    )
