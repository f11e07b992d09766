"""The Parquet file of embeddings, and exact search through it, a row group at a time."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch

from scnet.data.ahead import map_ahead
from scnet.errors import UserError
from scnet.runtime.cpu import dot_products
from scnet.runtime.formats import Format
from scnet.storage.files import atomic

FORMAT = Format("scnet-embeddings", 1)
GROUP_ROWS = 4096

Rows = tuple[list[str], np.ndarray]
"""Paths, and their embeddings (N, D)."""


class Match(NamedTuple):
    path: str
    score: float
    """Cosine similarity."""


def write_gallery(path: Path, header: dict[str, str], length: int, batches: Iterable[Rows]) -> int:
    vector = pa.list_(pa.field("element", pa.float32(), nullable=False), length)
    fields = [pa.field("path", pa.string()), pa.field("embedding", vector, nullable=False)]
    schema, count = pa.schema(fields, {"scnet": FORMAT.dumps(header)}), 0
    group: list[pa.RecordBatch] = []
    # Embeddings neither repeat nor compress, and trying to would slow every search.
    options = {"use_dictionary": False, "compression": "none", "write_statistics": False}
    with atomic(path) as draft, pq.ParquetWriter(draft, schema, **options) as writer:
        for paths, vectors in batches:
            column = pa.FixedSizeListArray.from_arrays(pa.array(vectors.ravel()), type=vector)
            group.append(pa.record_batch([paths, column], schema=schema))
            count += len(paths)
            if sum(map(len, group)) >= GROUP_ROWS:
                writer.write_table(pa.Table.from_batches(group))
                group = []
        if group:
            writer.write_table(pa.Table.from_batches(group))
    return count


class Gallery:
    def __init__(self, path: Path, model: str) -> None:
        try:
            self.file = pq.ParquetFile(path)
            header = FORMAT.loads((self.file.schema_arrow.metadata or {}).get(b"scnet", "{}"), path)
        except ValueError as error:
            raise UserError(f"{path} is not a file that `scnet embed` wrote: {error}") from None
        if header["model"] != model:
            raise UserError(
                f"{path} was made by another model ({header['model'][:8]}, not {model[:8]}), and "
                "their embeddings cannot be compared. Embed the gallery again with this one."
            )
        self.path, self.images = path, Path(header["images"])

    def read_group(self, number: int) -> torch.Tensor:
        file = pq.ParquetFile(self.path, metadata=self.file.metadata)  # one for each thread
        column = file.read_row_group(number, ["embedding"], use_threads=False)["embedding"]
        return torch.from_dlpack(column.chunk(0).flatten()).view(len(column), -1)

    def search(self, queries: np.ndarray, top: int, device: torch.device) -> list[list[Match]]:
        asked, threads = torch.from_numpy(queries).to(device), min(torch.get_num_threads(), 8)
        scores, rows, start = asked[:, :0], asked[:, :0].long(), 0
        with ThreadPoolExecutor(threads) as pool:
            groups = range(self.file.num_row_groups)
            for vectors in map_ahead(pool, self.read_group, groups, threads):
                best = dot_products(asked, vectors.to(device)).topk(min(top, len(vectors)))
                scores = torch.cat([scores, best.values], 1)
                rows = torch.cat([rows, best.indices + start], 1)
                scores, kept = scores.topk(min(top, scores.shape[1]))
                rows, start = rows.gather(1, kept), start + len(vectors)
        found = self.file.read(["path"])["path"].take(rows.flatten().cpu().numpy())
        paths = iter(found.to_pylist())
        return [[Match(next(paths), score) for score in row] for row in scores.tolist()]
