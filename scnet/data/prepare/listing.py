"""The images that a folder or a manifest stands for, with any labels that they have."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from scnet.console import console, say
from scnet.data.prepare.layouts import manifest, recognise
from scnet.data.prepare.layouts.records import Problem, Record
from scnet.data.prepare.tables import TableFormat
from scnet.data.prepare.video import frames_of
from scnet.data.prepare.walk import walk
from scnet.errors import UserError


def list_images(
    source: Path, table: TableFormat = manifest.USUAL
) -> tuple[Path, list[Record], list[Problem]]:
    """A root, a record for each path from it, and a manifest's faulty rows."""
    found: Iterable[Record | Problem]
    if source.is_file():
        root, found = source.parent, list(manifest.read(source, replace(table, required=("path",))))
    else:
        root, found = source, [Record(path, None, "") for path in walk(source, photos=True)]
    records = {item.path: item for item in found if isinstance(item, Record)}
    if not records:
        raise UserError(f"There are no images in {source}.")
    return root, list(records.values()), [item for item in found if isinstance(item, Problem)]


def with_labels(folder: Path, records: list[Record], pattern: str | None) -> list[Record]:
    """Labels a folder's images as `prepare` would, where it would read them with no doubt."""
    labelled: dict[str, Record] = {}
    with suppress(*() if pattern else (UserError,)), console.capture():
        layout, start = recognise(folder, pattern=pattern)
        prefix = "".join(
            f"{part}/"
            for part in (start if start.is_dir() else start.parent).relative_to(folder).parts
        )
        labelled = {
            prefix + r.path: r for r in frames_of(layout.read(start)) if isinstance(r, Record)
        }
    if unknown := sum(record.path not in labelled for record in records):
        say(f"{unknown:,} images get no identity. `--pattern` can take labels from their paths.")
    return [labelled.get(record.path, record)._replace(path=record.path) for record in records]
