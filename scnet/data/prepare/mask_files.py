"""Finding each image's mask in a folder of masks."""

from collections import Counter
from filecmp import cmp
from itertools import islice
from pathlib import Path

from scnet.data.prepare.layouts.records import Record
from scnet.data.prepare.walk import stem, walk
from scnet.errors import UserError
from scnet.storage.folders import MASKS


def check_origin(root: Path, masks: dict[str, str], folder: Path) -> None:
    """Refuses a folder that `scnet parse` made for other images, while those are still there."""
    if not (folder / MASKS.header).exists() or not (header := MASKS.read(folder)):
        return
    same = []
    for path, mask in islice(masks.items(), 20):
        beside = header["images"] / Path(mask).relative_to(folder.absolute())
        if (original := beside.with_suffix(Path(path).suffix)).is_file() and (
            root / path
        ).is_file():
            same.append(cmp(root / path, original, shallow=False))
    if same and not any(same):
        raise UserError(
            f"{folder} holds the masks of other images, those in {header['images']}. "
            "Make masks for these with `--parser`."
        )


def attach_masks(root: Path, records: list[Record], folder: Path) -> list[Record]:
    """Gives `a/b/c.jpg` the first of `a/b/c.png`, `b/c.png` and `c.png` that the folder holds.

    A mask that would fit two images goes to neither, except that the SCNet authors' `processed`
    folders are known to be of the training images.
    """
    if not folder.is_dir():
        raise UserError(f"There is no folder of masks at {folder}.")
    files = {stem(path): path for path in walk(folder) if path.lower().endswith(".png")}
    depth = max((path.count("/") for path in files), default=0) + 1
    above, inside = root.resolve().as_posix(), folder.absolute()

    def find(path: str) -> str | None:
        parts = f"{above}/{stem(path)}".split("/")[-depth:]
        keys = ("/".join(parts[start:]) for start in range(len(parts)))
        return next((files[key] for key in keys if key in files), None)

    found = {record.path: find(record.path) for record in records}
    if folder.name.lower() == "processed":
        training = {record.path for record in records if record.split == "train"}
        taken = {found[path] for path in training}
        found = {
            path: mask for path, mask in found.items() if path in training or mask not in taken
        }
    claims = Counter(found.values())
    owned = {path: f"{inside}/{mask}" for path, mask in found.items() if mask and claims[mask] == 1}
    if not owned:
        raise UserError(
            f"No mask in {folder} belongs to exactly one image. The mask of {records[0].path} "
            f"would be {folder / stem(records[0].path)}.png."
        )
    check_origin(root, owned, folder)
    return [Record(*record[:-1], owned.get(record.path)) for record in records]
