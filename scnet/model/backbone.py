"""Building a backbone that the user has named."""

from difflib import get_close_matches
from typing import Any

import timm

from scnet.errors import UserError
from scnet.runtime.backbone import create_backbone


def build_backbone(name: str, pretrained: bool) -> Any:
    family = timm.list_models(module="resnet")
    if name.partition(".")[0] not in family:
        near = ", ".join(get_close_matches(name, family)) or "resnet50.tv_in1k"
        raise UserError(f"model.backbone {name} is not one of timm's ResNets. Try {near}.")
    try:
        return create_backbone(name, pretrained)
    except Exception as error:  # the hub's client raises types of its own
        raise UserError(
            f"The weights of {name} could not be had: {error}\n"
            "Check the name and the network, or set model.pretrained to false."
        ) from None
