"""Search through galleries of DeepChange's size at several scales, beside only reading the file."""

from collections import deque
from functools import partial
from pathlib import Path
from statistics import median_low
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa

import scnet
from benchmarks.measuring import measure, read_scales, seconds
from benchmarks.models import untrained
from benchmarks.scoring import GALLERY
from benchmarks.sets import lay_images
from scnet.cli.output import print_table
from scnet.config import load_config
from scnet.inference.gallery import GROUP_ROWS, LABELS, write_part


def read_through(path: Path) -> None:
    with path.open("rb", buffering=0) as file:
        deque(iter(partial(file.readinto, bytearray(1 << 24)), 0), 0)


def time_search(folder: Path, query: Path, count: int) -> list[str]:
    model, gallery = scnet.load(folder), folder / "gallery.parquet"
    block = np.random.default_rng(0).standard_normal((GROUP_ROWS, model.encoder.length), np.float32)
    groups = np.split(np.arange(count), range(GROUP_ROWS, count, GROUP_ROWS))
    labels = (
        pa.Table.from_pylist([{"path": f"{n}.jpg"} for n in group], LABELS) for group in groups
    )
    rows = ((table, block[: len(table)]) for table in labels)
    write_part(gallery, {"model": model.digest, "images": "."}, model.encoder.length, rows)
    return [
        f"{count:,} x {model.encoder.length}",
        f"{seconds(lambda: read_through(gallery), 3):.2f} s",
        f"{seconds(lambda: model.search(gallery, [query]), 3):.2f} s",
        str(median_low(measure("search", folder, gallery, query) for _ in range(5))),
    ]


def main() -> None:
    scales = read_scales(__doc__)
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        untrained(load_config("ltcc")).save(folder / "model.safetensors")
        (query,) = lay_images(folder / "images", 1)
        rows = [time_search(folder, query, round(GALLERY * scale)) for scale in scales]
    print_table(["one query in", "only reading", "call", "command"], rows)


if __name__ == "__main__":
    main()
