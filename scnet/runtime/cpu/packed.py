"""Layers that run through oneDNN, with weights that are put into its own layout once.

torch does that anew at each call, which for a few images takes longer than the arithmetic. These
operators are the ones that its compiler emits for a frozen model.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from .conv import CpuConv, interleaved
from .winograd import kernel_points, points_in_tile, through_points

ONEDNN = torch.ops.mkldnn
ACTIVATIONS: dict[str | None, tuple[str, list[float], str]] = {
    None: ("none", [], ""),
    "relu": ("relu", [], ""),
    "gelu": ("gelu", [], "none"),
}
"""In oneDNN's words."""
POINTWISE = (0, 0), (1, 1), (1, 1)
"""The padding, stride and dilation of a 1x1 convolution."""

LEAST_CELLS, LEAST_CHANNELS = 256, 128
"""For Winograd's method. Below them, reading its larger weights and maps costs what it saves."""


class PackedLinear(nn.Module):
    def __init__(self, linear: Any, dtype: torch.dtype, activation: str | None = None) -> None:
        super().__init__()
        self.weight = ONEDNN._reorder_linear_weight(linear.weight.to(dtype), 256)
        self.bias = None if linear.bias is None else linear.bias.to(dtype)
        self.dtype, self.activation = dtype, ACTIVATIONS[activation]

    def forward(self, input: Tensor) -> Tensor:
        return ONEDNN._linear_pointwise.default(
            input.to(self.dtype), self.weight, self.bias, *self.activation
        )


class Kernel:
    """A convolution's weights, in each layout that oneDNN has asked for.

    The layout depends on the input's shape, and oneDNN converts a wrong one anew at each call.
    """

    def __init__(self) -> None:
        self.by_shape: dict[torch.Size, Tensor] = {}
        self.by_layout: dict[bytes, Tensor] = {}

    def packed_for(self, input: Tensor, plain: Callable[[], Tensor], *geometry: object) -> Tensor:
        if input.shape not in self.by_shape:
            packed = ONEDNN._reorder_convolution_weight(plain(), *geometry, input.shape)
            # The fields are 64 bits apart, with undefined padding after the short ones.
            layout = ONEDNN._get_mkldnn_serialized_md(packed).numpy().view("i4")[::2].tobytes()
            self.by_shape[input.shape] = self.by_layout.setdefault(layout, packed)
        return self.by_shape[input.shape]


class PackedConv(nn.Module):
    """A convolution, the sum with a shortcut if one is given, and an activation, in one pass."""

    def __init__(self, conv: Any, dtype: torch.dtype, activation: str | None = None) -> None:
        super().__init__()
        self.conv, self.dtype, self.activation = conv, dtype, activation
        self.bias = None if conv.bias is None else conv.bias.to(dtype)
        self.spatial = isinstance(conv, CpuConv) and conv.kernel_size == (3, 3)
        self.tiled = self.spatial and dtype == torch.float32 and conv.in_channels >= LEAST_CHANNELS
        self.direct, self.winograd = Kernel(), Kernel()

    def forward(self, input: Tensor, shortcut: Tensor | None = None) -> Tensor:
        """The result overwrites the shortcut."""
        maps = input.permute(0, 2, 3, 1)
        # For one image and its mirror, as in a search, packing would cost more than it saves.
        if self.tiled and len(maps) > 2 and maps.shape[:3].numel() >= LEAST_CELLS:
            maps = through_points(maps, partial(self.mix, maps.shape[1:3]))
            maps = maps if self.bias is None else maps.add_(self.bias)
        elif self.spatial and self.conv.faster_way(input) is interleaved:
            maps = interleaved(maps, self.convolve)
        else:
            conv = self.conv
            return self.convolve(input, conv.padding, conv.dilation, shortcut, self.activation)
        output = maps.permute(0, 3, 1, 2)
        output = output if shortcut is None else shortcut.add_(output)
        return output.relu_() if self.activation else output

    def convolve(
        self,
        input: Tensor,
        padding: tuple[int, ...],
        dilation: tuple[int, ...],
        shortcut: Tensor | None = None,
        activation: str | None = None,
    ) -> Tensor:
        geometry = padding, self.conv.stride, dilation, self.conv.groups
        weight = self.direct.packed_for(input, lambda: self.conv.weight.to(self.dtype), *geometry)
        input = input.to(self.dtype, memory_format=torch.channels_last)
        operands, after = (input, weight, self.bias, *geometry), ACTIVATIONS[activation]
        if shortcut is None:
            return ONEDNN._convolution_pointwise.default(*operands, *after)
        return ONEDNN._convolution_pointwise_.binary(shortcut, *operands, "add", None, *after)

    def mix(self, size: torch.Size, points: Tensor) -> Tensor:
        """Winograd's products, as one 1x1 convolution with a group for each of a tile's points."""

        def plain() -> Tensor:
            return kernel_points(self.conv.weight, *size).flatten(0, 1)[..., None, None]

        groups = points_in_tile(*size)
        tiles = points.view(1, 1, len(points) // groups, -1).permute(0, 3, 1, 2)
        weight = self.winograd.packed_for(tiles, plain, *POINTWISE, groups)
        operands = tiles, weight, None, *POINTWISE, groups
        mixed = ONEDNN._convolution_pointwise.default(*operands, *ACTIVATIONS[None])
        return mixed.permute(0, 2, 3, 1).reshape(len(points), -1)
