"""What a store holds, in numbers."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from scnet.data.protocol import tracklets_of
from scnet.data.splits import retrieval
from scnet.data.store import SPLITS, Store


def count_split(images: pa.Table, video: bool) -> dict[str, int]:
    dressed = images.select(["identity", "outfit"]).drop_null()
    return {
        "images": len(images),
        "identities": pc.count_distinct(images["identity"]).as_py(),
        "cameras": pc.count_distinct(images["camera"]).as_py(),
        "outfits": len(dressed.group_by(["identity", "outfit"]).aggregate([])),
        "masks": pc.sum(images["masked"]).as_py(),
    } | ({"tracklets": len(tracklets_of(images)[0])} if video else {})


def summarise(store: Store) -> dict[str, Any]:
    test = retrieval(store)
    return {
        "splits": {
            name: count_split(images, store.protocol.video)
            for name in SPLITS
            if (images := store.split(name))
        },
        "settings": {
            name: {"queries": found, "skipped": asked - found}
            for name, (found, asked) in (test.answerable() if test else {}).items()
            if found
        },
        "bytes": sum(store.header["files"].values()),
    } | {key: store.header[key] for key in ("layout", "mask_scheme", "fingerprint", "skipped")}


def examples(store: Store) -> list[dict[str, str | None]]:
    """How the first and the last file of each split were read."""
    splits = filter(None, map(store.split, SPLITS))
    ends = pa.concat_tables(images.take(sorted({0, len(images) - 1})) for images in splits)
    names = ["path", "split", "identity", "camera", "outfit", *["tracklet"] * store.protocol.video]
    return ends.select(names).to_pylist()
