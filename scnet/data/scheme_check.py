"""Telling a mask's label scheme by where its labels lie."""

from collections.abc import Iterable

import numpy as np

from scnet.console import say
from scnet.data.masks import SCHEMES
from scnet.errors import UserError
from scnet.labels import PARTS, Label

PASCAL = bytes(
    [Label.BACKGROUND, Label.HEAD, Label.DRESS, Label.ARMS, Label.ARMS, Label.LEGS, Label.SHOES]
)
"""Pascal-Person-Part, by body part. It is compared only in order to be refused."""

LEAD = 0.05
"""By how much one scheme's fit must pass another's to decide between them."""
LEAST_FIT = 0.4


def fit(labels: np.ndarray, table: bytes) -> float:
    """The share of these that hold: each part is there, head on top, body in order, feet lowest."""
    if labels.max() >= len(table):
        return 0.0
    stored = np.frombuffer(table, np.uint8)[labels.astype(np.uint8)]
    heights = {}
    for name, members in PARTS.items():
        rows = np.isin(stored, list(members)).nonzero()[0]
        if len(rows):
            heights[name] = rows.mean()
    order = sorted(heights, key=heights.__getitem__)
    body = [name for name in order if name in ("upper", "lower")]
    in_place = (order[:1] == ["head"]) + (body == ["upper", "lower"]) + (order[-1:] == ["feet"])
    return (len(order) + in_place) / (len(PARTS) + 3)


def choose_scheme(sample: Iterable[np.ndarray], stated: str | None) -> str:
    """The stated scheme if the sample bears it out; with none stated, the one that clearly fits."""
    tables = SCHEMES | {"pascal": PASCAL}
    rows = [[fit(mask, table) for table in tables.values()] for mask in sample]
    fits = dict(zip(tables, np.mean(rows, axis=0), strict=True))
    best, second, *_ = ranked = sorted(fits, key=lambda name: -fits[name])
    evidence = "fit: " + ", ".join(f"{name} {fits[name]:.0%}" for name in ranked)
    if fits[best] < LEAST_FIT:
        raise UserError(
            f"The masks show no people under any known label scheme ({evidence}). "
            "They must hold the label indices of a human parser, not silhouettes."
        )
    if stated and fits[stated] > fits[best] - LEAD:
        return stated
    if best == "pascal":
        raise UserError(
            f"The masks look like Pascal-Person-Part's ({evidence}), which say nothing of "
            "clothes. Parse the images with an ATR or LIP model."
        )
    if stated:
        raise UserError(
            f"The masks do not fit the scheme `{stated}` ({evidence}). "
            f"They look like `{best}`: give `--mask-scheme {best}`."
        )
    if fits[second] > fits[best] - LEAD:
        raise UserError(f"The masks' label scheme is unclear ({evidence}). Give `--mask-scheme`.")
    say(f"masks are read as `{best}` ({evidence})")
    return best
