"""Finding each image's mask in a folder of masks."""

from collections import Counter
from pathlib import Path

from scnet.data.layouts.records import Record, stem, walk
from scnet.errors import UserError


def attach_masks(records: list[Record], folder: Path) -> list[Record]:
    """Gives `a/b/c.jpg` the first of `a/b/c.png`, `b/c.png` and `c.png` that the folder holds.

    A mask that would fit two images goes to neither.
    """
    if not folder.is_dir():
        raise UserError(f"There is no folder of masks at {folder}.")
    files = {stem(path): path for path in walk(folder) if path.lower().endswith(".png")}

    def find(path: str) -> str | None:
        key = stem(path)
        while key and key not in files:
            key = key.partition("/")[2]
        return files.get(key)

    found = {record.path: find(record.path) for record in records}
    claims = Counter(found.values())
    prefix = folder.absolute()
    masked = [
        record._replace(mask=f"{prefix}/{mask}")
        if (mask := found[record.path]) and claims[mask] == 1
        else record
        for record in records
    ]
    if not any(record.mask for record in masked):
        raise UserError(
            f"No mask in {folder} belongs to exactly one image. The mask of {records[0].path} "
            f"would be {folder / stem(records[0].path)}.png."
        )
    return masked
