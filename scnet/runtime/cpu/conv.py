"""Faster ways through a convolution on a CPU. Results equal torch's to 2e-6 of their spread.

Without AVX-512, a CPU is at its best in large matrix products, and a 3x3 kernel goes by Winograd's
method. With AVX-512, torch's own convolution trains faster, unless a row of the map is very short.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, linear

from .features import AVX512
from .winograd import winograd

LEAST_CELLS = 512
"""With fewer cells in a batch, transforming the kernel costs more than it saves."""

NARROW = 4
"""A row of up to this many cells leaves most of AVX-512's registers idle."""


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
