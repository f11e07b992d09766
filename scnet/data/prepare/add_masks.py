"""Giving masks to the images of a store that have none."""

import shutil
import zlib
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from scnet.config.schema import DEFAULT_PARSER, Device
from scnet.data.prepare.find_masks import settle_scheme
from scnet.data.prepare.layouts.records import Record
from scnet.data.prepare.mask_files import attach_masks
from scnet.data.prepare.masks import storable_mask
from scnet.data.prepare.staging import check_target, staged
from scnet.data.store import INDEX_SCHEMA, SHARD_SCHEMA, Chunk, Store, write_index, write_shards
from scnet.errors import UserError
from scnet.runtime.images import BadFileError, read_file

CHUNK_IMAGES = 256


def chunks(store: Store, files: dict[int, str], scheme: str) -> Iterator[Chunk]:
    for start in range(0, len(store.index), CHUNK_IMAGES):
        entries = store.index[start : start + CHUNK_IMAGES].to_pylist()
        rows = [entry["row"] for entry in entries]
        images, masks = (
            [f.tobytes() or None for f in store.encoded(n, rows)] for n in ("image", "mask")
        )
        for number, entry in enumerate(entries):
            if file := files.get(entry["row"]):
                try:
                    mask = storable_mask(read_file(file), scheme, (entry["height"], entry["width"]))
                except BadFileError as error:
                    raise UserError(f"The mask {file} {error}. The store is unchanged.") from None
                masks[number], entry["masked"], entry["mask_crc"] = mask, True, zlib.crc32(mask)
        yield (
            pa.RecordBatch.from_pylist(entries, INDEX_SCHEMA),
            pa.record_batch([images, masks], schema=SHARD_SCHEMA),
        )


def add_masks(
    path: str | Path,
    parser: str = DEFAULT_PARSER,
    device: Device = "auto",
    masks: str | Path | None = None,
    mask_scheme: str | None = None,
) -> int:
    """What `scnet parse STORE` does, from the folder `masks` or by parsing. Returns how many.

    The fingerprint stays, so that runs on the store still resume.
    """
    store = Store(path)
    target, work = store.path.resolve(), store.path.resolve() / ".masks.partial"
    bare = store.index.filter(~store.index["masked"].to_numpy())
    if not (rows := bare["row"].to_pylist()):
        return 0
    check_target(target, overwrite=True)
    if masks:
        named = zip(bare["path"].to_pylist(), bare["split"].to_pylist(), strict=True)
        records = attach_masks(target, [Record(*pair, "") for pair in named], Path(masks))
        files = {row: record.mask for row, record in zip(rows, records, strict=True) if record.mask}
        scheme = str(settle_scheme(target, records, mask_scheme))
    else:
        from scnet.data.prepare.parsing import parse_store  # brings in torch

        files, scheme = parse_store(store, rows, work, parser, device), "scnet"
    with staged(target, overwrite=True) as draft:
        index, digest = write_shards(draft, chunks(store, files, scheme))
        known = store.header["mask_scheme"] or scheme
        write_index(draft, index, store.header | {"mask_scheme": known, "added_masks": digest})
    shutil.rmtree(work, ignore_errors=True)
    return len(files)
