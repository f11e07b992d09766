"""The store: encoded images and masks in memory-mapped Arrow shards, with an index."""

import hashlib
import zlib
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scnet.data.protocol import Protocol
from scnet.errors import UserError
from scnet.storage.files import flush
from scnet.storage.folders import STORE

FORMAT, HEADER, INDEX = STORE.format, STORE.header, "index.arrow"
SHARD_BYTES = 1 << 30
SPLITS = ("train", "val_query", "val_gallery", "query", "gallery")
LABELS = ("split", "identity", "camera", "outfit", "tracklet")

SHARD_SCHEMA = pa.schema({"image": pa.large_binary(), "mask": pa.large_binary()})
INDEX_SCHEMA = pa.schema(
    dict.fromkeys(("path", *LABELS), pa.string())
    | {"height": pa.int32(), "width": pa.int32(), "masked": pa.bool_(), "digest": pa.binary(16)}
    | {f"{name}_crc": pa.uint32() for name in SHARD_SCHEMA.names}
)


def read_mapped(path: Path) -> pa.Table:
    return pa.ipc.open_file(pa.memory_map(str(path))).read_all()


class Store:
    """A prepared data set. Opening it reads no image, and ranks on a node share its pages."""

    def __init__(self, path: str | Path, first_row: int = 0) -> None:
        self.path, self.first_row = Path(path), first_row
        if not (self.path / HEADER).exists() and not (self.path / INDEX).exists():
            raise UserError(f"{path} is not a store. Make one with `scnet prepare SOURCE STORE`.")
        try:
            self.header = FORMAT.loads((self.path / HEADER).read_bytes(), self.path)
            self.protocol = Protocol.from_json(self.header["protocol"])
            self.fingerprint: str = self.header["fingerprint"]
            for name, size in self.header["files"].items():
                if (found := (self.path / name).stat().st_size) != size:
                    raise ValueError(f"{name} has {found:,} bytes, not {size:,}")
            index = read_mapped(self.path / INDEX)
            if digest_of(self.path / INDEX) != self.header["index_digest"]:
                raise ValueError(f"{INDEX} has changed")
            shards = (name for name in self.header["files"] if name != INDEX)
            data = pa.concat_tables(read_mapped(self.path / name) for name in shards)
            data.validate(full=True)
        except (OSError, ValueError, KeyError) as error:
            raise self.damaged(error) from None
        self.index = index.append_column("row", pa.array(first_row + np.arange(len(index))))
        self._columns = {name: data[name] for name in SHARD_SCHEMA.names}
        self._unchecked = {name: np.ones(len(index), bool) for name in SHARD_SCHEMA.names}

    def damaged(self, cause: object) -> UserError:
        return UserError(f"The store {self.path} is damaged: {cause}. Copy or prepare it again.")

    def split(self, name: str) -> pa.Table:
        """The index of one split. Its `row` column is what `encoded` takes."""
        return self.index.filter(pc.equal(self.index["split"], name))

    def encoded(self, column: str, rows: Iterable[int]) -> list[np.ndarray]:
        """The `image` or `mask` files of some rows, as read-only arrays of bytes.

        Each is checked the first time: a decoder would crash on a damaged one, or not notice.
        """
        values, unchecked, files = self._columns[column], self._unchecked[column], []
        for row in (row - self.first_row for row in rows):
            files.append(np.frombuffer(file := values[row].as_buffer() or b"", np.uint8))
            if unchecked[row] and zlib.crc32(file) != self.index[f"{column}_crc"][row].as_py():
                raise self.damaged(f"the {column} for {self.index['path'][row]} has changed")
            unchecked[row] = False
        return files

    def verify(self) -> None:
        """Reads every image and mask."""
        for column, values in self._columns.items():
            found = [
                zlib.crc32(file or b"") for chunk in values.chunks for file in chunk.to_pylist()
            ]
            changed = np.flatnonzero(self.index[f"{column}_crc"].to_numpy() != found)
            self.encoded(column, self.first_row + changed)


def digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def file_digest(image: bytes) -> bytes:
    """What stores and galleries know an image's file by."""
    return hashlib.sha256(image).digest()[:16]


def fingerprint_of(index: pa.Table, protocol: Protocol, more: str = "") -> str:
    """File names stay out of it: the same content elsewhere is the same data.

    Runs and registered models hold fingerprints, so the text that is hashed can never change. It
    is the protocol's JSON and these columns, spelled as Python literals.
    """
    fingerprint = hashlib.sha256(f"{more}{protocol.to_json()}".encode())
    for name in "split", "identity", "camera", "outfit", "tracklet", "digest":
        fingerprint.update(str(index[name].to_pylist()).encode())
    return fingerprint.hexdigest()[:32]


type Chunk = tuple[pa.RecordBatch, pa.RecordBatch]
"""The same images in INDEX_SCHEMA and in SHARD_SCHEMA."""


def write_shards(folder: Path, chunks: Iterable[Chunk]) -> tuple[pa.Table, str]:
    """Streams the chunks into shards. Returns their index and a digest of their bytes."""
    index, content = [], hashlib.sha256()
    shards, room = 0, 0
    with ExitStack() as open_shard:
        for entries, data in chunks:
            if room <= 0:
                open_shard.close()
                file = open_shard.enter_context((folder / f"shard-{shards:05d}.arrow").open("wb"))
                writer = open_shard.enter_context(pa.ipc.new_file(file, SHARD_SCHEMA))
                shards, room = shards + 1, SHARD_BYTES
            writer.write_batch(data)
            room -= data.nbytes
            index.append(entries)
            content.update(data["mask"].buffers()[2] or b"")
    return pa.Table.from_batches(index, INDEX_SCHEMA).combine_chunks(), content.hexdigest()


def write_index(folder: Path, index: pa.Table, header: dict[str, Any]) -> None:
    """Completes a store whose shards are written."""
    with pa.ipc.new_file(str(folder / INDEX), INDEX_SCHEMA) as writer:
        writer.write_table(index)
    files = {path.name: path.stat().st_size for path in sorted(folder.glob("*.arrow"))}
    header = header | {"index_digest": digest_of(folder / INDEX), "files": files}
    (folder / HEADER).write_text(FORMAT.dumps(header), encoding="utf-8")
    for path in folder.iterdir():
        flush(path)
