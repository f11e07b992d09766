"""Generated images of mixed sizes and formats, in the layouts that the benchmarks read."""

import io
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from scnet.data.figures import Person, photograph
from scnet.data.prepare.layouts import deepchange

PNG_EVERY = 10


class Figure(NamedTuple):
    ending: str
    image: bytes
    mask: bytes

    def marked(self, mark: bytes) -> bytes:
        """The image as a file like no other: a JPEG with a comment, or a PNG with a tail."""
        if self.ending == "png":
            return self.image + mark
        return self.image[:2] + b"\xff\xfe" + (len(mark) + 2).to_bytes(2) + mark + self.image[2:]


def figures(count: int, ending: str | None = None) -> list[Figure]:
    """From 96 to 320 pixels tall. Unless `ending` says otherwise, one in ten is a PNG."""
    rng, drawn = np.random.default_rng(0), []
    for number in range(count):
        size = (height := int(rng.integers(96, 320))), round(height * rng.uniform(0.35, 0.5))
        image, mask = photograph(Person.draw(rng).dressed(rng), 0, size, rng)
        kind = ending or ("jpeg" if number % PNG_EVERY else "png")
        image.save(image_file := io.BytesIO(), kind, quality=90)
        mask.putpalette(range(60))
        mask.save(mask_file := io.BytesIO(), "png")
        drawn.append(Figure(kind, image_file.getvalue(), mask_file.getvalue()))
    return drawn


def decode(path: Path) -> None:
    """The least that can be done with a file: the yardstick for loading and preparing."""
    with Image.open(path) as image:
        image.load()


def lay_images(folder: Path, count: int) -> list[Path]:
    folder.mkdir(parents=True)
    drawn, files = figures(min(count, 200)), []
    for number in range(count):
        figure = drawn[number % len(drawn)]
        files.append(folder / f"{number}.{figure.ending}")
        files[-1].write_bytes(figure.image)
    return files


def lay_people(root: Path, ending: str) -> list[tuple[Path, Path, int]]:
    """Image, mask and identity of 16 people in 16 images each."""
    files = []
    for number, figure in enumerate(figures(256, ending)):
        name = f"{number // 16:02d}/{number:03d}"
        image, mask = root / f"{name}.{ending}", root / f"masks/{name}.png"
        for path, data in (image, figure.image), (mask, figure.mask):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
        files.append((image, mask, number // 16))
    return files


def lay_deepchange(root: Path, scale: float) -> None:
    """Its training and test sets, `scale` times over. Above 1 it trains 100,000 identities."""
    drawn = figures(1000)
    (root / "processed").mkdir(parents=True)
    for split in "train", "query", "gallery":
        folder, (people, images) = deepchange.FOLDERS[split], deepchange.LAYOUT.published[split]
        assert people and images
        people = 100_000 if split == "train" and scale > 1 else max(round(people * scale), 16)
        (root / folder).mkdir()
        lines = []
        for index in range(round(images * scale)):
            identity = index % people + (0 if split == "train" else 100_000)
            name = f"p{identity}_c{index % 17:02d}_202008{index % 29:02d}_{split}_{index}_bbox"
            figure = drawn[index % len(drawn)]
            (root / folder / f"{name}.{figure.ending}").write_bytes(figure.marked(name.encode()))
            if split == "train":
                (root / "processed" / f"{name}.png").write_bytes(figure.mask)
            lines.append(f"{name}.{figure.ending},{split}-{index // 2000}\n")
        (root / f"{folder}-bbox.txt").write_text("".join(lines))
