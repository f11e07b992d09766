"""The one reader of model files. It builds an encoder from data, and imports nothing they name."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from .backbone import create_backbone
from .encoder import Encoder, Normalise
from .errors import UserError
from .formats import Format
from .graph_head import GraphHead
from .pooling import PooledHead, plain_neck
from .tensors import Tensors, read_tensors, section

FORMAT = Format("scnet-model", 3)


class NoRandomWeights(TorchFunctionMode):
    """Skips drawing weights that are about to be replaced, which takes longer than reading them."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func.__name__ in ("normal_", "uniform_", "kaiming_uniform_", "erfinv_"):
            return args[0] if args else kwargs["tensor"]
        return func(*args, **kwargs or {})


def read_model(path: Path) -> tuple[Encoder, Tensors, dict[str, Any]]:
    """The encoder, on the CPU and in evaluation mode, the file's other tensors, and its header."""
    try:
        tensors, header = read_tensors(path, FORMAT)
        name = header["model"]["backbone"] if "model" in header else header["backbone"]
        if ":" in name:  # timm would fetch a config from the hub or a folder
            raise ValueError(f"{name} is not one of timm's models")
        with NoRandomWeights():
            backbone = create_backbone(name, size := tuple(header["size"]))
        if "model" in header:
            upgrade(header, tensors, backbone.num_features)
        kind, weights = header["head"], section(tensors, "head.")
        head = (
            GraphHead(**kind, constants=weights)
            if "steps" in kind
            else PooledHead(**kind, neck=weights["neck"])
        )
        encoder = Encoder(backbone, Normalise(backbone), head, size)
        encoder.load_state_dict({key: tensors.pop(key) for key in encoder.state_dict()})
    except (ValueError, KeyError, TypeError, RuntimeError) as error:
        raise UserError(f"{path} is damaged, or is not a model of scnet's: {error}.") from None
    return encoder.eval(), tensors, header


def upgrade(header: dict[str, Any], tensors: Tensors, channels: int) -> None:
    """Versions 1 and 2 held the config's `model` section in place of a head."""
    config = header.pop("model")
    streams, pooling = config["test_streams"], config["pooling"]
    header |= {"backbone": config["backbone"], "streams": streams}
    header["head"] = {"pooling": pooling, "stripes": 0}

    def classifier_neck(stream: str) -> Tensor:
        own = section(tensors, f"classifiers.{stream}.")
        scale = own["scale"] * (own["running_var"] + 1e-5).rsqrt()
        return torch.stack([scale, own["shift"] - scale * own["running_mean"]])

    if "fixed_neck" in tensors:
        tensors["head.neck"] = tensors.pop("fixed_neck")
    elif config["embedding"] == "normalised":
        tensors["head.neck"] = torch.cat([classifier_neck(stream) for stream in streams], 1)
    else:
        tensors["head.neck"] = plain_neck(channels * len(streams) * (1 + (pooling == "max+avg")))
