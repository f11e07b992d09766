"""Embedding any number of images into a gallery, with a few batches in memory at a time."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import batched, chain, tee
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch

from scnet.console import progress, say
from scnet.data.ahead import map_ahead
from scnet.data.loading.batch import BatchSpec
from scnet.data.loading.loader import Loader, Source
from scnet.data.prepare.layouts.records import Problem, Record, printable, settle_problems
from scnet.data.prepare.listing import list_images, with_labels
from scnet.data.prepare.tables import TableFormat
from scnet.data.store import HEADER, Store, file_digest
from scnet.inference.gallery import LABELS, Gallery, Rows, next_part, write_part
from scnet.runtime.encoder import Encoder
from scnet.runtime.hardware import batch_length
from scnet.runtime.images import BadFileError, read_file, storable
from scnet.storage.files import hidden_beside


@dataclass
class Known:
    """What a gallery has already. A file with a known path and stamp is not even read."""

    root: Path
    stamps: set[tuple[str, str | None]] = field(default_factory=set)
    digests: set[bytes] = field(default_factory=set)

    @classmethod
    def of(cls, gallery: Gallery) -> "Known":
        paths, stamps, digests = gallery.labels(["path", "stamp", "digest"]).to_pydict().values()
        rows = zip(paths, stamps, digests, strict=True)
        return cls(gallery.images, {(p, s) for p, s, d in rows if s or not d}, set(digests))

    def prefix(self, root: Path) -> str:
        """Of the paths from another root: they stay relative only under the gallery's own."""
        inside = root.is_relative_to(self.root)
        return "" if root == self.root else f"{root.relative_to(self.root) if inside else root}/"

    def has(self, path: str, stamp: str | None) -> bool:
        return not self.stamps.isdisjoint([(path, stamp), (path, None)])


class Files:
    """Files on disk, offered to the decoders as a store's rows are, each checked on the way."""

    def __init__(
        self, root: Path, records: list[Record], problems: list[Problem], known: Known
    ) -> None:
        self.root, self.records, self.problems, self.known = root, records, problems, known
        self.prefix = known.prefix(root)
        self.held: dict[int, tuple[np.ndarray, dict[str, object]]] = {}

    def entry(self, record: Record) -> dict[str, object]:
        path, stamp = printable(os.path.join(self.prefix, record.path)), None  # noqa: PTH118
        with suppress(OSError, ValueError):  # reading it will say why
            status = os.stat(os.path.join(self.root, record.path))  # noqa: PTH116, PTH118
            stamp = f"{status.st_size}:{status.st_mtime_ns}"
        return record._asdict() | {
            "path": path,
            "identity": record.identity or None,
            "stamp": stamp,
        }

    def read(self, job: tuple[int, dict[str, object]]) -> int | Problem | None:
        row, entry = job
        try:
            data, *_ = storable(read_file(self.root / self.records[row].path))
        except BadFileError as error:
            return Problem(self.records[row].path, str(error))
        if (digest := file_digest(data)) in self.known.digests:
            return None
        self.held[row] = np.frombuffer(data, np.uint8), entry | {"digest": digest}
        return row

    def rows(self, skip_bad: bool) -> Iterator[int]:
        """Once a bad file has doomed the job, the rest are only checked, to name them all."""
        entries = enumerate(map(self.entry, self.records))
        jobs = (job for job in entries if not self.known.has(job[1]["path"], job[1]["stamp"]))  # type: ignore[arg-type]
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            for result in map_ahead(pool, self.read, jobs, 32):
                if isinstance(result, Problem):
                    self.problems.append(result)
                elif result is not None and self.problems and not skip_bad:
                    del self.held[result]
                elif result is not None:
                    yield result

    def encoded(self, column: str, rows: Iterable[int]) -> list[np.ndarray]:
        return [self.held[row][0] for row in rows]


def embedded(
    encoder: Encoder, source: Source, rows: Iterator[int], total: int
) -> Iterator[tuple[list[int], np.ndarray]]:
    """Batches of rows, with their embeddings."""
    length = batch_length(encoder.size, encoder.device)
    ahead, groups = tee(map(list, batched(rows, length)))
    specs = (BatchSpec.plain(np.array(group), encoder.size) for group in ahead)
    # On a CPU, DALI decodes no faster than Pillow, and takes time to start.
    decoder = "torchvision" if encoder.device.type == "cpu" else "auto"
    loader = Loader(source, encoder.size, False, encoder.device, decoder, like_pillow=True)  # type: ignore[arg-type]
    with progress("embedding", total) as update:
        for batch, group in zip(loader.batches(specs), groups, strict=True):
            yield group, encoder.encode(batch.images).cpu().numpy()
            update(advance=len(group))


def from_store(encoder: Encoder, store: Store, known: Known) -> Iterator[Rows]:
    prefix, index = known.prefix(store.path), store.index.select(LABELS.names[:-1])
    pairs = zip(index["path"].to_pylist(), index["digest"].to_pylist(), strict=True)
    new = [
        n
        for n, (path, digest) in enumerate(pairs)
        if digest not in known.digests and not known.has(prefix + path, None)
    ]
    for rows, vectors in embedded(encoder, store, iter(new), len(new)):
        entries = [
            entry | {"path": prefix + entry["path"]} for entry in index.take(rows).to_pylist()
        ]
        yield pa.Table.from_pylist(entries, LABELS), vectors


def from_files(encoder: Encoder, files: Files, skip_bad: bool) -> Iterator[Rows]:
    for rows, vectors in embedded(encoder, files, files.rows(skip_bad), len(files.records)):
        yield pa.Table.from_pylist([files.held.pop(row)[1] for row in rows], LABELS), vectors
    settle_problems(files.problems, len(files.records), skip_bad)


def write_embeddings(
    encoder: Encoder,
    model: str,
    images: Path,
    out: Path,
    append: bool,
    skip_bad: bool,
    table: TableFormat,
    pattern: str | None,
) -> int:
    """`out` must be locked. Returns the rows added."""
    images = Path(os.path.abspath(images))  # noqa: PTH100
    root = images.parent if images.is_file() else images
    known = Known.of(Gallery(out, model)) if append else Known(root)
    if (images / HEADER).exists():
        batches = from_store(encoder, Store(images), known)
    else:
        root, records, problems = list_images(images, table)
        records = with_labels(images, records, pattern) if images.is_dir() else records
        batches = from_files(encoder, Files(root, records, problems, known), skip_bad)
    header = {"model": model, "images": str(known.root)}
    if not append:
        return replace_gallery(out, header, encoder.length, batches)
    if (first := next(batches, None)) is None:
        say(f"{out} has all of these images already")
        return 0
    return write_part(next_part(out), header, encoder.length, chain([first], batches))


def replace_gallery(out: Path, header: dict[str, str], length: int, batches: Iterator[Rows]) -> int:
    if not out.is_dir():
        return write_part(out, header, length, batches)
    old = [part.path for part in Gallery(out).parts]
    count = write_part(new := hidden_beside(out, "new"), header, length, batches)
    for path in old[:0:-1]:
        path.unlink()
    new.replace(old[0])
    return count
