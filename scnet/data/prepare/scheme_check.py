"""Telling a mask's label scheme by where its labels lie."""

from itertools import combinations
from math import comb

import numpy as np

from scnet.console import say
from scnet.data.labels import PARTS, Label
from scnet.data.prepare.masks import SCHEMES, TORSO_SKIN
from scnet.errors import UserError

PASCAL = bytes(
    [Label.BACKGROUND, Label.HEAD, Label.DRESS, Label.ARMS, Label.ARMS, Label.LEGS, Label.SHOES]
)
"""Pascal-Person-Part, by body part. It is compared only in order to be refused."""

LEAD = 0.05
"""By how much one scheme's fit must pass another's to decide between them."""
LEAST_FIT = 0.1


def fit(labels: np.ndarray, table: bytes) -> float:
    """From 0 to 1: how well a mask read by `table` shows head, upper body, lower body and feet.

    Each pair of parts in that order counts for it, and each out of order twice against. A part
    that is missing, as in a picture cut at the waist, counts neither way.
    """
    if labels.max() >= len(table):
        return 0.0
    stored = np.frombuffer(table, np.uint8)[labels.astype(np.uint8)]
    if 2 * np.count_nonzero(stored == Label.HEAD) > np.count_nonzero(stored):
        return 0.0
    rows = (np.isin(stored, list(members)).nonzero()[0] for members in PARTS.values())
    heights = [part.mean() for part in rows if len(part)]
    votes = sum(1 if above < below else -2 for above, below in combinations(heights, 2))
    return max(0, votes) / comb(len(PARTS), 2)


def shows_necks(sample: list[np.ndarray]) -> bool:
    """Whether label 10 is common and small, as CIHP's neck is and LIP's jumpsuit is not."""
    shares = [
        np.count_nonzero(m == TORSO_SKIN) / np.count_nonzero(m) for m in sample if TORSO_SKIN in m
    ]
    return 4 * len(shares) > len(sample) and bool(np.median(shares) < 0.15)


def choose_scheme(sample: list[np.ndarray], stated: str | None) -> str:
    """The stated scheme if the sample bears it out; with none stated, the one that clearly fits."""
    twin = "cihp" if stated == "cihp" or (stated != "lip" and shows_necks(sample)) else "lip"
    tables = {name: SCHEMES[name] for name in ("scnet", "atr", twin)} | {"pascal": PASCAL}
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
