"""What counts as a match: the settings that a data set is scored in."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scnet.errors import UserError

SINGLE_SHOT_DRAWS = 10


@dataclass(frozen=True)
class Setting:
    name: str
    outfit: Literal["any", "other", "same"] = "any"
    """Which outfits of the query's identity are matches. The rest are ignored."""
    cameras: tuple[str, ...] = ()
    """Only queries and gallery images from these cameras take part. Empty: all."""
    single_shot: bool = False
    """The gallery has one image of each identity, and scores are the mean of several draws."""


GENERAL = Setting("general")
STANDARD = (GENERAL, Setting("cloth_changing", "other"), Setting("same_clothes", "same"))


@dataclass(frozen=True)
class Protocol:
    settings: tuple[Setting, ...] = STANDARD
    view: Literal["camera", "tracklet"] = "camera"
    """Images of the query's identity that share this label with it are ignored."""
    video: bool = False
    """Whether a tracklet is scored as one item, by the mean of its frames' embeddings."""

    def to_json(self) -> dict[str, Any]:
        """As stores hold it. Fingerprints cover this, so a new field must be absent by default."""
        settings = [
            {"name": s.name, "outfit": s.outfit, "cameras": s.cameras, "single_shot": s.single_shot}
            for s in self.settings
        ]
        fields: dict[str, Any] = {"settings": tuple(settings), "view": self.view}
        return fields | {"video": True} if self.video else fields

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Protocol":
        settings = (Setting(**s | {"cameras": tuple(s["cameras"])}) for s in fields["settings"])
        return cls(tuple(settings), fields["view"], fields.get("video", False))


def codes(column: pa.ChunkedArray) -> np.ndarray:
    """Labels as integers from 0, in order of first appearance."""
    encoded = pc.dictionary_encode(column.combine_chunks(), null_encoding="encode")
    return np.from_dlpack(encoded.indices).astype(np.int64)


