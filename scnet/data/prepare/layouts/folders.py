"""A tree of no known data set. It is read only if it can be read in one way."""

import re
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from scnet.data.prepare.layouts.pattern import Pattern
from scnet.data.prepare.layouts.records import Found, Layout, Record, split_named
from scnet.data.prepare.walk import data_folders, stem, walk
from scnet.errors import UserError

NUMBER = r"[\W_]*\d+|[\W_]+[a-z]"
KINDS = {
    "identity": rf"(person|people|id|pid|p|subject|identity)({NUMBER})",
    "camera": rf"(cam|camera|view|channel|ch|stream)({NUMBER})([\W_].*)?"
    r"|cam[a-z]|c\d\d?|.*[\W_]cam(era)?",
    "outfit": rf"(outfit|clothes|clothing)({NUMBER})",
    "tracklet": rf"(track|tracklet|clip|seq|sequence|walk|video|t)({NUMBER})",
    "place": rf"(session|site|day|week|scene|batch|part|set|run|store|shop|floor|location)"
    rf"({NUMBER})"
    r"|(19|20)\d\d[-_.]?[01]\d[-_.]?[0-3]\d([\W_t].*)?"
    r"|(train|test|val)[\W_].*|.*[\W_](train|test|val)"
    r"|(mon|tues|wednes|thurs|fri|satur|sun)day|(front|back|side|main)?[\W_]?"
    r"(door|hall|yard|lobby|entrance|exit|gate|corridor|parking|garage|indoor|outdoor)[\W_]*\d*",
}
"""What a folder's or a file's name can say of itself."""
CAMERA_IN_NAME = re.compile(
    r"(?<![a-z\d])c(?:am(?:era)?[_-]?)?(\d+)(?!\d)(?=$|[\W_]|s\d)", re.IGNORECASE
)
SAMPLE = 20_000


def kind_of(names: Sequence[str]) -> str | None:
    """What most of the names at one level of a tree are. `fixed` means that there is just one."""
    distinct = set(names)
    for kind, pattern in KINDS.items() if len(distinct) > 1 else ():
        if 2 * sum(bool(re.fullmatch(pattern, n, re.IGNORECASE)) for n in distinct) > len(distinct):
            return kind
    return "fixed" if len(distinct) == 1 else None


def is_split_up(root: Path) -> bool:
    """Whether the top folders are splits. One person among others may well be called Val."""
    folders = data_folders(root)
    named = [folder for folder in folders if split_named(folder.name)]
    nested = [split_named(folder.name) for folder in named if data_folders(folder)]
    return "train" in nested or 2 * len(named) + bool(nested) > len(folders)


def name_fields(names: Sequence[str]) -> tuple[list[Sequence[str]], list[str]]:
    """The leading fields that all file names have, less the last, and the separators after them."""
    pieces = [re.split(r"([_ -])", stem(name)) for name in names]
    columns = list(zip(*pieces, strict=False))[: 2 * 5 + 1]
    count = next(
        (n for n, gaps in enumerate(columns[1::2]) if len(set(gaps)) > 1), len(columns) // 2
    )
    return list(columns[: 2 * count : 2]), [gaps[0] for gaps in columns[1 : 2 * count : 2]]


