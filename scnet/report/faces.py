"""Hiding faces."""

import numpy as np
from PIL import Image

from scnet.data.labels import Label

BLOCKS = 3
"""Across a head, whatever the picture's size."""


def head_box(size: tuple[int, int], mask: np.ndarray | None) -> tuple[int, int, int, int]:
    """Left, top, right and bottom: around the mask's head, else the picture's top quarter."""
    width, height = size
    if mask is None or not (mask == Label.HEAD).any():
        return 0, 0, width, -(-height // 4)
    rows, columns = np.nonzero(mask == Label.HEAD)
    return int(columns.min()), int(rows.min()), int(columns.max()) + 1, int(rows.max()) + 1


def pixelate_head(pixels: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
    image = Image.fromarray(pixels)
    box = head_box(image.size, mask)
    head = image.crop(box)
    coarse = head.resize((BLOCKS, BLOCKS), Image.Resampling.BOX)
    image.paste(coarse.resize(head.size, Image.Resampling.NEAREST), box)
    return np.asarray(image)
