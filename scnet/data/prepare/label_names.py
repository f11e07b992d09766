"""What people call the columns of a manifest and the arrays of a file of features."""

import re
from collections.abc import Collection, Iterable

from scnet.console import warn
from scnet.errors import UserError

JUNK = "-1"
"""The identity that benchmarks give to crops that show nobody in particular."""

NUMBERED = "(s|ids?|no|num|number|names?|index|idx|labels?)?"
NAMES = {
    "features": "f|feats?|features?|embeddings?",
    "path": "paths?|(image|img|file)(path|name|file)?",
    "identity": "identity|identities|p?ids?|labels?|(person|identity|subject)" + NUMBERED,
    "camera": "cam(era)?" + NUMBERED,
    "outfit": "(outfit|cloth|clothes|clothing)" + NUMBERED,
    "tracklet": "track(let)?" + NUMBERED,
    "split": "split|subset|partition",
    "mask": "mask(path|file)?",
    "dataset": "dataset(name)?",
}
CLUES = {"camera": "cam", "tracklet": "track"}
"""Scores come out too high without these labels, so a name that hints at one is never ignored."""


def is_junk(identity: str) -> bool:
    return identity.removesuffix(".0") == JUNK


def plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def candidates(names: Iterable[str], meanings: Collection[str]) -> dict[str, list[str]]:
    """The names that could stand for each meaning. Its own name rules out the others."""
    names, found = list(names), {}
    for meaning in meanings:
        exact = [name for name in names if plain(name) == meaning]
        if fitting := exact or [n for n in names if re.fullmatch(NAMES[meaning], plain(n))]:
            found[meaning] = fitting
    return found


def match_names(names: Collection[str], meanings: Collection[str], source: str) -> dict[str, str]:
    """The name for each meaning that has one. Says which are not used, and refuses doubt."""
    found = candidates(names, meanings)
    for meaning, fitting in found.items():
        if len(fitting) > 1:
            raise UserError(
                f"{source} has the `{meaning}` twice, as `{fitting[0]}` and `{fitting[1]}`. "
                f"Name just one of them `{meaning}`."
            )
    chosen = {meaning: name for meaning, (name,) in found.items()}
    unused = [name for name in names if name and name not in chosen.values()]
    for meaning in CLUES.keys() & set(meanings) - chosen.keys():
        if hinting := [
            name for name in unused if re.search(rf"(\b|_){CLUES[meaning]}", name.lower())
        ]:
            raise UserError(
                f"{source} has `{hinting[0]}`, and no `{meaning}`. If that is the {meaning}, "
                f"name it `{meaning}`. If not, remove it."
            )
    if unused:
        warn(f"not used from {source}: {', '.join(unused)} (known: {', '.join(meanings)})")
    return chosen
