"""Human-parsing masks: their label schemes, and their translation into the stored one."""

import hashlib
import io
import re
import zlib

import numpy as np
from PIL import Image

from scnet.data.labels import Label
from scnet.runtime.images import BadFileError, opened

MEANINGS: dict[Label, tuple[tuple[int, ...], tuple[int, ...]]] = {
    # The labels of ATR, then those of LIP.
    Label.BACKGROUND: ((0,), (0,)),
    Label.HEAD: ((1, 2, 3, 11), (1, 2, 4, 13)),
    Label.UPPER_CLOTHES: ((4,), (3, 5, 7)),
    Label.SKIRT: ((5,), (12,)),
    Label.PANTS: ((6,), (9,)),
    Label.DRESS: ((7,), (6, 10)),
    Label.BELT: ((8,), ()),
    Label.SHOES: ((9, 10), (8, 18, 19)),
    Label.LEGS: ((12, 13), (16, 17)),
    Label.ARMS: ((14, 15), (14, 15)),
    Label.BAG: ((16,), ()),
    Label.SCARF: ((17,), (11,)),
}


def translation(column: int) -> bytes:
    pairs = sorted((index, label) for label, row in MEANINGS.items() for index in row[column])
    return bytes(label for _, label in pairs)


SCHEMES = {"scnet": bytes(Label), "atr": translation(0), "lip": translation(1)}
"""For each scheme, the stored label of each of its own."""
TORSO_SKIN = 10
"""CIHP's labels are LIP's, but for this one, which LIP gives to jumpsuits."""
SCHEMES["cihp"] = bytes(
    Label.ARMS if n == TORSO_SKIN else to for n, to in enumerate(SCHEMES["lip"])
)

IMAGE_NOTE = "scnet.image"

GREY_STRETCH = {"L;2": 85, "L;4": 17}
"""Pillow stretches shallow grey values to 0-255 by these factors."""


def read_indices(data: bytes) -> np.ndarray:
    """(H, W) labels of a palette or grey mask."""
    with opened(data) as image:
        if image.format == "JPEG":
            raise BadFileError("is a JPEG, whose compression invents labels; save masks as PNG")
        stretch = GREY_STRETCH.get(str(image.tile[0].args)) if image.tile else None
        labels = np.asarray(image)
    if labels.ndim == 3:
        if image.mode.startswith("RGB") and np.ptp(labels[..., :3], axis=-1).any():
            raise BadFileError("holds colours, not label indices")
        labels = labels[..., 0]
    return labels // stretch if stretch else labels


def image_digest(image_file: bytes) -> str:
    return hashlib.sha256(image_file).hexdigest()[:32]


def is_of_another_image(mask_file: bytes, image_file: bytes) -> bool | None:
    """`scnet parse` notes each image's digest in its mask. None for a mask that has no note."""
    note = re.search(IMAGE_NOTE.encode() + rb"\0(\w{32})", mask_file[:1024])
    return note[1].decode() != image_digest(image_file) if note else None


def encode_mask(labels: np.ndarray) -> bytes:
    """8-bit grey PNG, the one kind whose values every decoder keeps."""
    Image.fromarray(labels).save(file := io.BytesIO(), "PNG", compress_type=zlib.Z_RLE)
    return file.getvalue()


def storable_mask(data: bytes, scheme: str, shape: tuple[int, int]) -> bytes:
    labels, table = read_indices(data), SCHEMES[scheme]
    if labels.shape != shape:
        sizes = (f"{width}x{height}" for height, width in (labels.shape, shape))
        raise BadFileError("is {} pixels, but its image is {}".format(*sizes))
    if (highest := labels.max()) >= len(table):
        raise BadFileError(f"has label {highest}, and `{scheme}` ends at {len(table) - 1}")
    translated = labels.astype(np.uint8, copy=False).tobytes().translate(table.ljust(256))
    return encode_mask(np.frombuffer(translated, np.uint8).reshape(shape))
