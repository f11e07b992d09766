"""timm's ResNets as re-identification uses them: no pooling, no classifier, last stride 1."""

from difflib import get_close_matches
from typing import Any

import timm
from torch import nn

from scnet.errors import UserError
from scnet.model.cpu_conv import use_matmul_convs


def build_backbone(name: str, pretrained: bool) -> Any:
    """A timm model whose `forward_features` gives (N, C, H / 16, W / 16)."""
    family = timm.list_models(module="resnet")
    if name.partition(".")[0] not in family:
        near = ", ".join(get_close_matches(name, family)) or "resnet50.tv_in1k"
        raise UserError(f"model.backbone {name} is not one of timm's ResNets. Try {near}.")
    try:
        backbone = timm.create_model(name, pretrained=pretrained, num_classes=0)
    except Exception as error:  # the hub's client raises types of its own
        raise UserError(
            f"The weights of {name} could not be had: {error}\n"
            "Check the name and the network, or set model.pretrained to false."
        ) from None
    for module in backbone.layer4[0].modules():
        if isinstance(module, nn.Conv2d):
            module.stride = (1, 1)
        elif isinstance(module, nn.AvgPool2d):
            module.kernel_size = module.stride = 1
        elif hasattr(module, "filt"):  # an anti-aliasing blur
            module.stride = 1
    use_matmul_convs(backbone)
    return backbone
