"""A layout of one's own: each image has its labels in a JSON file beside it.

scnet prepare FOLDER STORE --layout examples.sidecar_layout.LAYOUT
"""

import json
from collections.abc import Iterator
from pathlib import Path

from scnet.extend import Layout, Problem, Record


def read(root: Path) -> Iterator[Record | Problem]:
    for image in sorted(root.rglob("*.jpg")):
        path, sidecar = image.relative_to(root).as_posix(), image.with_suffix(".json")
        if sidecar.exists():
            labels = json.loads(sidecar.read_bytes())
            yield Record(path, split=None, identity=labels["person"], camera=labels["camera"])
        else:
            yield Problem(path, f"has no {sidecar.name}")


LAYOUT = Layout("sidecar", marks=(), read=read)
