"""Writes that are whole or absent, and the version mark that each stored format carries."""

import json
import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from filelock import FileLock, Timeout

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
    # The whole name may be too long to add to, so its checksum stands for the rest of it.
    draft = path.with_name(f".{path.name[:40]}.{zlib.crc32(os.fsencode(path.name)):x}.partial")
    try:
        yield draft
        flush(draft)
        draft.replace(path)
        flush(path.parent)
    finally:
        draft.unlink(missing_ok=True)


def check_free(path: Path, overwrite: bool, inputs: Iterable[str | Path] = ()) -> None:
    """Refuses to write over a file unasked, and over one of the command's inputs at all."""
    if path.exists() and any(Path(each).exists() and path.samefile(each) for each in inputs):
        raise UserError(f"{path} is an input of this command. Name a new file.")
    if path.exists() and not (overwrite and path.is_file()):
        raise UserError(f"{path} exists. Name a new file, or give `--overwrite`.")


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


class NewerFormatError(UserError):
    """The file is sound, but a later release wrote it."""


@dataclass(frozen=True)
class Format:
    """A JSON header that says which kind of file it heads, and in which version."""

    name: str
    version: int
    required: tuple[str, ...] = ()
    """The fields that every version has."""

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
                if missing := [name for name in self.required if name not in fields]:
                    raise ValueError(f"it lacks `{missing[0]}`")
                return {str(key): value for key, value in fields.items()}
        raise ValueError(f"it has no {self.name} header")


@dataclass(frozen=True)
class FolderFormat:
    """A folder that a command fills over time. Its header file marks it as scnet's."""

    header: str
    format: Format
    writes: tuple[str, ...] = ("[!.]*",)
    """Globs of what the command may write. A folder with such files and no header is a user's."""

    def read(self, folder: Path) -> dict[str, Any] | None:
        """The header, or None for a folder that is free to be claimed."""
        if (path := folder / self.header).exists():
            try:
                return self.format.loads(path.read_bytes(), folder)
            except ValueError as error:
                raise UserError(f"{path} is damaged: {error}. Name a new folder.") from None
        found = {file.name for pattern in self.writes for file in folder.glob(pattern)}
        if found := found - {"lost+found"}:
            raise UserError(
                f"{folder} holds files that scnet could overwrite, such as {min(found)}. "
                "Name a new folder."
            )
        return None

    @contextmanager
    def claim(self, folder: Path, header: dict[str, Any]) -> Iterator[dict[str, Any]]:
        """Locks the folder for this job. Yields its header, which is `header` if it had none."""
        self.read(folder)  # a user's folder does not even get a lock file
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(folder / ".lock").acquire(blocking=False)
        except Timeout:
            raise UserError(f"Another job is writing {folder}. Wait, or name a new one.") from None
        with lock:
            if self.read(folder) is None:
                write_text(folder / self.header, self.format.dumps(header))
            yield cast(dict[str, Any], self.read(folder))
