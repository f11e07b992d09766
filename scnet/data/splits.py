"""Which images train, validate and test."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scnet.data.protocol import Retrieval, codes
from scnet.data.store import Store, fingerprint_of
from scnet.errors import UserError, listing


@dataclass(frozen=True)
class Splits:
    train: pa.Table
    val: Retrieval | None
    test: Retrieval | None

    def val_fingerprint(self) -> str | None:
        if (val := self.val) is None:
            return None
        return fingerprint_of(
            pa.concat_tables([val.query, val.gallery]), val.protocol, f"{len(val.query)}"
        )


def draw_identities(images: pa.Table, share: float) -> np.ndarray:
    """Marks the images of `share` of the identities, two at least. Always the same ones."""
    names = pc.unique(images["identity"]).sort()
    drawn = np.random.default_rng(0).permutation(len(names))[: max(2, round(share * len(names)))]
    return pc.is_in(images["identity"], names.take(drawn)).to_numpy()


def draw_queries(images: pa.Table) -> np.ndarray:
    """Marks one image of each identity, camera and outfit as a query.

    An identity that this would leave with no gallery image keeps its first query alone.
    """
    keys = np.stack([codes(images[name]) for name in ("identity", "camera", "outfit")], axis=1)
    identity = keys[:, 0]
    is_query = np.zeros(len(images), bool)
    is_query[np.unique(keys, axis=0, return_index=True)[1]] = True
    is_query &= np.isin(identity, identity[~is_query])
    is_query[np.unique(identity, return_index=True)[1]] = True
    return is_query


def retrieval(store: Store, prefix: str = "") -> Retrieval | None:
    """The store's own test set or, with the prefix `val_`, its validation set."""
    query, gallery = store.split(f"{prefix}query"), store.split(f"{prefix}gallery")
    return Retrieval(query, gallery, store.protocol) if len(query) or len(gallery) else None


def make_splits(store: Store, holdout: float) -> Splits:
    train, val = store.split("train"), retrieval(store, "val_")
    if not len(train):
        raise UserError(f"{store.path} has no training images. It can only be evaluated on.")
    if holdout and val:
        raise UserError(f"{store.path} has a validation set of its own. Leave data.holdout at 0.")
    if holdout:
        held = draw_identities(train, holdout)
        train, images = train.filter(~held), train.filter(held)
        is_query = draw_queries(images)
        val = Retrieval(images.filter(is_query), images.filter(~is_query), store.protocol)
        val.require_matches("The validation set that data.holdout draws")
    return Splits(train, val, retrieval(store))


def require_masks(images: pa.Table, why: str) -> None:
    bare = images.filter(~images["masked"].to_numpy())
    if len(bare):
        raise UserError(
            f"{why}, and {len(bare):,} of {len(images):,} images have none:\n"
            f"{listing(bare['path'].to_pylist(), 3)}\n"
            "Prepare the store again with `--parser` to have masks made for the training images, "
            "or with `--masks DIR`; `scnet parse` makes them for all images. "
            "`--config baseline` needs none."
        )
