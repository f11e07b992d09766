"""A backbone's published weights from a file: timm's own, or another program's checkpoint."""

from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.modules.module import register_module_module_registration_hook

from scnet.errors import UserError, first_line
from scnet.runtime.backbone import create_backbone
from scnet.runtime.tensors import Tensors, section

WRAPPERS = ("model_state_dict", "state_dict", "model")
"""Where Simple-CCReID, torchreid and fast-reid keep a checkpoint's weights."""
SEQUENTIAL = {"0": "conv1", "1": "bn1", "4": "layer1", "5": "layer2", "6": "layer3", "7": "layer4"}
"""Simple-CCReID puts a ResNet's children in an nn.Sequential, which numbers them."""
NUMBERS = [(np.dtype, "numpy.dtype"), *map(type, map(np.dtype, "fdil"))] + [
    (np.float64(0).__reduce__()[0], f"numpy.{core}.multiarray.scalar") for core in ("core", "_core")
]
"""Those programs save their best score beside the weights, as a numpy number."""


def read_weights(file: str) -> Tensors:
    if not Path(file).is_file():
        raise UserError(f"model.weights is {file}, and there is no such file.")
    try:
        if file.endswith(".safetensors"):
            return load_file(file)
        with torch.serialization.safe_globals(NUMBERS):  # type: ignore[arg-type]
            content = torch.load(file, "cpu", weights_only=True)
        content = next((content[key] for key in WRAPPERS if key in content), content)
        return {str(key): value for key, value in content.items() if isinstance(value, Tensor)}
    except Exception as error:  # a damaged file can fail anywhere in the unpickler
        cause = (
            "it holds Python objects" if "Unsupported global" in str(error) else first_line(error)
        )
        raise UserError(
            f"{file} is neither a .safetensors file nor a .pth file of plain weights: {cause}."
        ) from None


def without_prefix(weights: Tensors, wanted: set[str]) -> Tensors:
    """Those under the prefix that gives the most `wanted` keys, such as `module.backbone.`."""

    def renamed(key: str) -> str:
        first, dot, rest = key.partition(".")
        return SEQUENTIAL.get(first, first) + dot + rest

    cuts = ((key, at) for key in weights for at in range(len(key)) if not at or key[at - 1] == ".")
    votes = Counter(key[:at] for key, at in cuts if renamed(key[at:]) in wanted).most_common(2)
    if len(votes) == 2 and votes[0][1] == votes[1][1]:
        raise UserError(
            f"model.weights holds two backbones, under `{votes[0][0]}` and `{votes[1][0]}`. "
            "Save one of them by itself."
        )
    prefix = votes[0][0] if votes else ""
    return {renamed(key): value for key, value in section(weights, prefix).items()}


def backbone_from_file(name: str, size: tuple[int, int], file: str, **options: Any) -> Any:
    """timm adapts the weights to the size. It would pass over any that the file lacks."""
    with torch.device("meta"):
        wanted = set(create_backbone(name, size).state_dict())
    weights = without_prefix(read_weights(file), wanted)
    reports: dict[nn.Module, Any] = {}

    def watch(parent: nn.Module, *_: object) -> None:
        if parent not in reports:
            reports[parent] = None
            hooks.callback(parent.register_load_state_dict_post_hook(reports.__setitem__).remove)

    with ExitStack() as hooks:
        hooks.callback(register_module_module_registration_hook(watch).remove)
        backbone = create_backbone(name, size, True, weights, **options)
    missing, extra = reports[backbone]
    missing = [key for key in missing if not key.endswith("num_batches_tracked")]
    # A classifier is left over from any file. Further layers mean another architecture.
    layers = {key.partition(".")[0] for key in wanted}
    extra = [k for k in extra if missing or k.partition(".")[0] in layers or k.startswith("NL_")]
    if missing or extra:
        faults = [f"lacks {len(missing)} weights, such as {missing[0]}"] if missing else []
        faults += [f"has {len(extra)} others, such as {extra[0]}"] if extra else []
        raise UserError(
            f"{file} does not fit {name}: it {', and '.join(faults)}. Check model.backbone. "
            "For a model of scnet's, give `--model.init`."
        )
    return backbone
