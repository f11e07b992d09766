"""Winograd's 3x3 convolution: a 4x4 tile of outputs takes 36 products a pair of channels, not 144.

Each tile of the input is transformed into P points, the channels are mixed at each point, and the
points are transformed into a tile of the output. Both transforms are sparse matrices over a map's
cells, and so also do the padding and the cutting into tiles.
"""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

POINTS = (0, 1, -1, 2, -0.5)
"""Where the polynomials are evaluated, beside infinity. These keep rounding errors small."""


class SparseRows(NamedTuple):
    """One image's sparse matrix, in compressed rows."""

    starts: np.ndarray
    columns: np.ndarray
    weights: np.ndarray
    width: int

    @classmethod
    def of(cls, rows: np.ndarray, columns: np.ndarray, weights: np.ndarray, *shape: int) -> Self:
        order = rows.argsort(stable=True)
        starts = rows[order].searchsorted(np.arange(shape[0]))
        return cls(starts, columns[order], weights[order], shape[1])

    def times(self, cells: Tensor) -> Tensor:
        """(N * width, C) gives (N * rows, C)."""
        image = torch.arange(len(cells) // self.width)[:, None]
        starts, columns, weights = map(torch.from_numpy, self[:3])
        return embedding_bag(
            (columns + image * self.width).flatten(),
            cells.contiguous(),
            (starts + image * len(columns)).flatten(),
            mode="sum",
            per_sample_weights=weights.repeat(len(image)),
        )


class Transform(torch.autograd.Function):
    """A sparse product, whose gradient is the product with the transposed matrix."""

    @staticmethod
    def forward(ctx: Any, cells: Tensor, matrix: SparseRows, transposed: SparseRows) -> Tensor:
        ctx.transposed = transposed
        return matrix.times(cells.detach())

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return ctx.transposed.times(gradient), None, None


@cache
def tile_for(height: int, width: int) -> tuple[int, int]:
    """The outputs' tile that covers a map in the fewest points."""
    tall, wide = (min((4, 3, 2), key=lambda t: -(-n // t) * (t + 2)) for n in (height, width))
    return tall, wide


def points_in_tile(height: int, width: int) -> int:
    tall, wide = tile_for(height, width)
    return (tall + 2) * (wide + 2)


def toom_cook(tile: int) -> tuple[np.ndarray, ...]:
    """The transforms of input, kernel and output along one axis, for `tile` outputs at a time."""

    def evaluation(terms: int) -> np.ndarray:
        return np.vstack([np.vander(POINTS[: tile + 1], terms, increasing=True), np.eye(terms)[-1]])

    return np.linalg.inv(evaluation(tile + 2)).T.round(12), evaluation(3), evaluation(tile)


@cache
def tile_transforms(tall: int, wide: int) -> list[np.ndarray]:
    """Those of a whole tile. Each has a row for each point."""
    pairs = zip(toom_cook(tall), toom_cook(wide), strict=True)
    return [np.kron(down, across).astype(np.float32) for down, across in pairs]


@lru_cache(64)
def map_transform(height: int, width: int, padding: int) -> tuple[SparseRows, SparseRows]:
    """From a map's cells to its tiles' points, and transposed. The input's has a padding of 1."""
    tall, wide = tile_for(height, width)
    of_input, _, of_output = tile_transforms(tall, wide)
    borders = [(padding, padding + -side % tile) for side, tile in ((height, tall), (width, wide))]
    grid = np.pad(np.arange(height * width).reshape(height, width), borders, constant_values=-1)
    windows = np.lib.stride_tricks.sliding_window_view(grid, np.add((tall, wide), 2 * padding))
    cells = windows[::tall, ::wide].reshape(-1, windows[0, 0].size)
    weights = (of_input if padding else of_output) * (cells[:, None] >= 0)
    tile, point, place = used = weights.nonzero()
    rows, columns, points = tile * len(of_input) + point, cells[tile, place], weights[..., 0].size
    return (
        SparseRows.of(rows, columns, weights[used], points, height * width),
        SparseRows.of(columns, rows, weights[used], height * width, points),
    )


def kernel_points(kernel: Tensor, height: int, width: int) -> Tensor:
    """(K, C, 3, 3) gives (P, K, C), for maps of that size."""
    of_kernel = torch.from_numpy(tile_transforms(*tile_for(height, width))[1])
    return (of_kernel @ kernel.permute(2, 3, 0, 1).reshape(9, -1)).unflatten(1, kernel.shape[:2])


def through_points(maps: Tensor, mix: Callable[[Tensor], Tensor]) -> Tensor:
    """(N, H, W, C) to (N, H, W, K). `mix` takes T tiles' points from (T * P, C) to (T * P, K)."""
    count, height, width, channels = maps.shape
    points = Transform.apply(maps.reshape(-1, channels), *map_transform(height, width, 1))
    cells = Transform.apply(mix(points), *map_transform(height, width, 0)[::-1])
    return cells.view(count, height, width, -1)


def at_each_point(points: Tensor, matrices: Tensor) -> Tensor:
    """(T * P, C) and (P, C, K) give (T * P, K), with no copy of either."""
    products = points.new_empty(len(points), matrices.shape[2])
    left, out = (each.unflatten(0, (-1, len(matrices))).unbind(1) for each in (points, products))
    for rows, matrix, result in zip(left, matrices, out, strict=True):
        torch.mm(rows, matrix, out=result)
    return products


class MixChannels(torch.autograd.Function):
    """Points (T * P, C) and a kernel's points (P, K, C) give (T * P, K)."""

    @staticmethod
    def forward(ctx: Any, points: Tensor, kernels: Tensor) -> Tensor:
        ctx.save_for_backward(points, kernels)
        return at_each_point(points, kernels.mT)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        points, kernels = ctx.saved_tensors
        left, right = (
            t.unflatten(0, (-1, len(kernels))).transpose(0, 1) for t in (gradient, points)
        )
        return at_each_point(gradient, kernels), left.mT @ right


def winograd(maps: Tensor, kernel: Tensor) -> Tensor:
    """A 3x3 convolution with padding 1: (N, H, W, C) and (K, C, 3, 3) give (N, H, W, K)."""
    kernels = kernel_points(kernel, *maps.shape[1:3])
    return through_points(maps, lambda points: MixChannels.apply(points, kernels))
