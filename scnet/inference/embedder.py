"""The Python API of a trained model. The commands `embed`, `search` and `export` call it."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from scnet.config.schema import Device, Precision
from scnet.device import embedding_dtype, explained, pick_device
from scnet.errors import UserError, require_extra
from scnet.inference.frames import crops
from scnet.inference.gallery import Gallery, locked
from scnet.inference.search import Match, search
from scnet.model.saved import Model
from scnet.runtime.images import BadFileError
from scnet.runtime.pictures import Picture
from scnet.storage.files import check_free

if TYPE_CHECKING:
    from scnet.evaluation.ranking import Scores


def is_vector(query: object) -> bool:
    return isinstance(query, np.ndarray | Tensor) and query.ndim == 1


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12)


class Embedder:
    """`scnet.load` makes one."""

    @explained("Loading the model")
    def __init__(
        self,
        model: Model,
        device: Device = "auto",
        mirror: bool = True,
        precision: Precision = "auto",
    ) -> None:
        self.model, self.device = model.encoder_only(), pick_device(device)
        self.model.encoder.mirror, self.options = mirror, (device, mirror, precision)
        self.encoder = self.model.encoder.tuned_for(
            self.device, embedding_dtype(self.device, precision)
        )

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """For copies and other processes. A tuned encoder cannot be pickled, so it is made anew."""
        return Embedder, (self.model, *self.options)

    @cached_property
    def digest(self) -> str:
        return self.model.digest()

    @explained("Embedding")
    def embed(self, images: Iterable[Picture]) -> np.ndarray:
        """(N, D) float32 unit vectors of paths, files' bytes, Pillow images, or uint8 RGB arrays
        and tensors, of any sizes.
        """
        if isinstance(images, Picture) and getattr(images, "ndim", 0) != 4:
            raise UserError("`embed` takes a list of images. For one, pass [image].")
        try:
            return self.encoder.embed(images)
        except BadFileError as error:
            raise UserError(f"{error}.") from None

    def embed_tracklet(self, frames: Iterable[Picture]) -> np.ndarray:
        """(D,): the mean of the frames' embeddings, at unit length."""
        if not len(vectors := self.embed(frames)):
            raise UserError("A tracklet needs one frame at least.")
        return unit(vectors.mean(0))

    @explained("Embedding")
    def get_features(self, boxes: np.ndarray | Tensor, frame: np.ndarray | Tensor) -> np.ndarray:
        """(N, D) of boxes (N, 4), as x1, y1, x2, y2, in a BGR frame (H, W, 3). Trackers call this.

        A box with no pixel in the frame counts as a black image, since trackers need a vector.
        """
        return self.embed(crops(boxes, frame, self.device))

    @explained("Embedding")
    def embed_to_file(
        self,
        images: str | Path,
        out: str | Path,
        skip_bad: bool = False,
        overwrite: bool = False,
        encoding: str | None = None,
        *,
        append: bool = False,
        columns: Mapping[str, str] | None = None,
        pattern: str | None = None,
    ) -> int:
        """Streams a folder, a manifest or a store into a gallery. Returns the rows added."""
        from scnet.data.prepare.tables import TableFormat
        from scnet.inference.embedding import write_embeddings

        if append and overwrite:
            raise UserError("Give either `--append` or `--overwrite`.")
        out, table = Path(out).resolve(), TableFormat(encoding, dict(columns or {}))

        def check_out() -> None:
            if out.exists() and (append or (overwrite and out.is_dir())):
                Gallery(out)
            else:
                check_free(out, overwrite, [images], " To add to a gallery, give `--append`.")

        check_out()  # a refusal leaves not even a lock file
        with locked(out):
            check_out()
            options = append and out.exists(), skip_bad, table, pattern
            return write_embeddings(self.encoder, self.digest, Path(images), out, *options)

    @explained("Searching")
    def search(
        self,
        gallery: str | Path,
        queries: Iterable[Picture],
        top: int = 10,
        *,
        by_person: bool = False,
        min_score: float | None = None,
    ) -> list[list[Match]]:
        """For each image or vector (D,), its best matches in a gallery that this model made.

        With `by_person`, each identity answers once, by its best image. Matches that score below
        `min_score` are dropped, so a stranger may get none.
        """
        if top < 1:
            raise UserError(f"`--top` is {top}, but must be 1 or more.")
        if min_score is not None and not -1 <= min_score <= 1:
            raise UserError(f"`--min-score` is {min_score}, but must be between -1 and 1.")
        found = search(
            Gallery(gallery, self.digest), self.vectors(queries), top, self.device, by_person
        )
        return [[m for m in row if min_score is None or m.score >= min_score] for row in found]

    def vectors(self, queries: Iterable[Picture]) -> np.ndarray:
        """(Q, D), of images and of vectors."""
        if isinstance(queries, Picture) and getattr(queries, "ndim", 0) not in (2, 4):
            raise UserError("`search` takes a list of queries. For one, pass [query].")
        queries = list(queries)
        given = np.array([is_vector(query) for query in queries], bool)
        vectors = np.empty((len(queries), self.encoder.length), np.float32)
        vectors[~given] = self.embed(query for query in queries if not is_vector(query))
        for number in np.flatnonzero(given):
            vector = torch.asarray(queries[number], copy=True).detach().float().cpu().numpy()
            if len(vector) != self.encoder.length or not (
                np.isfinite(vector).all() and vector.any()
            ):
                raise UserError(
                    f"Query {number} must be {self.encoder.length} finite numbers, not all 0."
                )
            vectors[number] = unit(vector)
        return vectors

    def export(self, out: str | Path, overwrite: bool = False, target: str | None = None) -> None:
        """`target` is `boxmot` or `deepstream`, for a graph that takes what they feed it."""
        from scnet.inference.export import drafting, save_onnx

        require_extra("onnx", "onnxscript")
        check_free(Path(out), overwrite)
        with drafting(Path(out), overwrite) as draft:
            save_onnx(self.model, draft, target)

    def export_int8(
        self, out: str | Path, store: str | Path, overwrite: bool = False, target: str | None = None
    ) -> dict[str, "Scores"]:
        """`export`, quantised on a store's images. Returns its test scores in `fp32` and `int8`."""
        require_extra("onnx", "onnxscript")
        check_free(Path(out), overwrite)

        from scnet.data.stores import Stores
        from scnet.inference.int8 import write_int8

        return write_int8(self.model, Stores([store]), Path(out), overwrite, target)
