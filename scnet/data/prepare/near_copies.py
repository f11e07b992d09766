"""Finding runs of near-identical frames, in data that has neither cameras nor tracklets.

Trackers write one such run for each pass of a person. Counted as matches, they make any model look
perfect. Two frames are near-copies if their thumbnails correlate, at the best of nine shifts.
"""

from collections import defaultdict
from itertools import product

import numpy as np
import pyarrow as pa
from PIL import Image

from scnet.console import say
from scnet.data.prepare.walk import natural_order

HEIGHT, WIDTH = 24, 12
LEAST_CORRELATION = 0.88
WINDOW = 256
"""Each image is compared with at least this many of its person's next ones, in order of name."""
LEAST_CONTRAST = 1.0
"""In grey levels. An image that is all one colour resembles nothing."""


def thumbnail(image: Image.Image) -> bytes:
    return image.resize((WIDTH, HEIGHT), Image.Resampling.BILINEAR).convert("RGB").tobytes()


def unit_vectors(thumbnails: np.ndarray, top: int, left: int) -> np.ndarray:
    """A cut from each of (N, H, W, 3), less its mean colour, so that light makes no difference."""
    cuts = thumbnails[:, top : top + HEIGHT - 2, left : left + WIDTH - 2]
    planes = cuts.transpose(0, 3, 1, 2).reshape(len(cuts), 3, -1).astype(np.float32)
    vectors = (planes - planes.mean(2, keepdims=True)).reshape(len(cuts), -1)
    least = LEAST_CONTRAST * vectors.shape[1] ** 0.5
    return vectors / np.maximum(np.sqrt(np.einsum("nd,nd->n", vectors, vectors)), least)[:, None]


def find_runs(thumbnails: np.ndarray) -> np.ndarray:
    """For each of one person's thumbnails, the place of the first in its run."""
    from scipy.sparse.csgraph import connected_components  # labelled data needs no SciPy

    first = np.arange(len(thumbnails))
    for start in range(0, len(thumbnails), WINDOW):
        block, runs = thumbnails[start : start + 2 * WINDOW], first[start : start + 2 * WINDOW]
        centres, linked = unit_vectors(block[:WINDOW], 1, 1), runs[:, None] == runs
        for shift in product(range(3), repeat=2):
            linked[: len(centres)] |= centres @ unit_vectors(block, *shift).T > LEAST_CORRELATION
        if np.count_nonzero(linked) > len(linked):
            count, component = connected_components(linked, directed=False)
            np.minimum.at(lowest := np.full(count, len(first)), component, runs)
            roots, merged = runs.copy(), lowest[component]
            first[roots] = runs[:] = merged
    while (first != first[first]).any():
        first = first[first]
    return first


def with_tracklets(index: pa.Table, thumbnails: list[bytes | None]) -> pa.Table:
    """Gives the images that have a thumbnail a tracklet each, if any of them are near-copies."""
    paths, people = index["path"].to_pylist(), defaultdict(list)
    for row, identity in enumerate(index["identity"].to_pylist()):
        if thumbnails[row]:
            people[identity].append(row)
    tracklets, copies = index["tracklet"].to_pylist(), 0
    for rows in people.values():
        rows.sort(key=lambda row: natural_order(paths[row]))
        pixels = np.frombuffer(b"".join(thumbnails[row] or b"" for row in rows), np.uint8)
        for row, first in zip(rows, find_runs(pixels.reshape(-1, HEIGHT, WIDTH, 3)), strict=True):
            tracklets[row] = f"run-{rows[first]}"
            copies += rows[first] != row
    if not copies:
        return index
    say(f"{copies:,} images are near-copies of others, and each such run counts as one tracklet")
    column = index.schema.get_field_index("tracklet")
    return index.set_column(column, "tracklet", pa.array(tracklets, pa.string()))