def tracklets_of(images: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    """The first frame of each tracklet, and each frame's tracklet. Cameras may count alike."""
    key = np.zeros(len(images), np.int64)
    for name in "identity", "camera", "tracklet":
        key = np.unique(key * len(images) + codes(images[name]), return_inverse=True)[1]
    return np.unique(key, return_index=True)[1], key


@dataclass(frozen=True)
class RankingGroup:
    """Some queries against some of the gallery, with the settings that share that ranking."""

    settings: tuple[Setting, ...]
    queries: np.ndarray
    gallery: np.ndarray


@dataclass(frozen=True)
class Candidates:
    """The gallery images of each query's own identity, padded to one length P."""

    queries: np.ndarray
    """(B,) the queries whose identity is in the gallery at all."""
    columns: np.ndarray
    """(B, P) places in the group's gallery. Padding repeats a query's last one."""
    matches: dict[str, np.ndarray]
    """(B, P) for each setting: true for a match, false for an ignored image and for padding."""


class Retrieval:
    """Queries and a gallery under a protocol.

    Both are tables with an `identity` column. `camera`, `outfit` and `tracklet` count where
    every image has one. For video, `query` and `gallery` have one row for each tracklet, and
    `frames` has the two tables as they were given.
    """

    def __init__(
        self,
        query: pa.Table,
        gallery: pa.Table,
        protocol: Protocol,
        notes: dict[str, int] | None = None,
    ) -> None:
        """`notes` are counts that go along with every score."""
        self.frames, self.tracklets = (query, gallery), []
        if protocol.video:
            firsts, self.tracklets = map(list, zip(*map(tracklets_of, self.frames), strict=True))
            query, gallery = query.take(firsts[0]), gallery.take(firsts[1])
        self.query, self.gallery, self.protocol, self.notes = query, gallery, protocol, notes or {}
        self.labels: dict[str, list[np.ndarray]] = {}
        for name in {"identity", "outfit", "tracklet", protocol.view} & set(query.column_names):
            both = pa.chunked_array(query[name].chunks + gallery[name].chunks, query[name].type)
            if not both.null_count:
                self.labels[name] = np.split(codes(both), [len(query)])
        if protocol.view == "camera" and "camera" in self.labels and self.tracklets_restart():
            del self.labels["tracklet"]  # each lies within a camera, so the camera's rule covers it
        self.settings = tuple(
            s for s in protocol.settings if s.outfit == "any" or "outfit" in self.labels
        )

    @property
    def images(self) -> pa.Table:
        """All of the queries' frames, then the gallery's."""
        return pa.concat_tables(self.frames)

    def filter(self, keep: Callable[[pa.Table], np.ndarray]) -> "Retrieval":
        query, gallery = (side.filter(keep(side)) for side in self.frames)
        return Retrieval(query, gallery, self.protocol, self.notes)

    def tracklets_restart(self) -> bool:
        """Whether several people share a tracklet's label, as where each camera counts from 1."""
        if "tracklet" not in self.labels:
            return False
        tracklet, identity = (np.concatenate(self.labels[n]) for n in ("tracklet", "identity"))
        return len(np.unique(tracklet * len(identity) + identity)) > len(np.unique(tracklet))

    def most_candidates(self) -> int:
        """The most gallery images that any query's identity has."""
        wanted, offered = self.labels["identity"]
        return int(np.bincount(offered, minlength=wanted.max() + 1)[wanted].max())

    def ranking_groups(self) -> Iterator[RankingGroup]:
        """Every ranking that the settings need. The one over the whole gallery comes last."""
        groups: dict[tuple[tuple[str, ...], bool], tuple[Setting, ...]] = {}
        for setting in self.settings:
            key = setting.cameras, setting.single_shot
            groups[key] = (*groups.get(key, ()), setting)
        for (cameras, single_shot), settings in sorted(groups.items(), reverse=True):
            queries, gallery = seen_by(self.query, cameras), seen_by(self.gallery, cameras)
            if not single_shot:
                yield RankingGroup(settings, queries, gallery)
                continue
            for draw in range(SINGLE_SHOT_DRAWS):
                shuffled = np.random.default_rng(draw).permutation(gallery)
                first = np.unique(self.labels["identity"][1][shuffled], return_index=True)[1]
                yield RankingGroup(settings, queries, shuffled[first])

    def group_of(self, setting: str) -> RankingGroup:
        """The first one in which the setting is ranked."""
        return next(g for g in self.ranking_groups() if setting in (s.name for s in g.settings))

    def candidates(self, group: RankingGroup, block: int) -> Iterator[Candidates]:
        """The candidates of a group's queries among the first `block`, the next `block`..."""
        wanted, offered = self.labels["identity"]
        order = np.argsort(offered[group.gallery], kind="stable")
        sizes = np.bincount(offered[group.gallery], minlength=wanted.max() + 1)
        starts = np.cumsum(sizes) - sizes
        present = group.queries[sizes[wanted[group.queries]] > 0]
        for queries in np.split(present, present.searchsorted(range(block, len(wanted), block))):
            start, size = starts[wanted[queries], None], sizes[wanted[queries], None]
            slots = np.arange(size.max(initial=0))
            columns = order[start + np.minimum(slots, size - 1)]
            same = {
                name: of_query[queries, None] == of_gallery[group.gallery[columns]]
                for name, (of_query, of_gallery) in self.labels.items()
                if name != "identity"
            }
            counted = (slots < size) & ~(
                same.get("camera", np.False_) | same.get("tracklet", False)
            )
            matches = {
                s.name: counted
                if s.outfit == "any"
                else counted & (same["outfit"] == (s.outfit == "same"))
                for s in group.settings
            }
            yield Candidates(queries, columns, matches)

    def answerable(self) -> dict[str, tuple[int, int]]:
        """For each setting, how many queries have a match, and how many take part."""
        counts: dict[str, tuple[int, int]] = {}
        for group in self.ranking_groups():
            found = dict.fromkeys((setting.name for setting in group.settings), 0)
            for block in self.candidates(group, 256):
                for name, matches in block.matches.items():
                    found[name] += int(matches.any(1).sum())
            counts |= {name: (count, len(group.queries)) for name, count in found.items()}
        return {setting.name: counts[setting.name] for setting in self.settings}

    def can_be_scored(self) -> bool:
        sides = len(self.query) and len(self.gallery)
        return bool(sides) and any(found for found, _ in self.answerable().values())

    def require_matches(self, what: str) -> None:
        """Refuses labels under which nothing could be scored, naming the cause."""
        asking, offered = self.labels["identity"]
        view = " or ".join(name for name in ("camera", "tracklet") if name in self.labels)
        if not len(self.query) or not len(self.gallery):
            cause = f"it has {len(self.query)} queries and {len(self.gallery)} gallery images"
        elif self.can_be_scored():
            return
        elif not np.isin(asking, offered).any():
            cause = "no query's identity is in the gallery"
        else:
            cause = (
                f"each person's gallery images are from the same {view} as the queries, and "
                f"those are ignored. Add images from another {view}"
            )
        raise UserError(f"{what} cannot be scored: {cause}.")


def seen_by(images: pa.Table, cameras: tuple[str, ...]) -> np.ndarray:
    if not cameras:
        return np.arange(len(images))
    return np.flatnonzero(pc.is_in(images["camera"], pa.array(cameras)))
