"""Embedding any number of images into a Parquet file, with a few batches in memory at a time."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice, tee
from pathlib import Path

import numpy as np
import torch

from scnet.console import progress
from scnet.data.ahead import map_ahead
from scnet.data.loading.batch import BatchSpec
from scnet.data.loading.loader import Loader, Source
from scnet.data.prepare.layouts.records import Problem, printable, settle_problems
from scnet.data.prepare.listing import list_images
from scnet.data.store import HEADER, Store
from scnet.inference.gallery import Rows, write_gallery
from scnet.runtime.encoder import Encoder
from scnet.runtime.hardware import batch_length
from scnet.runtime.images import BadFileError, read_file, storable


class Files:
    """Files on disk, offered to the decoders as a store's rows are, each checked on the way."""

    def __init__(self, root: Path, paths: list[str], problems: list[Problem]) -> None:
        self.root, self.paths, self.problems = root, paths, problems
        self.held: dict[int, np.ndarray] = {}

    def read(self, row: int) -> int | Problem:
        try:
            data, *_ = storable(read_file(self.root / self.paths[row]))
        except BadFileError as error:
            return Problem(self.paths[row], str(error))
        self.held[row] = np.frombuffer(data, np.uint8)
        return row

    def rows(self, skip_bad: bool) -> Iterator[int]:
        """Once a bad file has doomed the job, the rest are only checked, to name them all."""
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            for result in map_ahead(pool, self.read, range(len(self.paths)), 32):
                if isinstance(result, Problem):
                    self.problems.append(result)
                elif self.problems and not skip_bad:
                    del self.held[result]
                else:
                    yield result

    def encoded(self, column: str, rows: Iterable[int]) -> list[np.ndarray]:
        return [self.held[row] for row in rows]


def embedded(
    encoder: Encoder, source: Source, rows: Iterator[int]
) -> Iterator[tuple[list[int], np.ndarray]]:
    """Batches of rows, with their embeddings."""
    device, size = encoder.device, encoder.size
    length = batch_length(size, device)
    ahead, groups = tee(iter(lambda: list(islice(rows, length)), []))
    specs = (BatchSpec.plain(np.array(group), size) for group in ahead)
    loader = Loader(source, size, False, device, like_pillow=True)
    for batch, group in zip(loader.batches(specs), groups, strict=True):
        yield group, encoder.encode(batch.images).cpu().numpy()


def from_store(encoder: Encoder, store: Store) -> Iterator[Rows]:
    paths = store.index["path"]
    with progress("embedding", len(paths)) as update:
        for rows, vectors in embedded(encoder, store, iter(range(len(paths)))):
            yield paths[rows[0] : rows[-1] + 1].to_pylist(), vectors
            update(advance=len(rows))


def from_files(encoder: Encoder, files: Files, skip_bad: bool) -> Iterator[Rows]:
    with progress("embedding", len(files.paths)) as update:
        for rows, vectors in embedded(encoder, files, files.rows(skip_bad)):
            for row in rows:
                del files.held[row]
            yield [printable(files.paths[row]) for row in rows], vectors
            update(advance=len(rows))
    settle_problems(files.problems, len(files.paths), skip_bad)


def write_embeddings(
    encoder: Encoder, model: str, images: Path, out: Path, skip_bad: bool, encoding: str | None
) -> int:
    if (images / HEADER).exists():
        root, batches = images, from_store(encoder, Store(images))
    else:
        files = Files(*list_images(images, encoding))
        root, batches = files.root, from_files(encoder, files, skip_bad)
    header = {"model": model, "images": str(root.absolute())}
    return write_gallery(out, header, encoder.length, batches)
