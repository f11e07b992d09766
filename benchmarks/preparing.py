"""`scnet prepare` on a set of DeepChange's size and layout, beside only decoding its files."""

import io
import time
from argparse import ArgumentParser
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
from PIL import Image

from benchmarks.measuring import measure
from scnet.data.figures import Person, photograph
from scnet.data.layouts import deepchange

FIRST_IDENTITY = {"train": 0, "val_query": 450, "val_gallery": 450, "query": 600, "gallery": 600}


def encoded_figures(count: int) -> list[tuple[bytes, bytes]]:
    """JPEGs from 96 to 320 pixels tall, with their masks as palette PNGs."""
    rng, pairs = np.random.default_rng(0), []
    for _ in range(count):
        size = (height := int(rng.integers(96, 320))), round(height * rng.uniform(0.35, 0.5))
        image, mask = photograph(Person.draw(rng).dressed(rng), 0, size, rng)
        image.save(jpeg := io.BytesIO(), "JPEG", quality=90)
        mask.putpalette(range(60))
        mask.save(png := io.BytesIO(), "PNG")
        pairs.append((jpeg.getvalue(), png.getvalue()))
    return pairs


def lay_deepchange(root: Path, scale: float) -> None:
    figures = encoded_figures(1000)
    (root / "processed").mkdir(parents=True)
    for split, folder in deepchange.FOLDERS.items():
        identities, images = deepchange.LAYOUT.published[split]
        assert identities and images
        (root / folder).mkdir()
        lines = []
        for index in range(round(images * scale)):
            identity = FIRST_IDENTITY[split] + index % identities
            day = f"202008{index % 29:02d}"
            name = f"p{identity:04d}_c{index % 17:02d}_{day}_{len(folder)}_{index:06d}_bbox"
            jpeg, png = figures[index % len(figures)]
            # A JPEG comment makes each file its own.
            comment = b"\xff\xfe" + (len(name) + 2).to_bytes(2) + name.encode()
            (root / folder / f"{name}.jpg").write_bytes(jpeg[:2] + comment + jpeg[2:])
            if split == "train":
                (root / "processed" / f"{name}.png").write_bytes(png)
            lines.append(f"{name}.jpg,{split}-{index // 2000}\n")
        (root / f"{folder}-bbox.txt").write_text("".join(lines))


def decode(path: str) -> None:
    with Image.open(path) as image:
        image.load()


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="times DeepChange's images")
    args = parser.parse_args()
    with TemporaryDirectory() as scratch:
        root = Path(scratch, "DeepChange")
        lay_deepchange(root, args.scale)
        files = [str(path) for path in root.glob("*/*")]
        began = time.perf_counter()
        with ProcessPoolExecutor() as pool:
            list(pool.map(decode, files, chunksize=512))
        decoding = time.perf_counter() - began
        preparing, memory = measure("prepare", root, Path(scratch, "store"))
    print(f"{len(files):,} images and masks, {psutil.cpu_count()} cores")
    print(f"only decoding: {decoding:.1f} s")
    print(f"scnet prepare: {preparing:.1f} s ({preparing / decoding:.2f}x), {memory:.2f} GB")


if __name__ == "__main__":
    main()
