"""Erasing rows from a gallery."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from unicodedata import normalize

import numpy as np

from scnet.errors import UserError
from scnet.inference.gallery import Gallery, Part, Rows, locked, write_part


def kept_rows(part: Part, kept: np.ndarray) -> Iterator[Rows]:
    labels, start = part.labels(), 0
    for vectors in map(part.vectors, range(part.file.num_row_groups)):
        group = slice(start, start := start + len(vectors))
        yield labels[group].filter(kept[group]), vectors[kept[group]]


def forget(path: str | Path, identities: Sequence[str] = (), paths: Sequence[str] = ()) -> int:
    """Erases the rows of some people, and those whose paths fit some globs. Returns how many.

    Each file that had one is written anew, so none of the gallery's files keeps a byte of them.
    """
    if not (identities or paths):
        raise UserError("Say whom to forget, with `--identity NAME` or `--path GLOB`.")
    path = Gallery(path).path.resolve()  # replacing a link would leave the rows in its target
    names = {normalize("NFC", name) for name in identities}
    with locked(path):
        gallery, erased, unmatched = Gallery(path), [], {*names, *paths}

        def fitting(row: dict[str, str]) -> set[str]:
            spellings = row["path"], str(gallery.images / row["path"])
            globs = {g for g in paths for s in spellings if s == g or fnmatchcase(s, g)}
            return globs | names & {row["identity"]}

        for part in gallery.parts:
            found = [fitting(row) for row in part.labels(["path", "identity"]).to_pylist()]
            erased.append(np.array(list(map(bool, found)), bool))
            unmatched.difference_update(*found)
        if unmatched:
            raise UserError(f"Nothing was erased: no row of {path} has `{min(unmatched)}`.")
        for part, rows in zip(gallery.parts, erased, strict=True):
            if rows.any():
                write_part(part.path, part.header, part.length, kept_rows(part, ~rows))
    return sum(int(rows.sum()) for rows in erased)
