"""timm's usual blocks, rebuilt from packed layers so that they pass over their data less often."""

from typing import Any

import torch
from timm.layers import GELU, Attention, LayerScale, Mlp
from timm.models import ResNet
from timm.models.resnet import BasicBlock, Bottleneck
from timm.models.vision_transformer import Block
from torch import Tensor, nn

from .attention import use_cpu_attention
from .conv import CpuConv
from .packed import PackedConv, PackedLinear


def is_plain_conv(layer: Any) -> bool:
    is_conv = type(layer) in (nn.Conv2d, CpuConv)
    return is_conv and layer.padding_mode == "zeros" and not isinstance(layer.padding, str)


def is_plain_block(block: nn.Module) -> bool:
    """Whether a residual block is convolutions and ReLUs alone, with its BatchNorms folded."""

    def is_plain(name: str, layer: nn.Module) -> bool:
        if name.startswith("conv"):
            return is_plain_conv(layer)
        expected = nn.ReLU if name.startswith("act") else nn.Identity
        return name in ("downsample", "drop_path") or type(layer) is expected

    is_residual = type(block) in (BasicBlock, Bottleneck)
    return is_residual and all(is_plain(*child) for child in block.named_children())


class FusedBlock(nn.Module):
    """A plain residual block. It may overwrite its input."""

    def __init__(self, block: Any, dtype: torch.dtype) -> None:
        super().__init__()
        convs = [PackedConv(c, dtype, "relu") for c in block.children() if is_plain_conv(c)]
        self.first, self.last = nn.Sequential(*convs[:-1]), convs[-1]
        self.downsample = pack_resnet(block.downsample or nn.Identity(), dtype)

    def forward(self, input: Tensor) -> Tensor:
        shortcut = self.downsample(input).to(self.last.dtype, memory_format=torch.channels_last)
        return self.last(self.first(input), shortcut)


def pack_resnet(module: nn.Module, dtype: torch.dtype) -> nn.Module:
    if is_plain_conv(module):
        return PackedConv(module, dtype)
    if is_plain_block(module):
        return FusedBlock(module, dtype)
    for name, child in module.named_children():
        setattr(module, name, pack_resnet(child, dtype))
    return module


def fold_layer_scales(block: Any) -> None:
    """Into the linear layers before them."""
    for name, linear in ("ls1", block.attn.proj), ("ls2", block.mlp.fc2):
        if type(scale := getattr(block, name)) is LayerScale:
            linear.weight = nn.Parameter(linear.weight * scale.gamma[:, None], False)
            if linear.bias is not None:
                linear.bias = nn.Parameter(linear.bias * scale.gamma, False)
            setattr(block, name, nn.Identity())


def pack_transformer(backbone: nn.Module, dtype: torch.dtype) -> None:
    """Takes timm's usual MLPs and attention. Other modules may read their layers' weights."""
    blocks: list[Any] = list(backbone.modules())
    for block in blocks:
        if type(block) is Block and (type(block.attn), type(block.mlp)) == (Attention, Mlp):
            fold_layer_scales(block)
        if type(block) is Mlp and type(block.fc1) is nn.Linear:
            gelu = type(block.act) is GELU or getattr(block.act, "approximate", None) == "none"
            block.fc1 = PackedLinear(block.fc1, dtype, "gelu" if gelu else None)
            block.fc2 = PackedLinear(block.fc2, dtype)
            block.act = nn.Identity() if gelu else block.act
        if type(block) is Attention:
            block.qkv, block.proj = PackedLinear(block.qkv, dtype), PackedLinear(block.proj, dtype)


def pack_weights(backbone: nn.Module, dtype: torch.dtype) -> None:
    """For a backbone that will only be run on this CPU. It cannot be copied afterwards."""
    use_cpu_attention(backbone, dtype)
    if torch.backends.mkldnn.is_available():
        (pack_resnet if isinstance(backbone, ResNet) else pack_transformer)(backbone, dtype)
