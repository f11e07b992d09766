"""Building a backbone that the user has named, and finding out whether it will do."""

from difflib import get_close_matches
from typing import Any

import timm
import torch

from scnet.config import ModelConfig
from scnet.errors import UserError, first_line
from scnet.model.weights import backbone_from_file
from scnet.runtime.backbone import create_backbone, patch_size, run_backbone
from scnet.runtime.pooling import Features


def build_backbone(config: ModelConfig, size: tuple[int, int], pretrained: bool) -> Any:
    name = config.backbone
    if ":" in name or not timm.is_model(name):
        near = ", ".join(get_close_matches(name, timm.list_models())) or "resnet50.tv_in1k"
        raise UserError(f"The backbone {name} is not one of timm's models. Try {near}.")
    options: dict[str, Any] = {"drop_path_rate": config.drop_path} if config.drop_path else {}
    try:
        if pretrained and config.weights:
            backbone = backbone_from_file(name, size, config.weights, **options)
        else:
            backbone = create_backbone(name, size, pretrained, **options)
    except UserError:
        raise
    except Exception as error:  # the hub's client raises types of its own
        cause = first_line(error)
        if not pretrained:
            raise UserError(f"{name} cannot be built for {size[0]}x{size[1]}: {cause}") from None
        raise UserError(
            f"The weights of {name} could not be loaded for {size[0]}x{size[1]}: {cause}\n"
            "Check the name and the network, name a file with model.weights, or set "
            "model.pretrained to false."
        ) from None
    return backbone


def block_numbers(backbone: Any) -> dict[str, int]:
    """For each parameter, 0 in the stem, 1 in the first block, and so on."""
    if not hasattr(backbone, "group_matcher"):
        raise UserError(
            "This backbone has no blocks for model.frozen_blocks or optimizer.layer_decay."
        )
    return timm.models.group_parameters(backbone, backbone.group_matcher(False), reverse=True)


def probe(backbone: Any, config: ModelConfig, size: tuple[int, int]) -> Features:
    """The features of a blank image. Refuses a backbone or a size that does not suit the config."""
    name, patch = config.backbone, patch_size(backbone)
    if patch and any(side % step for side, step in zip(size, patch, strict=True)):
        height, width = nearest_size(size, patch)
        raise UserError(
            f"{name} cuts images into patches of {patch[0]}x{patch[1]}, and {size[0]}x{size[1]} "
            f"does not divide into them. Give `--data.height {height} --data.width {width}`."
        )
    try:
        features = run_backbone(backbone.eval(), torch.zeros(1, *size, 3), torch.float32)
        if features.maps.shape[3] != backbone.num_features or features.grid[0] < 2:
            raise ValueError(f"its output has the shape {tuple(features.maps.shape[1:])}")
    except Exception as error:  # timm's models check their input in many ways
        raise UserError(
            f"{name} gives no spatial map of a {size[0]}x{size[1]} image ({error}). "
            "Take a CNN or a ViT, or a larger size."
        ) from None
    if config.pooling == "token" and features.token is None:
        raise UserError(f"{name} has no class token. Give `--model.pooling avg`.")
    if config.stripes > features.grid[0]:
        raise UserError(f"model.stripes is more than the {features.grid[0]} rows of the map.")
    return features


def nearest_size(size: tuple[int, int], patch: tuple[int, int]) -> tuple[int, int]:
    height, width = (max(1, round(s / step)) * step for s, step in zip(size, patch, strict=True))
    return height, width


def ready_for_training(backbone: Any, config: ModelConfig, size: tuple[int, int]) -> None:
    """Freezes the first blocks and any weights that play no part, and turns checkpointing on."""
    weights = [weight for weight in backbone.parameters() if weight.requires_grad]
    total = probe(backbone, config, size).maps.sum()
    gradients = torch.autograd.grad(total, weights, allow_unused=True)
    for weight, gradient in zip(weights, gradients, strict=True):
        weight.requires_grad_(gradient is not None)
    for name, block in block_numbers(backbone).items() if config.frozen_blocks else ():
        if block <= config.frozen_blocks:
            backbone.get_parameter(name).requires_grad_(False)
    if config.checkpointing and not set_checkpointing(backbone, True):
        raise UserError(
            f"{config.backbone} has no gradient checkpointing. Unset model.checkpointing."
        )
    backbone.train()


def set_checkpointing(backbone: Any, on: bool) -> bool:
    """Returns whether the backbone has gradient checkpointing."""
    try:
        backbone.set_grad_checkpointing(on)
    except (AssertionError, AttributeError):
        return False
    return True
