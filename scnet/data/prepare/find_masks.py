"""Which masks a data set gets: those that the user names, or else those that lie beside it."""

from contextlib import suppress
from pathlib import Path

from scnet.console import say, warn
from scnet.data.prepare.layouts.records import Record
from scnet.data.prepare.mask_files import attach_masks
from scnet.data.prepare.masks import read_indices
from scnet.data.prepare.scheme_check import choose_scheme
from scnet.data.prepare.walk import MASK_FOLDERS, child, holds_masks, walk
from scnet.errors import UserError
from scnet.runtime.images import BadFileError, opened, read_file, upright_rgb

SCHEME_SAMPLE = 200


def settle_scheme(root: Path, records: list[Record], stated: str | None) -> str | None:
    """None for a set with no masks."""
    paths = [record.mask for record in records if record.mask]
    if not paths:
        return None
    sample = []
    for path in paths[:: -(-len(paths) // SCHEME_SAMPLE)]:
        with suppress(BadFileError):  # listed with all the others when it is ingested
            labels = read_indices(read_file(root / path))
            stride = -(-max(labels.shape) // 256)
            sample.append(labels[::stride, ::stride].copy())
    return choose_scheme(sample, stated) if sample else stated or "scnet"


def fits_its_image(root: Path, record: Record) -> bool:
    with suppress(BadFileError), opened(read_file(root / record.path)) as image:
        return (
            read_indices(read_file(root / str(record.mask))).shape[::-1] == upright_rgb(image).size
        )
    return False


def masks_beside(
    root: Path, records: list[Record], stated: str | None
) -> tuple[list[Record], str | None]:
    """From a folder `masks` or `processed`. Nobody asked for it, so it may be passed over."""
    for folder in filter(holds_masks, filter(None, (child(root, name) for name in MASK_FOLDERS))):
        try:
            if not any(path.lower().endswith(".png") for path in walk(folder)):
                raise UserError("It holds no PNG.")
            masked = attach_masks(root, records, folder)
            training = [bool(record.mask) for record in masked if record.split == "train"]
            if 2 * sum(training) < len(training):
                raise UserError("Most training images have no mask in it.")
            if not any(fits_its_image(root, r) for r in [r for r in masked if r.mask][:5]):
                raise UserError("Its files are not label maps of the images' size.")
            scheme = settle_scheme(root, masked, stated)
        except UserError as error:
            if stated:
                raise
            warn(f"{folder} is not used. {error}")
        else:
            say(f"masks are taken from {folder}")
            return masked, scheme
    return records, None
