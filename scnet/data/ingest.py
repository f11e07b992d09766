"""Reading and checking every file of a data set once, on all cores."""

import hashlib
import os
import signal
import zlib
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import pyarrow as pa

from scnet.console import progress
from scnet.data.ahead import map_ahead
from scnet.data.layouts.records import Problem, Record, printable
from scnet.data.masks import storable_mask
from scnet.data.store import INDEX_SCHEMA, SHARD_SCHEMA, Chunk
from scnet.runtime.images import BadFileError, read_file, storable

CHUNK_BYTES, CHUNK_IMAGES = 8 << 20, 512
WAITING_WORKERS = 4
"""Beyond one for each core, which would stand idle while its worker waits for the disk."""

Row = tuple[object, ...]


def ingest_one(root: str, scheme: str | None, record: Record) -> Row:
    """The values of INDEX_SCHEMA, then those of SHARD_SCHEMA."""
    image, shape = storable(read_file(os.path.join(root, record.path)))  # noqa: PTH118
    mask = None
    if scheme and record.mask:
        try:
            mask = storable_mask(read_file(os.path.join(root, record.mask)), scheme, shape)  # noqa: PTH118
        except BadFileError as error:
            raise BadFileError(f"its mask {record.mask} {error}") from None
    elif scheme and record.split == "train":
        raise BadFileError("has no mask of its own")
    digest = hashlib.sha256(image).digest()[:16]
    checks = zlib.crc32(image), zlib.crc32(mask or b"")
    return (
        printable(record.path),
        *record[1:-1],
        *shape,
        mask is not None,
        digest,
        *checks,
        image,
        mask,
    )


def ingest_chunk(
    root: str, scheme: str | None, records: list[Record]
) -> tuple[list[Row], list[Problem]]:
    rows, problems = [], []
    for record in records:
        try:
            rows.append(ingest_one(root, scheme, record))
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


def ingest(
    root: Path, records: list[Record], scheme: str | None, problems: list[Problem]
) -> Iterator[Chunk]:
    """The good records, in order. The others are added to `problems`."""
    length = chunk_length(root, records)
    chunks = [records[start : start + length] for start in range(0, len(records), length)]
    workers = min(pa.cpu_count() + WAITING_WORKERS, len(chunks))
    # Ctrl-C is this process's to handle.
    pool = ProcessPoolExecutor(workers, None, signal.signal, (signal.SIGINT, signal.SIG_IGN))
    with pool, progress("preparing", len(records)) as update:
        work = partial(ingest_chunk, str(root), scheme)
        for rows, bad in map_ahead(pool, work, chunks, 2 * workers):
            problems.extend(bad)
            update(advance=len(rows) + len(bad))
            if rows:
                *entries, images, masks = zip(*rows, strict=True)
                yield (
                    pa.record_batch(entries, schema=INDEX_SCHEMA),
                    pa.record_batch([images, masks], schema=SHARD_SCHEMA),
                )
