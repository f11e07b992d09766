"""Writes that are whole or absent, and the version mark that each stored format carries."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scnet.errors import UserError


def flush(path: Path) -> None:
    """Waits until a file, or a folder's list of names, is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a name to write to, which becomes `path` only if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.partial")
    try:
        yield draft
        flush(draft)
        draft.replace(path)
        flush(path.parent)
    finally:
        draft.unlink(missing_ok=True)


def check_free(path: Path, overwrite: bool) -> None:
    if path.exists() and not (overwrite and path.is_file()):
        raise UserError(f"{path} exists. Name a new file, or give `--overwrite`.")


def write_text(path: Path, text: str) -> None:
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8")


class NewerFormatError(UserError):
    """The file is sound, but a later release wrote it."""


@dataclass(frozen=True)
class Format:
    """A JSON header that says which kind of file it heads, and in which version."""

    name: str
    version: int

    def dumps(self, fields: dict[str, Any]) -> str:
        return json.dumps({"format": self.name, "version": self.version, **fields}, indent=2)

    def loads(self, text: str | bytes, source: Path) -> dict[str, Any]:
        """The fields that `dumps` was given. Raises ValueError for any other text."""
        match json.loads(text):
            case {"format": self.name, "version": int(version), **fields}:
                if version > self.version:
                    raise NewerFormatError(
                        f"{source} is in version {version} of the {self.name} format, and this "
                        f"release reads up to version {self.version}. Upgrade scnet-reid."
                    )
                return {str(key): value for key, value in fields.items()}
        raise ValueError(f"it has no {self.name} header")
