"""The raw stream alone, tuned for inference."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn.functional import normalize

from .backbone import feature_maps, folded, pool
from .hardware import batch_length, keep_freed_memory, without_overflow
from .images import BadFileError, opened, read_file, upright_rgb

Picture = str | Path | bytes | Image.Image


def with_mirrors(batch: Tensor) -> Tensor:
    return torch.cat([batch, batch.flip(2)])


def join_mirrors(pooled: Tensor) -> Tensor:
    """(2N, D), of N images and then their mirrors, to (N, D) unit vectors."""
    return normalize(pooled.reshape(2, -1, pooled.shape[1]).sum(0), dim=1)


def pixels_of(picture: Picture, size: tuple[int, int]) -> np.ndarray:
    """(H, W, 3) uint8, from a path, a file's bytes or a Pillow image."""
    if isinstance(picture, Image.Image):
        return np.asarray(upright_rgb(picture).resize(size[::-1], Image.Resampling.BILINEAR))
    with opened(picture if isinstance(picture, bytes) else read_file(picture)) as image:
        return pixels_of(image, size)


class Encoder(nn.Module):
    mean: Tensor
    std: Tensor
    neck: Tensor

    def __init__(
        self, backbone: nn.Module, size: tuple[int, int], pooling: str, weights: dict[str, Tensor]
    ) -> None:
        """`weights` has the input's `mean` and `std`, and the `neck`'s scale and shift (2, D)."""
        super().__init__()
        keep_freed_memory()
        self.backbone, self.size, self.pooling = folded(backbone), size, pooling
        self.length = weights["neck"].shape[1]
        for name, values in weights.items():
            self.register_buffer(name, values)
        self.eval()

    def forward(self, images: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
        """uint8 RGB (N, H, W, 3) to unit vectors (N, D)."""
        normalised = (with_mirrors(images.float()) - self.mean) / self.std
        maps = feature_maps(self.backbone, normalised, dtype)
        return join_mirrors(pool(maps, self.pooling) * self.neck[0] + self.neck[1])

    @torch.no_grad()
    def encode(self, images: Tensor) -> Tensor:
        """`forward` in the fastest precision that gives finite values."""
        return without_overflow(partial(self, images), images.device)

    def embed(self, pictures: Iterable[Picture]) -> np.ndarray:
        """(N, D) float32. A picture that cannot be read raises a BadFileError that names it."""

        def read(numbered: tuple[int, Picture]) -> np.ndarray:
            number, picture = numbered
            try:
                return pixels_of(picture, self.size)
            except BadFileError as error:
                name = picture if isinstance(picture, str | Path) else f"image {number}"
                raise BadFileError(f"{name} {error}") from None

        device, rest = self.mean.device, enumerate(pictures)
        parts, length = [torch.empty(0, self.length)], batch_length(self.size, device)
        with ThreadPoolExecutor(torch.get_num_threads()) as threads:
            while batch := list(threads.map(read, islice(rest, length))):
                parts.append(self.encode(torch.from_numpy(np.stack(batch)).to(device)).cpu())
        return torch.cat(parts).numpy()
