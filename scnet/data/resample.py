"""Resizing, cutting and flipping in torch. On a CPU it gives Pillow's pixels, to rounding."""

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from scnet.data.plan import Order

BILINEAR, NEAREST = "bilinear", "nearest-exact"


def resample(pictures: list[Tensor], order: Order, size: tuple[int, int], mode: str) -> Tensor:
    """Pictures (C, h, w) of any sizes to (N, H, W, C), by the order's windows and flips."""
    cuts = []
    for picture, window, flip in zip(pictures, order.window.tolist(), order.flip, strict=True):
        height, width, top, left = window
        source = picture.float() if picture.is_cuda else picture  # only CPUs resize uint8
        scaled = interpolate(source[None], (height, width), mode=mode, antialias=mode == BILINEAR)
        cut = scaled[0, :, top : top + size[0], left : left + size[1]].permute(1, 2, 0)
        cuts.append(cut.flip(1) if flip else cut)
    batch = torch.stack(cuts).contiguous()
    return batch.round_().byte() if batch.is_floating_point() else batch
