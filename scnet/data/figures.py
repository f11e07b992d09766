"""Drawn people who change their clothes, with exact masks: a data set that needs no download."""

import colorsys
import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from scnet.data.labels import Label

CAMERA_TINTS = np.array([(1.0, 1.0, 1.0), (0.92, 0.95, 1.0), (1.0, 0.97, 0.9)])

type Colour = tuple[int, ...]
type Box = tuple[float, float, float, float]
type Shape = tuple[str, Box, Colour, Label]
"""Boxes are left, top, right, bottom, as shares of the picture, with x = 0 in the middle."""


def colour(rng: np.random.Generator) -> Colour:
    rgb = colorsys.hsv_to_rgb(rng.random(), rng.uniform(0.2, 1), rng.uniform(0.25, 1))
    return tuple(round(255 * channel) for channel in rgb)


@dataclass(frozen=True)
class Person:
    """What stays the same from one outfit to the next."""

    skin: Colour
    hair: Colour
    hair_length: float
    build: float

    @classmethod
    def draw(cls, rng: np.random.Generator) -> "Person":
        skin = rng.uniform(0.35, 1) * np.array([255, rng.uniform(180, 220), rng.uniform(140, 190)])
        return cls(
            tuple(map(int, skin)), colour(rng), rng.uniform(0.12, 0.3), rng.uniform(0.15, 0.27)
        )

    def dressed(self, rng: np.random.Generator) -> list[Shape]:
        """The person in a new outfit, from back to front."""
        top, bottom, shoes = colour(rng), colour(rng), colour(rng)
        sleeve, hem, half = rng.uniform(0.32, 0.5), rng.uniform(0.68, 0.9), self.build
        shapes: list[Shape] = [
            ("ellipse", (-0.24, 0.02, 0.24, self.hair_length), self.hair, Label.HEAD)
        ]
        for side in (-1, 1):
            arm = sorted([side * half, side * (half + 0.11)])
            leg = sorted([side * 0.02, side * half])
            shapes += [
                ("rectangle", (arm[0], 0.26, arm[1], 0.58), self.skin, Label.ARMS),
                ("rectangle", (arm[0], 0.25, arm[1], sleeve), top, Label.UPPER_CLOTHES),
                ("rectangle", (leg[0], 0.56, leg[1], 0.92), self.skin, Label.LEGS),
                ("rectangle", (leg[0], 0.55, leg[1], hem), bottom, Label.PANTS),
                ("ellipse", (leg[0] - 0.02, 0.9, leg[1] + 0.02, 0.97), shoes, Label.SHOES),
            ]
        return [
            *shapes,
            ("rectangle", (-half, 0.24, half, 0.57), top, Label.UPPER_CLOTHES),
            ("ellipse", (-0.14, 0.1, 0.14, 0.25), self.skin, Label.HEAD),
        ]


def photograph(
    shapes: list[Shape], camera: int, size: tuple[int, int], rng: np.random.Generator
) -> tuple[Image.Image, Image.Image]:
    height, width = size
    backdrop = rng.integers(90, 170, (6, 3, 3), np.uint8)
    image = Image.fromarray(backdrop).resize((width, height), Image.Resampling.BILINEAR)
    mask = Image.new("L", image.size)
    scale = rng.uniform(0.9, 1.0) * np.array(image.size)
    origin = np.array([rng.uniform(0.44, 0.56), rng.uniform(0, 0.04)]) * image.size
    for kind, box, paint, label in shapes:
        corners = (np.reshape(box, (2, 2)) * scale + origin).ravel().tolist()
        getattr(ImageDraw.Draw(image), kind)(corners, fill=paint)
        getattr(ImageDraw.Draw(mask), kind)(corners, fill=int(label))
    pixels = np.asarray(image) * CAMERA_TINTS[camera] + rng.normal(0, 4, (height, width, 3))
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8)), mask


def draw_figures(
    folder: Path,
    train: int = 64,
    test: int = 32,
    outfits: int = 4,
    size: tuple[int, int] = (128, 64),
) -> Path:
    """Draws `train` + `test` people, each outfit from three cameras. Returns the manifest."""
    rng = np.random.default_rng(0)
    for name in "images", "masks":
        (folder / name).mkdir(parents=True, exist_ok=True)
    manifest = folder / "manifest.csv"
    with manifest.open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file)
        table.writerow(["path", "identity", "camera", "outfit", "split", "mask"])
        for identity in range(train + test):
            person = Person.draw(rng)
            for outfit in range(outfits):
                shapes = person.dressed(rng)
                for camera in range(len(CAMERA_TINTS)):
                    name = f"{identity:04d}_{outfit}_{camera}"
                    paths = f"images/{name}.jpg", f"masks/{name}.png"
                    for picture, path in zip(
                        photograph(shapes, camera, size, rng), paths, strict=True
                    ):
                        picture.save(folder / path, quality=90)
                    asks = camera == outfit % len(CAMERA_TINTS)
                    split = "train" if identity < train else "query" if asks else "gallery"
                    table.writerow([paths[0], identity, camera, outfit, split, paths[1]])
    return manifest
