"""Which images train, validate and test."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scnet.data.protocol import Retrieval, codes, tracklets_of
from scnet.data.seen import NOTHING, digests, is_of, people_among, without_seen
from scnet.data.store import Store, fingerprint_of
from scnet.data.stores import Stores
from scnet.errors import UserError, listing

CLOTH_CHANGING = (
    "ltcc",
    "prcc",
    "vc-clothes",
    "deepchange",
    "last",
    "celeb-reid",
    "ccvid",
    "mevid",
)


@dataclass(frozen=True)
class Splits:
    train: pa.Table
    val: dict[str, Retrieval]
    test: dict[str, Retrieval]
    """Each store's, under the prefix of its scores."""
    trained_on: np.ndarray
    """The digests of the training images, and of those of the model's ancestors."""

    def val_fingerprint(self) -> str | None:
        each = (fingerprint_of(v.images, v.protocol, f"{len(v.query)}") for v in self.val.values())
        return "+".join(each) or None


def draw_identities(images: pa.Table, share: float) -> np.ndarray:
    """Marks the images of `share` of the identities, two at least. Always the same ones."""
    names = pc.unique(images["identity"]).sort()
    drawn = np.random.default_rng(0).permutation(len(names))[: max(2, round(share * len(names)))]
    return pc.is_in(images["identity"], names.take(drawn)).to_numpy()


def draw_queries(images: pa.Table, video: bool = False) -> np.ndarray:
    """Marks one image, or for video one tracklet, of each identity, camera and outfit as a query.

    An identity that this would leave with no gallery image keeps its first query alone.
    """
    if video:
        firsts, tracklet = tracklets_of(images)
        return draw_queries(images.take(firsts))[tracklet]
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


def changes_clothes(store: Store) -> bool:
    """Whether its benchmark is a cloth-changing one, or a tenth of its people have two outfits."""
    people = store.split("train").group_by("identity").aggregate([("outfit", "count_distinct")])
    several = people["outfit_count_distinct"].to_numpy() > 1
    by_labels = 10 * int(several.sum()) >= max(len(several), 1)
    return by_labels or store.header["layout"] in CLOTH_CHANGING


def hold_out(store: Store, share: float, seen: np.ndarray) -> tuple[pa.Table, Retrieval | None]:
    """The training images and the validation set: the store's own, or else a drawn one."""
    train, val = store.split("train"), retrieval(store, "val_")
    if val or not share or not len(train):
        return train, val
    held = draw_identities(train, share) & ~is_of(train, people_among(train, seen))
    images = train.filter(held)
    is_query = draw_queries(images, store.protocol.video)
    val = Retrieval(images.filter(is_query), images.filter(~is_query), store.protocol)
    if len(images):
        val.require_matches("The validation set that data.holdout draws")
    return train.filter(~held), val


def fair_validation(
    val: Retrieval, store: Store, trained_on: np.ndarray, tested: np.ndarray
) -> Retrieval:
    own = own_training(store)[: None if retrieval(store, "val_") else 0]
    val = without_seen(val.filter(lambda side: ~np.isin(digests(side), tested)), trained_on, own)
    if not val.can_be_scored():
        raise UserError(
            f"Nobody is left to validate on in {store.path}: the model or its ancestors train on "
            "these people, or their images are in the test set too. Add new people, or train with "
            "no validation set."
        )
    return val


def kept_apart(images: pa.Table, prefix: str) -> pa.Table:
    """So that `7` in one store and `7` in another are two people, or two cameras."""
    for name in ("identity", "camera") if prefix else ():
        labels = pc.binary_join_element_wise(prefix, images[name], "")
        images = images.set_column(images.column_names.index(name), name, labels)
    return images


def make_splits(
    stores: Stores, holdout: float, inherited: np.ndarray = NOTHING, tests: bool = True
) -> Splits:
    """`inherited` are the digests of what the model's ancestors trained on."""
    named = stores.named
    if holdout and all(retrieval(store, "val_") for store in named.values()):
        raise UserError("The data has a validation set of its own. Leave data.holdout at 0.")
    offered = {name: digests(store.split("train")) for name, store in named.items()}
    parts, val = [], {}
    for name, store in named.items():
        seen = np.concatenate([inherited, *(d for other, d in offered.items() if other != name)])
        images, val[name] = hold_out(store, holdout, seen)
        parts.append(kept_apart(images, name))
    if not len(train := pa.concat_tables(parts)):
        raise UserError("The data has no training images. It can only be evaluated on.")

    trained_on = np.union1d(inherited, digests(train))
    tested = np.concatenate(
        [digests(s.split(n)) for s in named.values() for n in ("query", "gallery")]
    )
    advice = "Give `--train.score_test false`, or test on other people."
    test = {name: unseen_test_set(s, trained_on, advice) for name, s in named.items() if tests}
    return Splits(
        train,
        {name: fair_validation(v, named[name], trained_on, tested) for name, v in val.items() if v},
        {name: split for name, split in test.items() if split},
        trained_on,
    )


def require_masks(images: pa.Table, why: str) -> None:
    bare = images.filter(~images["masked"].to_numpy())
    if len(bare):
        raise UserError(
            f"{why}, and {len(bare):,} of {len(images):,} images have none:\n"
            f"{listing(bare['path'].to_pylist(), 3)}\n"
            "`scnet parse STORE` adds masks to all of a store's images. "
            "The presets `vit-cpu`, `vit`, `plus` and `baseline` need none."
        )
