"""Keeping the people whom a model has trained on out of its scores.

A model knows its training images by their digests, and so knows no names. It has seen a person if
it has seen any image of theirs.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scnet.data.protocol import Retrieval

NOTHING = np.empty(0, np.int64)


def digests(images: pa.Table) -> np.ndarray:
    """(N,): the first 8 bytes of each image's SHA-256."""
    return np.frombuffer(b"".join(images["digest"].to_pylist()), "<i8")[::2]


def people_among(images: pa.Table, known: np.ndarray) -> pa.Array:
    return pc.unique(images["identity"].filter(np.isin(digests(images), known)))


def is_of(images: pa.Table, people: pa.Array) -> np.ndarray:
    return pc.is_in(images["identity"], people).to_numpy()


def without_seen(split: Retrieval, trained_on: np.ndarray, own_training: pa.Table) -> Retrieval:
    """Less the people whom the model has seen, with their number in its notes.

    `own_training` is the training set that the data itself names. Those whom that puts on both
    sides stay, since the protocol is the data's to set, and are counted too.
    """
    out = people_among(split.images, np.setdiff1d(trained_on, digests(own_training)))
    split = split.filter(lambda side: ~is_of(side, out))
    images = split.images
    seen = is_of(images, people_among(own_training, trained_on))
    seen |= np.isin(digests(images), trained_on)
    counts = {
        "left_out_people": len(out),
        "seen_people": len(pc.unique(images["identity"].filter(seen))),
    }
    split.notes = {key: count for key, count in counts.items() if count}
    return split


def remarks(split: Retrieval, title: str) -> list[str]:
    texts = {
        "left_out_people": "{:,} {} people are left out, since the model has trained on them",
        "seen_people": "{:,} {} people are in the data's own training set too, and are scored",
    }
    return [texts[key].format(count, title) for key, count in split.notes.items()]
