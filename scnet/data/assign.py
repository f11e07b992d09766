"""Completing the splits of a data set that has none, or no queries."""

import pyarrow as pa

from scnet.console import say
from scnet.data.layouts.records import Record
from scnet.data.splits import draw_identities, draw_queries
from scnet.errors import UserError


def label_table(records: list[Record]) -> pa.Table:
    names = "identity", "camera", "outfit"
    return pa.table({n: pa.array([getattr(r, n) for r in records], pa.string()) for n in names})


def assign_splits(records: list[Record], test_share: float) -> list[Record]:
    """Leaves every record in one of the store's splits. Each draw is seeded."""
    if not 0 <= test_share <= 1:
        raise UserError(f"`--test-share` is {test_share}, but must be between 0 and 1.")
    if records[0].split is None:
        tested = draw_identities(label_table(records), test_share) & (test_share > 0)
        if tested.all() and test_share < 1:
            raise UserError("There are too few identities to split into training and test people.")
        say(f"the data has no split, so {test_share:.0%} of the identities are drawn for testing")
        records = [
            r._replace(split="test" if t else "train") for r, t in zip(records, tested, strict=True)
        ]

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
        asks = iter(draw_queries(label_table(members)) & (query not in present))
        records = [
            r._replace(split=query if next(asks) else gallery) if r.split == whole else r
            for r in records
        ]
    return records
