"""The images that a folder or a manifest stands for, where their labels do not matter."""

import os
from pathlib import Path

from scnet.data.layouts import manifest
from scnet.data.layouts.records import MASK_FOLDERS, Problem, Record, walk
from scnet.errors import UserError


def list_images(
    source: Path, apart_from: Path | None = None
) -> tuple[Path, list[str], list[Problem]]:
    """A root, the paths from it, and a manifest's faulty rows. Folders of masks are left out."""
    problems = []
    if source.is_file():
        found = list(manifest.read(source, required=("path",)))
        root, paths = source.parent, [item.path for item in found if isinstance(item, Record)]
        problems = [item for item in found if isinstance(item, Problem)]
    else:
        own = f"{Path(os.path.relpath(apart_from or source, source)).as_posix()}/"
        root, others = source, (path for path in walk(source) if not path.startswith(own))
        paths = [path for path in others if set(MASK_FOLDERS).isdisjoint(path.lower().split("/"))]
    if not paths:
        raise UserError(f"There are no images in {source}.")
    return root, list(dict.fromkeys(paths)), problems
