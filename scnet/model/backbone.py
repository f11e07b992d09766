"""Building a backbone that the user has named, and finding out whether it will do."""

from contextlib import ExitStack
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import timm
import torch
from torch import nn
from torch.nn.modules.module import register_module_module_registration_hook

from scnet.config import ModelConfig
from scnet.errors import UserError, first_line
from scnet.runtime.backbone import create_backbone, feature_maps, patch_size


def from_file(name: str, size: tuple[int, int], file: str) -> Any:
    """timm adapts the weights to the size, but passes over any that the file lacks."""
    reports: dict[nn.Module, Any] = {}

    def watch(parent: nn.Module, *_: object) -> None:
        if parent not in reports:
            reports[parent] = None
            hooks.callback(parent.register_load_state_dict_post_hook(reports.__setitem__).remove)

    with ExitStack() as hooks:
        hooks.callback(register_module_module_registration_hook(watch).remove)
        backbone = create_backbone(name, size, pretrained=True, file=file)
    missing, extra = reports[backbone]
    missing = [key for key in missing if not key.endswith("num_batches_tracked")]
    # A classifier is left over from any file. Further layers mean a deeper model.
    layers = {key.partition(".")[0] for key in backbone.state_dict()}
    extra = [key for key in extra if missing or key.partition(".")[0] in layers]
    if missing or extra:
        faults = [f"lacks {len(missing)} weights, such as {missing[0]}"] if missing else []
        faults += [f"has {len(extra)} others, such as {extra[0]}"] if extra else []
        raise UserError(
            f"{file} does not fit {name}: it {', and '.join(faults)}. Check model.backbone, and "
            "take any prefix off the keys. For a model of scnet's, give `--model.init`."
        )
    return backbone


def build_backbone(config: ModelConfig, size: tuple[int, int], pretrained: bool) -> Any:
    name, file = config.backbone, config.weights
    if ":" in name or not timm.is_model(name):
        near = ", ".join(get_close_matches(name, timm.list_models())) or "resnet50.tv_in1k"
        raise UserError(f"model.backbone {name} is not one of timm's models. Try {near}.")
    if pretrained and file and not (Path(file).is_file() and file.endswith(".safetensors")):
        raise UserError(f"model.weights must be a .safetensors file, and {file} is none.")
    try:
        if pretrained and file:
            return from_file(name, size, file)
        return create_backbone(name, size, pretrained)
    except UserError:
        raise
    except Exception as error:  # the hub's client raises types of its own
        cause = first_line(error)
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
