"""The Python API of a trained model. The commands `embed`, `search` and `export` call it."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

import numpy as np

from scnet.config.schema import Device
from scnet.device import explained, pick_device
from scnet.errors import UserError
from scnet.inference.embedding import write_embeddings
from scnet.inference.export import write_onnx
from scnet.inference.gallery import Gallery, Match
from scnet.model.saved import Model
from scnet.runtime.images import BadFileError
from scnet.runtime.pictures import Picture
from scnet.storage.files import check_free


class Embedder:
    """`scnet.load` makes one."""

    @explained("Loading the model")
    def __init__(self, model: Model, device: Device = "auto") -> None:
        self.model, self.device = model.encoder_only(), pick_device(device)
        self.encoder = self.model.encoder.for_inference().to(self.device)

    @cached_property
    def digest(self) -> str:
        return self.model.digest()

    @explained("Embedding")
    def embed(self, images: Iterable[Picture]) -> np.ndarray:
        """(N, D) float32 unit vectors of paths, files' bytes or Pillow images, of any size."""
        if isinstance(images, Picture):
            raise UserError("`embed` takes a list of images. For one, pass [image].")
        try:
            return self.encoder.embed(images)
        except BadFileError as error:
            raise UserError(f"{error}.") from None

    @explained("Embedding")
    def embed_to_file(
        self,
        images: str | Path,
        out: str | Path,
        skip_bad: bool = False,
        overwrite: bool = False,
        encoding: str | None = None,
    ) -> int:
        """Streams a folder, a manifest or a store into a Parquet file. Returns its rows."""
        check_free(Path(out), overwrite, [images])
        return write_embeddings(
            self.encoder, self.digest, Path(images), Path(out), skip_bad, encoding
        )

    @explained("Searching")
    def search(
        self, gallery: str | Path, queries: Iterable[Picture], top: int = 10
    ) -> list[list[Match]]:
        """For each query, its best matches in a file that `embed_to_file` wrote with this model."""
        if top < 1:
            raise UserError(f"`--top` is {top}, but must be 1 or more.")
        return Gallery(Path(gallery), self.digest).search(self.embed(queries), top, self.device)

    def export(self, out: str | Path, overwrite: bool = False) -> None:
        check_free(Path(out), overwrite)
        write_onnx(self.model.encoder.for_inference(), self.digest, Path(out), overwrite)
