"""A picture of a search: a row for each query, with its matches and their scores."""

from pathlib import Path

import numpy as np
import pyarrow.compute as pc
from PIL import Image, ImageDraw

from scnet.console import warn
from scnet.data.store import HEADER, Store
from scnet.errors import UserError
from scnet.inference.gallery import Match
from scnet.report.faces import pixelate_head
from scnet.report.pictures import SIZE, Album, write_grid
from scnet.runtime.images import BadFileError
from scnet.runtime.pictures import pixels_of

MOST = 50
"""Queries, and matches of each."""


def captioned(pixels: np.ndarray, text: str) -> np.ndarray:
    image = Image.fromarray(np.pad(pixels, [(0, 14), (0, 0), (0, 0)], constant_values=255))
    ImageDraw.Draw(image).text((2, SIZE[0] + 1), text, "black")
    return np.asarray(image)


def write_matches(
    queries: list[str], found: list[list[Match]], images: Path, path: Path, show_faces: bool
) -> None:
    """`images` is the folder or the store that the gallery was embedded from."""
    album = Album(Store(images), show_faces) if (images / HEADER).exists() else None

    def from_file(file: Path) -> np.ndarray:
        try:
            pixels = pixels_of(file, SIZE).numpy()
        except BadFileError as error:
            raise UserError(f"The picture cannot be drawn: {file} {error}.") from None
        return pixels if show_faces else pixelate_head(pixels, None)

    def of_match(match: Match) -> np.ndarray:
        if album:
            return album[pc.index(album.store.index["path"], match.path).as_py()]
        return from_file(images / match.path)

    if max(len(queries), len(found[0])) > MOST:
        warn(f"the picture shows the first {MOST} queries and matches alone")
    rows = [
        [captioned(from_file(Path(query)), "query")]
        + [captioned(of_match(match), f"{match.score:.3f}") for match in matches[:MOST]]
        for query, matches in zip(queries[:MOST], found, strict=False)
    ]
    write_grid(rows, path)
