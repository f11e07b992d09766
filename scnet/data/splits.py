"""Which images train, validate and test."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scnet.data.protocol import Retrieval, codes
from scnet.data.seen import NOTHING, digests, is_of, people_among, without_seen
from scnet.data.store import Store, fingerprint_of
from scnet.errors import UserError, listing


@dataclass(frozen=True)
class Splits:
    train: pa.Table
    val: Retrieval | None
    test: Retrieval | None
    trained_on: np.ndarray
    """The digests of the training images, and of those of the model's ancestors."""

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


def own_training(store: Store) -> pa.Table:
    """The training set, where the data names one itself and `prepare` did not draw it."""
    return store.split("train")[: 0 if store.header.get("drawn_split") else None]


def unseen_test_set(store: Store, trained_on: np.ndarray, advice: str) -> Retrieval | None:
    if (test := retrieval(store)) is None:
        return None
    test = without_seen(test, trained_on, own_training(store))
    if not test.can_be_scored():
        raise UserError(
            f"Nobody is left to score in {store.path}: the model has trained on "
            f"{test.notes.get('left_out_people', 0):,} of its test people. {advice}"
        )
    return test


def make_splits(
    store: Store, holdout: float, inherited: np.ndarray = NOTHING, tests: bool = True
) -> Splits:
    """`inherited` are the digests of what the model's ancestors trained on."""
    train, val, own = store.split("train"), retrieval(store, "val_"), own_training(store)
    if not len(train):
        raise UserError(f"{store.path} has no training images. It can only be evaluated on.")
    if holdout and val:
        raise UserError(f"{store.path} has a validation set of its own. Leave data.holdout at 0.")
    if holdout:
        held = draw_identities(train, holdout) & ~is_of(train, people_among(train, inherited))
        train, images, own = train.filter(~held), train.filter(held), own[:0]
        is_query = draw_queries(images)
        val = Retrieval(images.filter(is_query), images.filter(~is_query), store.protocol)
        if len(images):
            val.require_matches("The validation set that data.holdout draws")
    trained_on = np.union1d(inherited, digests(train))
    if val:
        tested = digests(pa.concat_tables([store.split("query"), store.split("gallery")]))
        query, gallery = (s.filter(~np.isin(digests(s), tested)) for s in (val.query, val.gallery))
        val = without_seen(Retrieval(query, gallery, val.protocol), trained_on, own)
        if not val.can_be_scored():
            raise UserError(
                "Nobody is left to validate on: model.init has trained on these people, or their "
                "images are in the test set too. Add new people, or train with no validation set."
            )
    advice = "Give `--train.score_test false`, or test on other people."
    return Splits(
        train, val, unseen_test_set(store, trained_on, advice) if tests else None, trained_on
    )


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
