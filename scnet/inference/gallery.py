"""A gallery: embeddings with their labels, in one Parquet file or in a folder of them.

Appending turns the file into such a folder, which Parquet's readers open as they do a file.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock

from scnet.errors import UserError
from scnet.runtime.formats import Format
from scnet.storage.files import atomic, flush, hidden_beside

FORMAT = Format("scnet-embeddings", 2, ("model", "images"))
GROUP_ROWS = 4096
FIRST_PART = "part-000000.parquet"
LABELS = pa.schema(
    dict.fromkeys(("path", "identity", "camera", "tracklet"), pa.string())
    | {"digest": pa.binary(16), "stamp": pa.string()}
)
"""`digest` starts the image's SHA-256, and `stamp` has its file's size and time. Version 1 of the
format has only the path."""

type Rows = tuple[pa.Table, np.ndarray]
"""Labels, and their embeddings (N, D)."""


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Writers take turns. What a killed one has left is completed or removed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(hidden_beside(path, "lock")):
        if (moving := hidden_beside(path, "folder") / FIRST_PART).exists() and not path.exists():
            moving.parent.rename(path)
        for draft in (
            hidden_beside(path, "partial"),
            *(path.glob(".*.partial") if path.is_dir() else ()),
        ):
            draft.unlink(missing_ok=True)
        yield


def next_part(path: Path) -> Path:
    """Where an append goes. The gallery must be locked."""
    if path.is_file():
        (folder := hidden_beside(path, "folder")).mkdir(exist_ok=True)
        path.rename(folder / FIRST_PART)
        folder.rename(path)
        flush(path.parent)
    last = max(path.glob("part-*.parquet"))
    return path / f"part-{int(last.stem.removeprefix('part-')) + 1:06d}.parquet"


def write_part(path: Path, header: dict[str, Any], length: int, batches: Iterable[Rows]) -> int:
    vector = pa.list_(pa.field("element", pa.float32(), nullable=False), length)
    schema = LABELS.insert(1, pa.field("embedding", vector, nullable=False))
    schema, count = schema.with_metadata({"scnet": FORMAT.dumps(header)}), 0
    group: list[pa.Table] = []
    # Embeddings neither repeat nor compress, and trying to would slow every search.
    options = {"use_dictionary": False, "compression": "none", "write_statistics": False}
    with atomic(path) as draft, pq.ParquetWriter(draft, schema, **options) as writer:
        for labels, vectors in batches:
            column = pa.FixedSizeListArray.from_arrays(pa.array(vectors.ravel()), type=vector)
            group.append(labels.add_column(1, schema.field("embedding"), column))
            count += len(labels)
            if sum(map(len, group)) >= GROUP_ROWS:
                writer.write_table(pa.concat_tables(group))
                group = []
        if sum(map(len, group)):
            writer.write_table(pa.concat_tables(group))
    return count


class Part:
    """One file. It stays open, so that a search is not disturbed by a writer who replaces it."""

    def __init__(self, path: Path) -> None:
        try:
            self.path, self.source = path, pa.memory_map(str(path))
            self.file = pq.ParquetFile(self.source)
            self.header = FORMAT.loads(
                (self.file.schema_arrow.metadata or {}).get(b"scnet", "{}"), path
            )
        except ValueError as error:
            raise UserError(f"{path} is not a file that `scnet embed` wrote: {error}") from None
        self.length = self.file.schema_arrow.field("embedding").type.list_size

    def labels(self, names: Iterable[str] = LABELS.names) -> pa.Table:
        schema = pa.schema(LABELS.field(name) for name in names)
        found = self.file.read([n for n in schema.names if n in self.file.schema_arrow.names])
        empty = pa.Table.from_batches([], schema)  # `empty_table` would import pandas
        return pa.concat_tables([empty, found], promote_options="default")

    def vectors(self, group: int) -> np.ndarray:
        file = pq.ParquetFile(self.source, metadata=self.file.metadata)  # one for each thread
        column = file.read_row_group(group, ["embedding"], use_threads=False)["embedding"]
        return np.from_dlpack(column.chunk(0).flatten()).reshape(len(column), -1)


class Gallery:
    def __init__(self, path: str | Path, model: str | None = None) -> None:
        """Refuses one that was not made by the model with the digest `model`."""
        self.path = path = Path(path)
        if not path.exists() and hidden_beside(path, "folder").exists():
            with locked(path):
                pass
        files = sorted(path.glob("part-*.parquet")) if path.is_dir() else [path]
        if not (files and path.exists()):
            raise UserError(f"There is no gallery at {path}. `scnet embed` makes one.")
        self.parts = [Part(file) for file in files]
        self.images = Path(self.parts[0].header["images"])
        """The folder or the store that relative paths start from."""
        if model and (others := {part.header["model"] for part in self.parts} - {model}):
            raise UserError(
                f"{path} was made by another model ({others.pop()[:8]}, not {model[:8]}), and "
                "their embeddings cannot be compared. Embed the gallery again with this one."
            )

    def labels(self, names: Iterable[str] = LABELS.names) -> pa.Table:
        return pa.concat_tables(part.labels(names) for part in self.parts)

    def people(self) -> int:
        """A row with no identity counts as a person of its own."""
        identity = self.labels(["identity"])["identity"]
        return len(identity.drop_null().unique()) + identity.null_count
