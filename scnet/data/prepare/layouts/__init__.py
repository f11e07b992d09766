"""Recognising how a data set lies on disk. A new layout is one small module and one entry here."""

import re
from itertools import islice
from pathlib import Path

from scnet.config.own_code import import_named
from scnet.data.prepare.layouts import (
    ccvid,
    celeb_reid,
    deepchange,
    folders,
    last,
    ltcc,
    manifest,
    market1501,
    mevid,
    msmt17,
    prcc,
    unlabelled,
    vc_clothes,
)
from scnet.data.prepare.layouts.pattern import Pattern
from scnet.data.prepare.layouts.records import Layout, Problem, split_named
from scnet.data.prepare.walk import child, data_folders, walk
from scnet.errors import UserError, listing

BENCHMARKS = ltcc, prcc, vc_clothes, deepchange, last, celeb_reid, market1501, msmt17, ccvid, mevid
KNOWN = [module.LAYOUT for module in (manifest, *BENCHMARKS, folders, unlabelled)]
LAYOUTS: dict[str, Layout] = {layout.name: layout for layout in (*KNOWN, market1501.ANY_TREE)}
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
    return 2 * sum(not isinstance(item, Problem) for item in sample) > len(sample)


def search(folder: Path, layouts: list[Layout], depth: int) -> list[tuple[Layout, Path]]:
    for layout in layouts:
        marks = [child(folder, mark) for mark in layout.marks]
        if layout is manifest.LAYOUT and (marks[0] or manifest.split_files(folder)):
            return [(layout, marks[0] or folder)]
        if marks and all(marks) and (len(layouts) == 1 or reads_well(layout, folder)):
            return [(layout, folder)]
    inner = inner_folders(folder) if depth else []
    if len(inner) > MOST_BRANCHES:
        return []
    return [found for below in inner for found in search(below, layouts, depth - 1)]


def unwrapped(source: Path) -> list[Path]:
    """A folder, and the ones that unpacking an archive has left alone inside it."""
    roots = [source]
    while len(roots) <= DEPTH and len(inner := inner_folders(roots[-1])) == 1:
        if split_named(inner[0].name) or not inner_folders(inner[0]):
            break
        roots.append(inner[0])
    return roots


def by_pattern(source: Path, text: str) -> tuple[Layout, Path]:
    """The pattern may start at the source or inside its wrapping. The innermost fit is taken."""
    pattern = Pattern(text)
    for root in reversed(unwrapped(source)):
        if pattern.fits(walk(root, photos=True)):
            return pattern.layout(), root
    example = next(walk(source, photos=True), "none")
    raise UserError(f"No file in {source} fits the pattern {text}. The first is: {example}")


def recognise(
    source: Path, name: str | None = None, pattern: str | None = None
) -> tuple[Layout, Path]:
    """The layout of `source`, and the file or folder that its reader takes."""
    if not source.exists():
        raise UserError(f"{source} does not exist.")
    if name and re.search("[.:]", name):
        if not isinstance(own := import_named(name), Layout):
            raise UserError(f"{name} must be a scnet.extend.Layout.")
        return own, source
    if name and name.lower() not in LAYOUTS:
        raise UserError(f"There is no layout {name}. There are: {', '.join(LAYOUTS)}.")
    if source.suffix.lower() in (".zip", ".tar", ".gz", ".rar", ".7z") and source.is_file():
        raise UserError(f"{source} is an archive. Unpack it, and name the folder.")
    if pattern and (name or source.is_file()):
        raise UserError("`--pattern` is for a folder, and takes the place of `--layout`.")
    if pattern:
        return by_pattern(source, pattern)
    if source.is_file():
        return manifest.LAYOUT, source

    asked = LAYOUTS[name.lower()] if name else None
    found = search(source, [asked] if asked else KNOWN, DEPTH)
    if len(found) > 1:
        sets = [f"{path} ({layout.name})" for layout, path in found]
        raise UserError(f"{source} holds several data sets. Name one:\n{listing(sets)}")
    if found:
        return found[0]
    root = unwrapped(source)[-1]
    if asked in (None, market1501.LAYOUT, folders.LAYOUT) and market1501.has_such_names(root):
        return market1501.ANY_TREE, root
    if asked and asked.marks:
        raise UserError(f"{source} lacks what `{name}` has: {', '.join(asked.marks)}.")
    return (asked, source) if asked is unlabelled.LAYOUT else (asked or folders.LAYOUT, root)
