"""A picture of a search: a row for each query, with its matches and their scores."""

from functools import cache
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
from PIL import Image, ImageDraw

from scnet.console import warn
from scnet.data.store import HEADER, Store
from scnet.errors import UserError
from scnet.inference.search import Match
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
    albums = cache(lambda folder: Album(Store(folder), show_faces))

    def from_file(file: Path) -> np.ndarray:
        try:
            pixels = pixels_of(file, SIZE).numpy()
        except BadFileError as error:
            raise UserError(f"The picture cannot be drawn: {file} {error}.") from None
        return pixels if show_faces else pixelate_head(pixels, None)

    def of_match(match: Match) -> np.ndarray:
        file = images / match.path
        for folder in images, *file.parents:
            if (folder / HEADER).exists() and (folder == images or not file.exists()):
                path = match.path if folder == images else file.relative_to(folder).as_posix()
                if (row := pc.index(albums(folder).store.index["path"], path).as_py()) >= 0:
                    return albums(folder)[row]
        return from_file(file)

    if max(len(queries), *map(len, found)) > MOST:
        warn(f"the picture shows the first {MOST} queries and matches alone")
    rows = [
        [captioned(from_file(Path(query)), "query")]
        + [captioned(of_match(match), f"{match.score:.3f}") for match in matches[:MOST]]
        for query, matches in zip(queries[:MOST], found, strict=False)
    ]
    blank = np.full_like(rows[0][0], 255)
    write_grid([row + [blank] * (max(map(len, rows)) - len(row)) for row in rows], path)
