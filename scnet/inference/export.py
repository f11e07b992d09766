"""ONNX export."""

import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from torch import Tensor, nn

from scnet.console import say
from scnet.errors import UserError
from scnet.model.saved import Model
from scnet.runtime.encoder import Encoder
from scnet.storage.files import check_free, flush

IMAGENET_MEAN = (123.675, 116.28, 103.53)
TARGETS = {
    "boxmot": (IMAGENET_MEAN, (58.395, 57.12, 57.375)),
    "deepstream": (IMAGENET_MEAN, (57.63,) * 3),
}
"""What each tracker takes off RGB pixels and divides them by. DeepStream has one scale for all."""


class ForTracker(nn.Module):
    """Takes float NCHW, normalised as the tracker does it, whatever the backbone expects."""

    def __init__(self, encoder: Encoder, target: str) -> None:
        super().__init__()
        self.encoder = encoder
        self.mean, self.std = (nn.Buffer(torch.tensor(values)) for values in TARGETS[target])

    def forward(self, images: Tensor) -> Tensor:
        return self.encoder(images.permute(0, 2, 3, 1) * self.std + self.mean)


def deepstream_config(encoder: Encoder, path: Path) -> str:
    """For the tracker's YAML file."""
    offsets, (std, *_) = TARGETS["deepstream"]
    lines = {
        "reidFeatureSize": encoder.length,
        "inferDims": [3, *encoder.size],
        "inputOrder": 0,
        "colorFormat": 0,
        "offsets": list(offsets),
        "netScaleFactor": round(1 / std, 10),
        "keepAspc": 0,
        "onnxFile": json.dumps(str(path.absolute())),
    }
    return "\n".join(["ReID:", *(f"  {key}: {value}" for key, value in lines.items())])


def graph_input(images: Tensor, target: str | None) -> dict[str, np.ndarray]:
    """What the graph takes for uint8 RGB (N, H, W, 3)."""
    if not target:
        return {"images": images.numpy()}
    mean, std = map(torch.tensor, TARGETS[target])
    return {"images": ((images - mean) / std).permute(0, 3, 1, 2).numpy()}


def save_onnx(model: Model, path: Path, target: str | None) -> None:
    """`images`, uint8 RGB (N, H, W, 3) or as `target` feeds them, to `embeddings` (N, D).

    Weights of over 1.5 GiB go to a file beside the graph, which names it.
    """
    if target and target not in TARGETS:
        raise UserError(f"There is no export for {target}. There are: {', '.join(TARGETS)}.")
    for name in "torch.onnx", "onnxscript":
        logging.getLogger(name).setLevel(logging.ERROR)
    encoder = model.encoder.for_inference()
    # A batch of 1 would be fixed at 1.
    example = torch.zeros(2, 3, *model.size) if target else torch.zeros(2, *model.size, 3).byte()
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            ForTracker(encoder, target).eval() if target else encoder,
            (example,),
            input_names=["images"],
            output_names=["embeddings"],
            dynamic_shapes={"images": {0: "batch"}},
            verbose=False,
        )
    assert program
    program.model.metadata_props["scnet.model"] = model.digest()
    for node in program.model.graph:
        node.metadata_props.clear()  # stack traces, with this machine's paths
    program.save(path, external_data=False)


@contextmanager
def drafting(path: Path, overwrite: bool) -> Iterator[Path]:
    """Where to write the graph. It moves to `path` at the end, after any file beside it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(".partial", ".", path.parent) as scratch:
        yield Path(scratch, path.name)
        drafts = sorted(Path(scratch).iterdir(), key=lambda draft: draft.name == path.name)
        for draft in drafts:
            check_free(path.with_name(draft.name), overwrite)
        for draft in drafts:
            flush(draft)
            draft.replace(path.with_name(draft.name))
    if len(drafts) > 1:
        say(f"the weights are in {drafts[0].name}, which must stay beside {path.name}")
