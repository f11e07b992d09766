"""Completing the splits of a data set that has none, or no queries."""

from hashlib import sha256
from heapq import nsmallest

import pyarrow as pa

from scnet.console import say, warn
from scnet.data.prepare.layouts.records import DISTRACTOR, SPLIT_NAMES, Record
from scnet.data.protocol import Protocol, Retrieval
from scnet.data.splits import draw_queries
from scnet.errors import UserError

GOLDEN_RATIO = 0x9E3779B97F4A7C15
"""Its fractional part, in 64 bits."""


def label_table(records: list[Record]) -> pa.Table:
    names = "identity", "camera", "outfit", "tracklet"
    return pa.table({n: pa.array([getattr(r, n) for r in records], pa.string()) for n in names})


def lot_of(name: str) -> float:
    """From 0 to 1. Numbered names step by the golden ratio, which spreads them evenly."""
    stem = name.rstrip("0123456789")
    start = int.from_bytes(sha256(stem.encode()).digest()[:8])
    return (start + int(name[len(stem) :][-18:] or 0) * GOLDEN_RATIO) % 2**64 / 2**64


def draw_test_people(names: set[str], share: float) -> set[str]:
    """Each name draws its own lot, so adding people moves nobody from training to test.

    About `share` of them are drawn, and two at least.
    """
    lots = {name: lot_of(name) for name in names}
    lowest = nsmallest(2 if share else 0, names, key=lambda name: (lots[name], name))
    return {*lowest, *(name for name, lot in lots.items() if lot < share)}


def assign_splits(records: list[Record], test_share: float, video: bool = False) -> list[Record]:
    """Leaves every record in one of the store's splits. Each draw is seeded."""
    if not 0 <= test_share <= 1:
        raise UserError(f"`--test-share` is {test_share}, but must be between 0 and 1.")
    distractors = [record for record in records if record.split == DISTRACTOR]
    records = [record for record in records if record.split != DISTRACTOR]
    if unknown := {r.split for r in records} - {None, *SPLIT_NAMES.values()}:
        raise UserError(f"The layout gave the split {unknown.pop()!r}, which is not known.")
    if any(record.split is None for record in records):
        tested = draw_test_people({record.identity for record in records}, test_share)
        if test_share < 1 and all(record.identity in tested for record in records):
            raise UserError("There are too few identities to split into training and test people.")
        say(f"the data has no split, so {len(tested):,} identities are drawn for testing")
        records = [r._replace(split="test" if r.identity in tested else "train") for r in records]

    present = {record.split for record in records}
    for whole, prefix in ("test", ""), ("val", "val_"):
        if whole not in present:
            continue
        query, gallery = f"{prefix}query", f"{prefix}gallery"
        if gallery in present:
            raise UserError(
                f"The data has both `{whole}` and `{gallery}` images. Use one or the other."
            )
        members = [record for record in records if record.split == whole]
        # Beside given queries it is the gallery, as in LTCC.
        asks = iter(draw_queries(label_table(members), video) & (query not in present))
        records = [
            r._replace(split=query if next(asks) else gallery) if r.split == whole else r
            for r in records
        ]
    if any(record.split == "gallery" for record in records):
        return records + [record._replace(split="gallery") for record in distractors]
    if distractors:
        say(f"{len(distractors):,} images are distractors, and there is no gallery to put them in")
    return records


def without_useless_validation(records: list[Record], protocol: Protocol) -> list[Record]:
    """A folder `val` often holds the training people again, to measure a classifier on."""
    query, gallery = (
        [r for r in records if r.split == f"val_{side}"] for side in ("query", "gallery")
    )
    if not (query or gallery):
        return records
    known = {record.identity for record in records if record.split == "train"}
    if all(record.identity in known for record in query + gallery):
        cause = "it shows the training people"
    elif not Retrieval(label_table(query), label_table(gallery), protocol).can_be_scored():
        cause = "none of its images has a match"
    else:
        return records
    warn(f"the {len(query + gallery):,} validation images are not used: {cause}")
    return [record for record in records if record.split not in ("val_query", "val_gallery")]
