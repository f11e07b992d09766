"""The encoder: pixels in, embeddings out. Validation, scoring, serving and export all run it."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from functools import partial
from itertools import batched
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from .backbone import folded, run_backbone
from .cpu import pack_weights
from .graph_head import GraphHead
from .hardware import batch_length, inference_dtype, without_overflow
from .images import BadFileError
from .pictures import Picture, pixels_of
from .pooling import Features, PooledHead


class Normalise(nn.Module):
    """From pixels (..., 3) between 0 and 255 to what a backbone was pretrained on."""

    mean: Tensor
    std: Tensor

    def __init__(self, backbone: Any) -> None:
        super().__init__()
        for name in "mean", "std":
            self.register_buffer(name, torch.tensor(backbone.pretrained_cfg[name]) * 255)

    def forward(self, images: Tensor) -> Tensor:
        return (images - self.mean) / self.std


class Encoder(nn.Module):
    """An embedding is the head's parts, each brought to unit length, side by side."""

    streams: tuple[str, ...] = ("raw",)
    needs_masks = False
    dtype = torch.float32
    mirror = True
    """Whether each image's mirror image is added in. Without it, embedding is half the work."""

    def __init__(
        self, backbone: Any, inputs: Normalise, head: PooledHead | GraphHead, size: tuple[int, int]
    ) -> None:
        super().__init__()
        self.backbone, self.inputs, self.head = backbone, inputs, head
        self.size, self.length = size, head.length

    @property
    def device(self) -> torch.device:
        return self.inputs.mean.device

    def for_inference(self) -> Self:
        """A copy in evaluation mode, with BatchNorm folded."""
        copy = deepcopy(self, {id(self.backbone): folded(self.backbone)})
        return copy.eval().requires_grad_(False)

    def tuned_for(self, device: torch.device | str, dtype: torch.dtype | None = None) -> Self:
        """`for_inference`, on a device and as fast as it can be there."""
        tuned = self.for_inference().to(device)
        tuned.dtype = dtype or inference_dtype(tuned.device)
        if tuned.device.type == "cpu":
            pack_weights(tuned.backbone, tuned.dtype)
        return tuned

    def features(self, images: Tensor, dtype: torch.dtype) -> Features:
        return run_backbone(self.backbone, self.inputs(images), dtype)

    def parts(self, images: Tensor, masks: Tensor | None, dtype: torch.dtype) -> list[Tensor]:
        return self.head(self.features(images, dtype))

    def forward(
        self, images: Tensor, masks: Tensor | None = None, dtype: torch.dtype = torch.float32
    ) -> Tensor:
        """RGB (N, H, W, 3), from 0 to 255, to unit vectors (N, D)."""
        images = images.float()
        if self.mirror:
            images = torch.cat([images, images.flip(2)])
            masks = None if masks is None else torch.cat([masks, masks.flip(2)])
        parts = [
            normalize(part.reshape(1 + self.mirror, -1, part.shape[1]).sum(0), dim=1)
            for part in self.parts(images, masks, dtype)
        ]
        return torch.cat(parts, 1) / len(parts) ** 0.5

    @torch.no_grad()
    def encode(self, images: Tensor, masks: Tensor | None = None) -> Tensor:
        """`forward` in the encoder's precision, or in fp32 where that overflows."""
        return without_overflow(partial(self, images, masks), self.dtype)

    def embed(self, pictures: Iterable[Picture]) -> np.ndarray:
        """(N, D) float32. A picture that cannot be read raises a BadFileError that names it."""

        def read(numbered: tuple[int, Picture]) -> Tensor:
            number, picture = numbered
            try:
                return pixels_of(picture, self.size)
            except BadFileError as error:
                name = picture if isinstance(picture, str | Path) else f"image {number}"
                raise BadFileError(f"{name} {error}") from None

        vectors = [torch.empty(0, self.length)]
        with ThreadPoolExecutor(torch.get_num_threads()) as threads:
            for group in batched(enumerate(pictures), batch_length(self.size, self.device)):
                images = threads.map(read, group) if len(group) > 1 else map(read, group)
                batch = torch.stack([image.to(self.device) for image in images])
                vectors.append(self.encode(batch).cpu())
        return torch.cat(vectors).numpy()
