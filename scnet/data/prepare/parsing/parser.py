"""What a human parser is to the rest, and the way from its logits to a mask."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import interpolate

LONGEST_SIDE = 1024
"""Logits are enlarged no further than this. Beyond it the labels are, which takes less memory."""


@dataclass(frozen=True)
class Parser:
    preprocess: Callable[[Image.Image], Tensor]
    """An RGB image to (3, H, W), of one size for all."""
    logits: Callable[[Tensor], Tensor]
    """(N, 3, H, W) on the host to (N, L, h, w)."""
    table: bytes
    """The stored label for each of its L own."""
    pads_to_square: bool = False

    def masks(self, inputs: list[Tensor], sizes: list[tuple[int, int]]) -> list[Image.Image]:
        """A mask in the `scnet` scheme for each image, at its width and height."""
        with torch.inference_mode():
            return list(map(self._mask, self.logits(torch.stack(inputs)), sizes))

    def _mask(self, logits: Tensor, size: tuple[int, int]) -> Image.Image:
        shrink = min(1, LONGEST_SIDE / max(size))
        width, height = (max(1, round(side * shrink)) for side in size)
        frame = (max(width, height),) * 2 if self.pads_to_square else (height, width)
        logits = logits[None].float().contiguous(memory_format=torch.channels_last)
        enlarged = interpolate(logits, frame, mode="bilinear")[0]
        top, left = (frame[0] - height) // 2, (frame[1] - width) // 2
        labels = enlarged[:, top : top + height, left : left + width].max(0).indices
        stored = np.frombuffer(self.table, np.uint8)[labels.cpu().numpy()]
        return Image.fromarray(stored).resize(size, Image.Resampling.NEAREST)
