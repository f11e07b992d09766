"""Small pictures of people, with maps laid over them, and grids of them."""

import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from scnet.data.labels import COLOURS, Label
from scnet.data.prepare.walk import SIGNATURE
from scnet.data.store import Store
from scnet.errors import UserError
from scnet.report.faces import pixelate_head
from scnet.runtime.pictures import pixels_of
from scnet.storage.files import atomic

SIZE = 128, 64
GAP = 2
PART_COLOURS = np.array(
    [COLOURS[n] for n in (Label.HEAD, Label.UPPER_CLOTHES, Label.PANTS, Label.SHOES)]
)


@dataclass(frozen=True)
class Album:
    store: Store
    show_faces: bool

    def __getitem__(self, row: int) -> np.ndarray:
        pixels, mask = (
            pixels_of(self.store.encoded("image", [row])[0].tobytes(), SIZE).numpy(),
            None,
        )
        if self.store.index["masked"][row].as_py():
            labels = Image.open(io.BytesIO(self.store.encoded("mask", [row])[0].data))
            mask = np.asarray(labels.resize(SIZE[::-1], Image.Resampling.NEAREST))
        return pixels if self.show_faces else pixelate_head(pixels, mask)


def laid_over(pixels: np.ndarray, colours: np.ndarray) -> np.ndarray:
    layer = Image.fromarray(colours.astype(np.uint8)).resize(SIZE[::-1], Image.Resampling.BILINEAR)
    return np.asarray(Image.blend(Image.fromarray(pixels).convert("L").convert("RGB"), layer, 0.55))


def with_activation(pixels: np.ndarray, activation: np.ndarray) -> np.ndarray:
    """`activation` (h, w) is scaled to its own range."""
    scaled = (activation - activation.min()) / max(float(np.ptp(activation)), 1e-12)
    return laid_over(pixels, colormaps["inferno"](scaled, bytes=True)[..., :3])


def with_parts(pixels: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """`parts` (h, w, K) adds up to 1 in each cell."""
    return laid_over(pixels, parts @ PART_COLOURS)


def write_grid(rows: list[list[np.ndarray]], path: Path) -> None:
    if path.suffix.lower() != ".png":
        raise UserError(f"The picture is a PNG file, so {path} must end in .png.")
    border = [(0, 0), (0, 0), (GAP, GAP), (GAP, GAP), (0, 0)]
    cells = np.pad(np.array(rows), border, constant_values=255)
    (signature := PngInfo()).add_text(*SIGNATURE)
    with atomic(path) as draft:
        Image.fromarray(np.vstack([np.hstack(row) for row in cells])).save(
            draft, "PNG", pnginfo=signature
        )
