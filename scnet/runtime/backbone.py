"""timm's models as re-identification uses them: no pooling, no classifier, last stride 1."""

from copy import deepcopy
from itertools import pairwise
from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from .cpu_conv import use_cpu_convs

FOLDING_TOLERANCE = 5e-3
"""Of the map's norm. A GPU's fp32 convolutions round their inputs to 1e-3."""


def create_backbone(
    name: str, size: tuple[int, int], pretrained: bool = False, file: str | None = None
) -> Any:
    """`file` holds the published weights, which otherwise come from the hub."""
    options: dict[str, Any] = {"num_classes": 0}
    if file and pretrained:
        options["pretrained_cfg_overlay"] = {"file": file, "custom_load": False}
    if getattr(timm.get_pretrained_cfg(name), "fixed_input_size", False):
        options["img_size"] = size  # timm resamples the position embedding to it
    if timm.models.is_model_in_modules(name, ["convnext"]):
        options["output_stride"] = 16
    backbone = timm.create_model(name, pretrained=pretrained, **options)
    for module in backbone.layer4[0].modules() if isinstance(backbone, timm.models.ResNet) else ():
        if isinstance(module, nn.Conv2d):
            module.stride = (1, 1)
        elif isinstance(module, nn.AvgPool2d):
            # A padded pool smooths, and keeps its window. An unpadded one only shrinks the map.
            module.kernel_size, module.stride = module.kernel_size if module.padding else 1, 1
        elif hasattr(module, "filt"):  # an anti-aliasing blur
            module.stride = 1
    use_cpu_convs(backbone)
    return backbone.to(memory_format=torch.channels_last)


def patch_size(backbone: Any) -> tuple[int, int] | None:
    return getattr(getattr(backbone, "patch_embed", None), "patch_size", None)


def feature_maps(backbone: Any, images: Tensor, dtype: torch.dtype) -> Tensor:
    """Normalised images (N, H, W, 3) to maps (N, h, w, C) in fp32, computed in `dtype`."""
    if dtype == torch.float32:
        maps = backbone.forward_features(images.permute(0, 3, 1, 2))
    else:
        with torch.autocast(images.device.type, dtype):
            maps = backbone.forward_features(images.permute(0, 3, 1, 2)).float()
    if maps.dim() == 3:  # tokens, after those for the class and the registers
        return maps[:, backbone.num_prefix_tokens :].unflatten(1, backbone.patch_embed.grid_size)
    return maps if getattr(backbone, "output_fmt", None) == "NHWC" else maps.permute(0, 2, 3, 1)


def pool(maps: Tensor, pooling: str) -> Tensor:
    """(N, h, w, C) to (N, C), or to (N, 2C) for `max+avg`."""
    mean = maps.mean((1, 2))
    return torch.cat([maps.amax((1, 2)), mean], 1) if pooling == "max+avg" else mean


def folded(backbone: nn.Module) -> nn.Module:
    """A copy for inference, with a ResNet's BatchNorms each folded into a convolution.

    Folding takes modules to run in the order in which they are declared. If the folded copy gives
    another map than the backbone does, the copy is left unfolded.
    """
    plain = deepcopy(backbone).eval().requires_grad_(False)
    if not isinstance(plain, timm.models.ResNet):
        return plain
    fused = deepcopy(plain, {id(weight): weight for weight in plain.parameters()})
    for parent in list(fused.modules()):
        for (first, conv), (second, norm) in pairwise(list(parent.named_children())):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(parent, first, fuse_conv_bn_eval(conv, norm))
                # timm's BatchNormAct2d holds the activation that follows it.
                setattr(parent, second, getattr(norm, "act", nn.Identity()))
    probe = torch.randn(1, 32, 32, 3, generator=torch.Generator().manual_seed(0))
    probe = probe.to(next(plain.parameters()).device)
    expected, found = (feature_maps(each, probe, torch.float32) for each in (plain, fused))
    same = (found - expected).norm() <= FOLDING_TOLERANCE * expected.norm()
    return (fused if same else plain).to(memory_format=torch.channels_last)
