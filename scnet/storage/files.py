"""Writes that are whole or absent, and reading users' text files."""

import json
import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from scnet.errors import UserError


def flush(path: Path) -> None:
    """Waits until a file, or a folder's list of names, is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def hidden_beside(path: Path, ending: str) -> Path:
    # The whole name may be too long to add to, so its checksum stands for the rest of it.
    return path.with_name(f".{path.name[:40]}.{zlib.crc32(os.fsencode(path.name)):x}.{ending}")


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a name to write to, which becomes `path` only if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = hidden_beside(path, "partial")
    try:
        yield draft
        flush(draft)
        draft.replace(path)
        flush(path.parent)
    finally:
        draft.unlink(missing_ok=True)


def check_free(
    path: Path, overwrite: bool, inputs: Iterable[str | Path] = (), advice: str = ""
) -> None:
    """Refuses to write over a file unasked, and over one of the command's inputs at all."""
    if path.exists() and any(Path(each).exists() and path.samefile(each) for each in inputs):
        raise UserError(f"{path} is an input of this command. Name a new file.")
    if path.exists() and not (overwrite and path.is_file()):
        raise UserError(f"{path} exists. Name a new file, or give `--overwrite`.{advice}")


def write_text(path: Path, text: str) -> None:
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8")


def read_text(path: Path, encoding: str | None = None) -> str:
    """A user's file: in `encoding`, else as its byte-order mark says, else in UTF-8."""
    data = path.read_bytes()
    try:
        return data.decode(encoding or json.detect_encoding(data)).removeprefix("\ufeff")
    except LookupError:
        raise UserError(f"`--encoding {encoding}` is not a known text encoding.") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UserError(
            f"{path}, line {line}: this is not {error.encoding.upper()} text. Save it as UTF-8 or, "
            "for a manifest, name its encoding, as in `--encoding cp1252` or `--encoding gbk`."
        ) from None
