"""A stage of timm's bottlenecks that takes `Expansion` when it is compiled for training."""

from itertools import zip_longest
from typing import Any

import torch
from timm.models.resnet import Bottleneck
from torch import Tensor, nn

from scnet.model.fused.expansion import Expansion
from scnet.runtime.cpu import CpuConv

PLAIN = {
    kind.forward
    for kind in (nn.Sequential, Bottleneck, nn.Conv2d, CpuConv, nn.BatchNorm2d, nn.ReLU, nn.Identity, nn.AvgPool2d)
}
TILE = 64
"""The kernel takes whole tiles of channels."""
FOLD_SHORTCUT = False


def as_rows(maps: Tensor) -> Tensor:
    return maps.permute(0, 2, 3, 1).flatten(0, 2).contiguous()


def expand(
    conv: Any, norm: Any, maps: Tensor, shortcut: Tensor | None, following: Tensor | None
) -> list[Tensor]:
    rows = as_rows(maps)
    shortcut = None if shortcut is None else as_rows(shortcut)
    with torch.autocast(maps.device.type, enabled=False):
        mean, variance, *outputs = Expansion.apply(
            rows, shortcut, conv.weight.flatten(1), norm.weight, norm.bias, norm.eps, following
        )
    norm.running_mean.lerp_(mean, norm.momentum)
    norm.running_var.lerp_(variance * len(rows) / (len(rows) - 1), norm.momentum)
    norm.num_batches_tracked.add_(1)
    return [each.view(len(maps), *maps.shape[2:], -1).permute(0, 3, 1, 2) for each in outputs]


class FusedStage(nn.Sequential):
    def forward(self, input: Tensor) -> Tensor:
        blocks: list[Any] = list(self)
        if not (torch.compiler.is_compiling() and all(block.bn3.training for block in blocks)):
            return super().forward(input)
        narrow = blocks[0].conv1(input)
        for block, following in zip_longest(blocks, blocks[1:]):
            narrow = block.aa(block.act2(block.bn2(block.conv2(block.act1(block.bn1(narrow))))))
            if FOLD_SHORTCUT and block.downsample is not None and input.shape[1] == 64:
                (shortcut,) = expand(*block.downsample, input, None, None)
            else:
                shortcut = input if block.downsample is None else block.downsample(input)
            weight = None if following is None else following.conv1.weight.flatten(1)
            input, *rest = expand(block.conv3, block.bn3, narrow, shortcut, weight)
            narrow = rest[0] if rest else None
        return input


def is_plain(layer: nn.Module) -> bool:
    """Whether it is one of torchvision's kind of ResNet, and has no hook that must be called."""
    hooks = (found for name, found in vars(layer).items() if name.endswith("_hooks"))
    if isinstance(layer, nn.Conv2d) and layer.out_channels % TILE:
        return False
    if isinstance(layer, nn.BatchNorm2d) and not (layer.momentum and layer.track_running_stats):
        return False
    return type(layer).forward in PLAIN and not any(hooks)


def fuse_bottlenecks(backbone: nn.Module) -> None:
    """Switches the stages that allow it. Their weights and names stay, and so do eager results."""
    for stage in backbone.children():
        blocks = list(stage) if type(stage) is nn.Sequential else []
        if {*map(type, blocks)} == {Bottleneck} and all(map(is_plain, stage.modules())):
            stage.__class__ = FusedStage
