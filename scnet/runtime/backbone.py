"""timm's models as re-identification uses them: no pooling, no classifier, last stride 1."""

from copy import deepcopy
from itertools import pairwise
from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from .cpu import use_cpu_convs
from .pooling import Features

FOLDING_TOLERANCE = 5e-3
"""Of the map's norm. A GPU's fp32 convolutions round their inputs to 1e-3."""


def create_backbone(
    name: str,
    size: tuple[int, int],
    pretrained: bool = False,
    weights: dict[str, Tensor] | None = None,
    **options: Any,
) -> Any:
    """`weights` are the published ones, which otherwise come from the hub."""
    options["num_classes"] = 0
    if weights is not None:
        options["pretrained_cfg_overlay"] = {"state_dict": weights, "custom_load": False}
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


def run_backbone(
    backbone: Any, images: Tensor, dtype: torch.dtype, cells: Tensor | None = None
) -> Features:
    """Of normalised images (N, H, W, 3), computed in `dtype`. `cells` are the patches kept."""
    if dtype == torch.float32:
        output = backbone.forward_features(images.permute(0, 3, 1, 2))
    else:
        with torch.autocast(images.device.type, dtype):
            output = backbone.forward_features(images.permute(0, 3, 1, 2)).float()
    if output.dim() == 4:
        is_last = getattr(backbone, "output_fmt", None) == "NHWC"
        maps = output if is_last else output.permute(0, 2, 3, 1)
        return Features(maps, None, (maps.shape[1], maps.shape[2]))
    grid, patches = backbone.patch_embed.grid_size, output[:, backbone.num_prefix_tokens :]
    token = None if getattr(backbone, "cls_token", None) is None else output[:, 0]
    return Features(patches.unflatten(1, grid if cells is None else (-1, 1)), token, grid, cells)


def folded(backbone: nn.Module) -> nn.Module:
    """A copy for inference, with a ResNet's BatchNorms each folded into a convolution.

    Folding takes modules to run in the order in which they are declared. If the folded copy gives
    another map than the backbone does, the copy is left unfolded. Weights that folding leaves as
    they are share their memory with the backbone's.
    """
    frozen = {id(weight): nn.Parameter(weight.data, False) for weight in backbone.parameters()}
    plain = deepcopy(backbone, frozen).eval()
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
    expected, found = (run_backbone(each, probe, torch.float32).maps for each in (plain, fused))
    same = (found - expected).norm() <= FOLDING_TOLERANCE * expected.norm()
    return (fused if same else plain).to(memory_format=torch.channels_last)