class Tree:
    """The levels of a tree's paths: its folders, and then the leading fields of its file names."""

    def __init__(self, paths: list[str], has_splits: bool) -> None:
        self.sample, self.head = paths[:: -(-len(paths) // SAMPLE)], "{split}/" * has_splits
        rows = [path.split("/")[has_splits:] for path in self.sample]
        rows = [row for row in rows if row] or [[""]]
        depths = Counter(len(row) - 1 for row in rows)
        # Folders that hold images themselves are people, whatever else lies in them.
        direct, tops = ({r[0] for r in rows if test(len(r))} for test in ((2).__eq__, (1).__lt__))
        self.depth = (
            1
            if 2 * len(direct) > len(tops) and 2 * depths[0] < len(rows)
            else depths.most_common(1)[0][0]
        )
        self.rows = [row for row in rows if len(row) == self.depth + 1]
        fields, gaps = name_fields([row[-1] for row in self.rows])
        self.levels = [*list(zip(*self.rows, strict=True))[:-1], *fields]
        self.gaps = ["/"] * self.depth + gaps
        self.kinds = [kind_of(level) for level in self.levels]

    def pattern(self, roles: dict[int, str], tail: str = "*") -> str:
        count = max(self.depth, max(roles) + 1)
        parts = (f"{{{roles[n]}}}" if n in roles else "*" for n in range(count))
        return self.head + "".join(map(str.__add__, parts, self.gaps)) + tail

    def named_roles(self, identity: int, last: int) -> dict[int, str]:
        """Beside the identity, the first level up to `last` that names itself as each label."""
        kinds = {n: kind for n, kind in enumerate(self.kinds[:last]) if n != identity}
        first = {kind: n for n, kind in reversed(kinds.items())}
        labels = {n: k for k, n in first.items() if k in ("camera", "outfit", "tracklet")}
        return labels | {identity: "identity"}

    def only_reading(self) -> str | None:
        """People's folders at the top, with nothing below them that could be people too."""
        varying = [n for n in range(self.depth) if self.kinds[n] != "fixed"] or [0]
        top, *below = varying
        if not self.depth or self.kinds[top] not in (None, "identity", "fixed"):
            return None
        allowed = ("camera", "outfit", *["tracklet", "place"] * (self.kinds[top] == "identity"))
        if any(self.kinds[n] not in allowed for n in below):
            return None
        if any(self.could_be_people(n, top) for n in range(self.depth, len(self.levels))):
            return None
        return self.pattern(self.named_roles(top, self.depth), "**")

    def could_be_people(self, field: int, folders: int) -> bool:
        """Whether a field of the file names groups the images as well as the folders do."""
        values, owners = self.levels[field], self.levels[folders]
        pairs = len(set(zip(owners, values, strict=True)))
        if self.kinds[folders] == "identity" or pairs == len(set(owners)):
            return False
        grouped = 2 * len(set(values)) <= len(values) and len(set(values)) > len(set(owners))
        is_first = all(kind == "fixed" for kind in self.kinds[self.depth : field])
        return self.kinds[field] == "identity" or (
            self.kinds[field] is None and grouped and is_first
        )

    def readings(self) -> Iterator[str]:
        """Patterns, the likeliest first."""
        free = [n for n, kind in enumerate(self.kinds) if kind in (None, "identity")]
        folders = [n for n in range(self.depth) if self.kinds[n] != "fixed"]
        tracks = []
        if len(folders) > 1 and all(name[-1].isdigit() for name in self.levels[folders[-1]]):
            tracks = [self.pattern({folders[0]: "camera", folders[-1]: "track"})]
        # Trackers keep a folder for each class, such as `person`.
        if self.depth > 2 and "person" in self.levels[self.depth - 2]:
            yield from tracks
        for level in sorted(
            free,
            key=lambda n: (self.kinds[n] != "identity", n >= self.depth, -len(set(self.levels[n]))),
        ):
            roles = self.named_roles(level, len(self.levels))
            others = [n for n in folders if n not in roles]
            for other in others if "camera" not in roles.values() else ():
                yield self.pattern(roles | {other: "camera"})
            yield self.pattern(roles | {n: "tracklet" for n in others if n > level})
            if above := [n for n in others if n < level]:  # each site numbers its own people
                yield self.pattern(roles | dict.fromkeys(above, "identity"))
        yield from tracks
        if folders:
            yield self.pattern({folders[0]: "identity"}, "**")

    def refusal(self, root: Path) -> UserError:
        lines = []
        for text in dict.fromkeys(self.readings()):
            records = [r for r in map(Pattern(text).label, self.sample) if isinstance(r, Record)]
            people, cameras = (len({r[n] for r in records} - {None}) for n in (2, 3))
            if records:
                lines += [
                    f"  --pattern {shlex.quote(text)}",
                    f"      {people:,} identities and {cameras:,} cameras; {records[0].path} shows "
                    f"`{records[0].identity}`",
                ]
        if not lines:
            return UserError(
                f"{root} is in none of the known layouts. Put each person's images in a folder of "
                "their own, give `--pattern`, or name a table with the columns `path` and "
                "`identity`."
            )
        return UserError(
            f"It is not clear which names in {root} are people. Give the option that is right:\n"
            + "\n".join(lines)
        )


def read(root: Path) -> Found:
    if not (paths := list(walk(root, photos=True))):
        return
    tree = Tree(paths, is_split_up(root))
    if (text := tree.only_reading()) is None:
        raise tree.refusal(root)
    pattern = Pattern(text)
    cameras = [CAMERA_IN_NAME.findall(stem(path.rpartition("/")[2])) for path in paths]
    named = "camera" not in pattern.fields and all(len(found) == 1 for found in cameras)
    for item, found in zip(map(pattern.label, paths), cameras, strict=True):
        yield (
            item._replace(camera=str(int(found[0]))) if named and isinstance(item, Record) else item
        )


LAYOUT = Layout("folders", (), read, guessed=True)
