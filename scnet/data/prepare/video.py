"""Tracklets: their frames as records, and keeping only some of each."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from scnet.data.prepare.layouts.records import Found, Problem, Record, Tracklet
from scnet.data.prepare.walk import natural_order
from scnet.errors import UserError


def evenly_spaced[Frame](frames: Sequence[Frame], count: int | None) -> Sequence[Frame]:
    """From the first to the last. One alone is the middle one."""
    if count is None or count >= len(frames):
        return frames
    if count == 1:
        return [frames[len(frames) // 2]]
    return [frames[round(number * (len(frames) - 1) / (count - 1))] for number in range(count)]


def frames_of(items: Iterable[Record | Tracklet | Problem], count: int | None = None) -> Found:
    """With a `count`, each tracklet keeps that many. No file is opened."""
    loose: dict[tuple[str | None, ...], list[str]] = defaultdict(list)
    masks: dict[str, str] = {}
    for item in items:
        if isinstance(item, Tracklet):
            folder, *labels = item.labels
            yield from (
                Record._make([f"{folder}/{name}", *labels])
                for name in evenly_spaced(item.frames, count)
            )
        elif isinstance(item, Problem) or count is None:
            yield item
        else:
            require_tracklet(item)
            loose[item[1:-1]].append(item.path)
            if item.mask:
                masks[item.path] = item.mask
    for shared, paths in loose.items():
        for path in evenly_spaced(sorted(paths, key=natural_order), count):
            yield Record._make([path, *shared, masks.get(path)])


def require_tracklet(record: Record) -> None:
    if record.tracklet is None:
        raise UserError(
            f"`--frames` and `--video` need tracklets, and {record.path} has none. Name them with "
            "{tracklet} in `--pattern`, or with a manifest's `tracklet` column."
        )
