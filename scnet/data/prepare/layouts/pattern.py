"""`--pattern`: labels from anywhere in a path, as in `{split}/{camera}/{identity}/*`."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from scnet.data.prepare.layouts.records import (
    Found,
    Layout,
    Problem,
    Record,
    printable,
    split_named,
)
from scnet.data.prepare.walk import walk
from scnet.errors import UserError

FIELDS = ("identity", "camera", "outfit", "tracklet", "split", "track")
MOST_WILDCARDS = 6
"""In one name. The time to match a name that does not fit grows steeply with them."""
WILDCARDS = {"**/": "(?:[^/]+/)*", "**": ".*", "*": "[^/]*"}


class Pattern:
    """A field that is named twice joins its two values.

    `{track}` is a tracker's number, which starts anew in each source. With all of the path before
    it, it is both the identity and the tracklet.
    """

    def __init__(self, text: str) -> None:
        self.text = text.replace("\\", "/").removeprefix("./")
        self.text += "*" if self.text.endswith("/") else ""
        pieces = re.split(r"(\{\w*\}|\*\*/|\*\*|\*)", self.text)
        self.fields = [piece[1:-1].lower() for piece in pieces[1::2] if piece not in WILDCARDS]
        if unknown := [name for name in self.fields if name not in FIELDS]:
            known = ", ".join(f"{{{name}}}" for name in FIELDS)
            raise UserError(
                f"`--pattern` has {{{unknown[0]}}}. It takes {known}, and * for the rest."
            )
        if ("identity" in self.fields) == ("track" in self.fields):
            raise UserError("`--pattern` must have either {identity} or {track}.")
        crowded = any(len(re.findall(r"[{*]", n)) > MOST_WILDCARDS for n in self.text.split("/"))
        if crowded or re.search(r"\}\{|\}\*|\*\{", self.text):
            raise UserError(
                "`--pattern` needs some text between its fields and each *, as in `{identity}_*`, "
                f"and takes {MOST_WILDCARDS} of them in one name."
            )
        parts = (
            WILDCARDS.get(p, "([^/]+?)") if n % 2 else re.escape(p) for n, p in enumerate(pieces)
        )
        ending = r"\.\w+" if self.text.endswith("}") else ""
        self.regex = re.compile("".join(parts) + ending, re.IGNORECASE)

    def label(self, path: str) -> Record | Problem:
        text = unicodedata.normalize("NFC", printable(path))
        if not (match := self.regex.fullmatch(text)):
            return Problem(path, f"does not fit the pattern {self.text}")
        values = defaultdict(list)
        for name, value in zip(self.fields, match.groups(), strict=True):
            values[name].append(value)
        labels = {
            name: "/".join(dict.fromkeys(parts) if name == "split" else parts)
            for name, parts in values.items()
        }
        if (named := labels.pop("split", None)) and not split_named(named):
            return Problem(path, f"has the split {named!r}, not train, val, test, query or gallery")
        split = split_named(named) if named else None
        if labels.pop("track", None):
            track = text[: match.end(self.fields.index("track") + 1)]
            labels |= {"identity": track, "tracklet": track}
            split = split or "train"  # one pass of a person has nothing to be matched with
        return Record(path, split, **labels)

    def fits(self, paths: Iterable[str]) -> bool:
        return any(isinstance(self.label(path), Record) for path in paths)

    def read(self, root: Path) -> Found:
        return map(self.label, walk(root, photos=True))

    def layout(self) -> Layout:
        remark = "tracks can be trained on, but not scored" * ("track" in self.fields)
        return Layout("pattern", (), self.read, remark=remark)
