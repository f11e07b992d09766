"""timm's models as re-identification uses them: no pooling, no classifier, last stride 1."""

from copy import deepcopy
from itertools import pairwise
from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from .cpu_conv import use_matmul_convs


def create_backbone(name: str, pretrained: bool = False) -> Any:
    backbone = timm.create_model(name, pretrained=pretrained, num_classes=0)
    for module in backbone.layer4[0].modules():
        if isinstance(module, nn.Conv2d):
            module.stride = (1, 1)
        elif isinstance(module, nn.AvgPool2d):
            module.kernel_size = module.stride = 1
        elif hasattr(module, "filt"):  # an anti-aliasing blur
            module.stride = 1
    use_matmul_convs(backbone)
    return backbone.to(memory_format=torch.channels_last)


def feature_maps(backbone: Any, images: Tensor, dtype: torch.dtype) -> Tensor:
    """Normalised images (N, H, W, 3) to maps (N, h, w, C) in fp32, computed in `dtype`."""
    images = images.permute(0, 3, 1, 2)
    if dtype == torch.float32:
        return backbone.forward_features(images).permute(0, 2, 3, 1)
    with torch.autocast(images.device.type, dtype):
        return backbone.forward_features(images).float().permute(0, 2, 3, 1)


def folded(backbone: nn.Module) -> nn.Module:
    """A copy for inference, with each BatchNorm folded into the convolution before it."""
    backbone = deepcopy(backbone).eval().requires_grad_(False)
    for parent in list(backbone.modules()):
        for (first, conv), (second, norm) in pairwise(list(parent.named_children())):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(parent, first, fuse_conv_bn_eval(conv, norm))
                setattr(parent, second, nn.Identity())
    return backbone.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
