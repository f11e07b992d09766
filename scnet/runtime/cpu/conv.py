"""Faster ways through a convolution on a CPU. Results equal torch's to 2e-6 of their spread.

Without AVX-512, a CPU is at its best in large matrix products. A 3x3 kernel then goes by Winograd's
method: a 4x4 tile of outputs takes 36 multiplications for each pair of channels, not 144. With
AVX-512, torch's own convolution is the faster one, as long as a row of the map is not too short.
"""

from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, linear, pad

from .features import AVX512

POINTS = (0, 1, -1, 2, -0.5)
"""Where the polynomials are evaluated, beside infinity. These keep rounding errors small."""

LEAST_CELLS = 512
"""With fewer cells in a batch, transforming the kernel costs more than it saves."""

NARROW = 4
"""A row of up to this many cells leaves most of AVX-512's registers idle."""


def toom_cook(tile: int) -> tuple[np.ndarray, ...]:
    """The transforms of input, kernel and output along one axis, for `tile` outputs at a time."""

    def evaluation(terms: int) -> np.ndarray:
        return np.vstack([np.vander(POINTS[: tile + 1], terms, increasing=True), np.eye(terms)[-1]])

    return np.linalg.inv(evaluation(tile + 2)).T, evaluation(3), evaluation(tile).T


@cache
def transforms(tall: int, wide: int) -> list[np.ndarray]:
    pairs = zip(toom_cook(tall), toom_cook(wide), strict=True)
    return [np.kron(down, across).astype(np.float32) for down, across in pairs]


@lru_cache(64)
def tile_cells(shape: tuple[int, ...], tall: int, wide: int) -> np.ndarray:
    """Which cells of a padded (N, H, W) batch each tile reads, ordered by place in the tile."""
    cells = torch.arange(int(np.prod(shape))).view(shape)
    tiles = cells.unfold(1, tall + 2, tall).unfold(2, wide + 2, wide)
    return tiles.permute(3, 4, 0, 1, 2).flatten().numpy()


class MixChannels(torch.autograd.Function):
    """(P, T, C) and (P, K, C) give (P, T, K). Unlike `@`, it copies no gradient."""

    @staticmethod
    def forward(ctx: Any, tiles: Tensor, kernels: Tensor) -> Tensor:
        ctx.save_for_backward(tiles, kernels)
        return tiles @ kernels.mT

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        tiles, kernels = ctx.saved_tensors
        return gradient @ kernels, gradient.mT @ tiles


def winograd(maps: Tensor, kernel: Tensor) -> Tensor:
    """A 3x3 convolution with padding 1: (N, H, W, C) and (K, C, 3, 3) give (N, H, W, K)."""
    count, height, width, channels = maps.shape
    tall, wide = (min((4, 3, 2), key=lambda t: -(-n // t) * (t + 2)) for n in (height, width))
    down, across = -(-height // tall), -(-width // wide)
    of_input, of_kernel, of_output = map(torch.from_numpy, transforms(tall, wide))
    points = len(of_input)

    padded = pad(maps, (0, 0, 1, across * wide - width + 1, 1, down * tall - height + 1))
    cells = torch.from_numpy(tile_cells(padded.shape[:3], tall, wide))
    tiles = of_input @ padded.reshape(-1, channels).index_select(0, cells).view(points, -1)
    kernels = of_kernel @ kernel.permute(2, 3, 0, 1).reshape(9, -1)
    products = MixChannels.apply(
        tiles.view(points, -1, channels), kernels.view(points, -1, channels)
    )
    outputs = (of_output @ products.view(points, -1)).view(tall, wide, count, down, across, -1)
    whole = outputs.permute(2, 3, 0, 4, 1, 5).reshape(count, down * tall, across * wide, -1)
    return whole if whole.shape[1:3] == (height, width) else whole[:, :height, :width].contiguous()


def interleaved(maps: Tensor, kernel: Tensor | Callable[..., Tensor]) -> Tensor:
    """As `winograd`, on one wide map that has the images' first columns, then their second...

    The kernel may be a function that convolves, given the padding and the dilation.
    """
    count, height, width, channels = maps.shape
    wide = maps.permute(1, 2, 0, 3).reshape(1, height, -1, channels).permute(0, 3, 1, 2)
    convolve = kernel if callable(kernel) else partial(conv2d, weight=kernel)
    output = convolve(wide, padding=(1, count), dilation=(1, count))
    return output[0].unflatten(2, (width, count)).permute(3, 1, 2, 0).contiguous()


def pointwise(maps: Tensor, kernel: Tensor) -> Tensor:
    return linear(maps, kernel.flatten(1))


class CpuConv(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        if not (way := self.faster_way(input)):
            return super().forward(input)
        maps = way(input.permute(0, 2, 3, 1), self.weight)
        return (maps if self.bias is None else maps + self.bias.to(maps.dtype)).permute(0, 3, 1, 2)

    def faster_way(self, input: Tensor) -> Callable[[Tensor, Tensor], Tensor] | None:
        if torch.compiler.is_compiling() or not input.is_cpu:
            return None
        spatial = self.kernel_size == (3, 3)
        if AVX512:
            return interleaved if spatial and input.shape[3] <= NARROW else None
        fp32 = input.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
        if fp32 and input.numel() >= LEAST_CELLS * self.in_channels:
            return winograd if spatial else pointwise
        return None


def use_cpu_convs(model: nn.Module) -> None:
    """Switches the convolutions that can gain by it. Their weights and names stay."""
    least_channels = {((3, 3), (1, 1)): 64, ((1, 1), (0, 0)): 256}
    for conv in model.modules():
        if type(conv) is nn.Conv2d and {*conv.stride, *conv.dilation, conv.groups} == {1}:
            least = least_channels.get((conv.kernel_size, conv.padding))  # type: ignore[arg-type]
            if least and min(conv.in_channels, conv.out_channels) >= least:
                conv.__class__ = CpuConv
