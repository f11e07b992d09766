"""The images that a folder or a manifest stands for, where their labels do not matter."""

from pathlib import Path

from scnet.data.prepare.layouts import manifest
from scnet.data.prepare.layouts.records import Problem, Record
from scnet.data.prepare.walk import walk
from scnet.errors import UserError


def list_images(source: Path, encoding: str | None = None) -> tuple[Path, list[str], list[Problem]]:
    """A root, the paths from it, and a manifest's faulty rows."""
    problems = []
    if source.is_file():
        found = list(manifest.read(source, encoding, required=("path",)))
        root, paths = source.parent, [item.path for item in found if isinstance(item, Record)]
        problems = [item for item in found if isinstance(item, Problem)]
    else:
        root, paths = source, list(walk(source, photos=True))
    if not paths:
        raise UserError(f"There are no images in {source}.")
    return root, list(dict.fromkeys(paths)), problems
