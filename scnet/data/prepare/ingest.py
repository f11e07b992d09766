"""Reading and checking every file of a data set once, on all cores."""

import multiprocessing
import os
import signal
import sys
import zlib
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import batched
from pathlib import Path

import pyarrow as pa

from scnet.console import progress
from scnet.data.ahead import map_ahead
from scnet.data.prepare.layouts.records import Problem, Record, printable
from scnet.data.prepare.masks import is_of_another_image, storable_mask
from scnet.data.prepare.near_copies import HEIGHT, WIDTH, thumbnail
from scnet.data.store import INDEX_SCHEMA, SHARD_SCHEMA, Chunk, file_digest
from scnet.runtime.images import BadFileError, read_file, storable

CHUNK_BYTES, CHUNK_IMAGES = 8 << 20, 512
WAITING_WORKERS = 4
"""Beyond one for each core, which would stand idle while its worker waits for the disk."""

type Row = tuple[object, ...]


@dataclass
class Findings:
    problems: list[Problem]
    thumbnails: list[bytes | None] = field(default_factory=list)
    """Of each good record, where near-copies are looked for."""


@dataclass(frozen=True)
class Reader:
    root: str
    scheme: str | None
    finds_copies: bool

    def read(self, path: str) -> bytes:
        return read_file(os.path.join(self.root, path))  # noqa: PTH118

    def mask(self, record: Record, image_file: bytes, shape: tuple[int, int]) -> bytes | None:
        if not (self.scheme and record.mask):
            if self.scheme and record.split == "train":
                raise BadFileError("has no mask of its own")
            return None
        try:
            if is_of_another_image(file := self.read(record.mask), image_file):
                raise BadFileError("was made for another image; run `scnet parse` again")
            return storable_mask(file, self.scheme, shape)
        except BadFileError as error:
            raise BadFileError(f"its mask {record.mask} {error}") from None

    def row(self, record: Record) -> Row:
        """The values of INDEX_SCHEMA, then those of SHARD_SCHEMA, then a thumbnail."""
        file = self.read(record.path)
        compared = self.finds_copies and record.camera is None and record.tracklet is None
        image, shape, pixels = storable(file, (2 * WIDTH, 2 * HEIGHT) if compared else (1, 1))
        mask = self.mask(record, file, shape)
        digest = file_digest(image)
        checks = zlib.crc32(image), zlib.crc32(mask or b"")
        entry = printable(record.path), *record[1:-1], *shape, mask is not None, digest, *checks
        return *entry, image, mask, thumbnail(pixels) if compared else None

    def __call__(self, records: Iterable[Record]) -> tuple[list[Row], list[Problem]]:
        rows, problems = [], []
        for record in records:
            try:
                rows.append(self.row(record))
            except BadFileError as error:
                problems.append(Problem(record.path, str(error)))
        return rows, problems


def chunk_length(root: Path, records: list[Record]) -> int:
    """Few enough images that the chunks under way stay small, whatever the files' size."""
    sizes = [1]
    for record in records[:: max(1, len(records) // 64)]:
        with suppress(OSError, ValueError):
            sizes.append((root / record.path).stat().st_size)
    return max(1, min(CHUNK_IMAGES, CHUNK_BYTES // max(sizes)))


def worker_pool(workers: int | None = None) -> ProcessPoolExecutor:
    """Forked where that is safe: other workers would run the caller's script again."""
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else None)
    # Ctrl-C is this process's to handle.
    return ProcessPoolExecutor(workers, context, signal.signal, (signal.SIGINT, signal.SIG_IGN))


def ingest(reader: Reader, records: list[Record], findings: Findings) -> Iterator[Chunk]:
    """The good records, in order. The others are added to the findings."""
    length = chunk_length(Path(reader.root), records)
    chunks = list(batched(records, length))
    workers = min(pa.cpu_count() + WAITING_WORKERS, len(chunks))
    with worker_pool(workers) as pool, progress("preparing", len(records)) as update:
        for rows, bad in map_ahead(pool, reader, chunks, 2 * workers):
            findings.problems.extend(bad)
            update(advance=len(rows) + len(bad))
            if rows:
                *entries, images, masks, thumbnails = zip(*rows, strict=True)
                findings.thumbnails.extend(thumbnails)
                yield (
                    pa.record_batch(entries, schema=INDEX_SCHEMA),
                    pa.record_batch([images, masks], schema=SHARD_SCHEMA),
                )
