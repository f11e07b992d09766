"""Building a backbone that the user has named, and finding out whether it will do."""

from difflib import get_close_matches
from pathlib import Path
from typing import Any

import timm
import torch

from scnet.config import ModelConfig
from scnet.errors import UserError
from scnet.runtime.backbone import create_backbone, feature_maps, patch_size


def build_backbone(config: ModelConfig, size: tuple[int, int], pretrained: bool) -> Any:
    name, file = config.backbone, config.weights
    if ":" in name or not timm.is_model(name):
        near = ", ".join(get_close_matches(name, timm.list_models())) or "resnet50.tv_in1k"
        raise UserError(f"model.backbone {name} is not one of timm's models. Try {near}.")
    if pretrained and file and not (Path(file).is_file() and file.endswith(".safetensors")):
        raise UserError(f"model.weights must be a .safetensors file, and {file} is none.")
    try:
        return create_backbone(name, size, pretrained, file)
    except Exception as error:  # the hub's client raises types of its own
        cause = str(error).partition("\n")[0] or type(error).__name__
        if not pretrained:
            raise UserError(f"{name} cannot be built for {size[0]}x{size[1]}: {cause}") from None
        raise UserError(
            f"The weights of {name} could not be had for {size[0]}x{size[1]}: {cause}\n"
            "Check the name and the network, name a file with model.weights, or set "
            "model.pretrained to false."
        ) from None


def ready_for_training(backbone: Any, config: ModelConfig, size: tuple[int, int]) -> None:
    """Refuses one that gives no map of the whole image, and freezes weights that play no part."""
    name, patch = config.backbone, patch_size(backbone)
    if patch and any(side % step for side, step in zip(size, patch, strict=True)):
        height, width = (
            max(1, round(s / step)) * step for s, step in zip(size, patch, strict=True)
        )
        raise UserError(
            f"{name} cuts images into patches of {patch[0]}x{patch[1]}, and {size[0]}x{size[1]} "
            f"does not divide into them. Give `--data.height {height} --data.width {width}`."
        )
    try:
        maps = feature_maps(backbone.eval(), torch.zeros(1, *size, 3), torch.float32)
        if maps.shape[3] != backbone.num_features or maps.shape[1] < 2:
            raise ValueError(f"its output has the shape {tuple(maps.shape[1:])}")
    except Exception as error:  # timm's models check their input in many ways
        raise UserError(
            f"{name} gives no spatial map of a {size[0]}x{size[1]} image ({error}). "
            "Take a CNN or a ViT, or a larger size."
        ) from None
    weights = [weight for weight in backbone.parameters() if weight.requires_grad]
    for weight, gradient in zip(
        weights, torch.autograd.grad(maps.sum(), weights, allow_unused=True), strict=True
    ):
        weight.requires_grad_(gradient is not None)
    if config.checkpointing:
        try:
            backbone.set_grad_checkpointing()
        except (AssertionError, AttributeError):
            raise UserError(
                f"{name} has no gradient checkpointing. Unset model.checkpointing."
            ) from None
