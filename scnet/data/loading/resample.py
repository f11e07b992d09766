"""Resizing, cutting and flipping in torch. On a CPU it gives Pillow's pixels, to rounding."""

import torch
from torch import Tensor

from scnet.data.loading.batch import BatchSpec
from scnet.runtime.pictures import resized

BILINEAR, NEAREST = "bilinear", "nearest-exact"


def resample(pictures: list[Tensor], spec: BatchSpec, size: tuple[int, int], mode: str) -> Tensor:
    """Pictures (C, h, w) of any sizes to (N, H, W, C), by the spec's windows and flips."""
    cuts = []
    for picture, window, flip in zip(pictures, spec.window.tolist(), spec.flip, strict=True):
        height, width, top, left = window
        scaled = resized(picture, (height, width), mode)
        cut = scaled[:, top : top + size[0], left : left + size[1]].permute(1, 2, 0)
        cuts.append(cut.flip(1) if flip else cut)
    return torch.stack(cuts).contiguous()
