"""Inference through oneDNN, with weights that are put into its own layout once.

torch does that anew at each call, which for a few images takes longer than the arithmetic. These
operators are the ones that its compiler emits for a frozen model.
"""

from typing import Any

import torch
from timm.layers import GELU, Attention, Mlp
from timm.models import ResNet
from torch import Tensor, nn

from .conv import CpuConv, interleaved

ONEDNN = torch.ops.mkldnn
NOTHING: tuple[str, list[float], str] = ("none", [], "")
"""No activation after the layer."""


class PackedLinear(nn.Module):
    def __init__(self, linear: nn.Linear, dtype: torch.dtype, gelu: bool = False) -> None:
        super().__init__()
        self.weight = ONEDNN._reorder_linear_weight(linear.weight.to(dtype), 256)
        self.bias = None if linear.bias is None else linear.bias.to(dtype)
        self.after = ("gelu", [], "none") if gelu else NOTHING

    def forward(self, input: Tensor) -> Tensor:
        return ONEDNN._linear_pointwise(
            input.to(self.weight.dtype), self.weight, self.bias, *self.after
        )


class PackedConv(nn.Module):
    def __init__(self, conv: Any, dtype: torch.dtype) -> None:
        super().__init__()
        self.conv, self.dtype = conv, dtype
        self.bias = None if conv.bias is None else conv.bias.to(dtype)
        self.weight: Tensor | None = None

    def convolve(
        self, input: Tensor, padding: tuple[int, ...], dilation: tuple[int, ...]
    ) -> Tensor:
        geometry = padding, self.conv.stride, dilation, self.conv.groups
        if self.weight is None:  # the best layout depends on the input
            plain = self.conv.weight.to(self.dtype)
            self.weight = ONEDNN._reorder_convolution_weight(plain, *geometry, input.shape)
        input = input.to(self.dtype, memory_format=torch.channels_last)
        return ONEDNN._convolution_pointwise(input, self.weight, self.bias, *geometry, *NOTHING)

    def forward(self, input: Tensor) -> Tensor:
        way = self.conv.faster_way(input) if isinstance(self.conv, CpuConv) else None
        if way is interleaved:
            return interleaved(input.permute(0, 2, 3, 1), self.convolve).permute(0, 3, 1, 2)
        return (
            self.conv(input) if way else self.convolve(input, self.conv.padding, self.conv.dilation)
        )


def is_plain_conv(layer: Any) -> bool:
    is_conv = type(layer) in (nn.Conv2d, CpuConv)
    return is_conv and layer.padding_mode == "zeros" and not isinstance(layer.padding, str)


def pack_weights(backbone: nn.Module, dtype: torch.dtype) -> None:
    """For a backbone that will only be run on this CPU. It cannot be copied afterwards.

    It takes ResNets' convolutions and timm's usual MLPs and attention. Other modules may read
    their layers' weights themselves.
    """
    if not torch.backends.mkldnn.is_available():
        return
    for module in list(backbone.modules()):
        for name, layer in module.named_children() if isinstance(backbone, ResNet) else ():
            if is_plain_conv(layer):
                setattr(module, name, PackedConv(layer, dtype))
        block: Any = module
        if type(block) is Mlp and type(block.fc1) is nn.Linear:
            gelu = type(block.act) is GELU or getattr(block.act, "approximate", None) == "none"
            block.fc1, block.fc2 = (
                PackedLinear(block.fc1, dtype, gelu),
                PackedLinear(block.fc2, dtype),
            )
            block.act = nn.Identity() if gelu else block.act
        if type(block) is Attention:
            block.qkv, block.proj = PackedLinear(block.qkv, dtype), PackedLinear(block.proj, dtype)
