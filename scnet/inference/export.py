"""ONNX export."""

import json
import logging
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from torch import Tensor, nn

from scnet.console import say
from scnet.errors import UserError, require_extra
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


def write_onnx(
    encoder: Encoder, model: str, path: Path, overwrite: bool, target: str | None
) -> None:
    """`images`, uint8 RGB (N, H, W, 3) or as `target` feeds them, to `embeddings` (N, D)."""
    require_extra("onnx", "onnxscript")
    if target and target not in TARGETS:
        raise UserError(f"There is no export for {target}. There are: {', '.join(TARGETS)}.")
    for name in "torch.onnx", "onnxscript":
        logging.getLogger(name).setLevel(logging.ERROR)
    # A batch of 1 would be fixed at 1.
    example = (
        torch.zeros(2, 3, *encoder.size) if target else torch.zeros(2, *encoder.size, 3).byte()
    )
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
    program.model.metadata_props["scnet.model"] = model
    for node in program.model.graph:
        node.metadata_props.clear()  # stack traces, with this machine's paths
    # Weights of over 1.5 GiB go to a file beside the graph, which names it.
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(".partial", ".", path.parent) as scratch:
        program.save(Path(scratch, path.name), external_data=False)
        drafts = sorted(Path(scratch).iterdir(), key=lambda draft: draft.name == path.name)
        for draft in drafts:
            check_free(path.with_name(draft.name), overwrite)
        for draft in drafts:
            flush(draft)
            draft.replace(path.with_name(draft.name))
    if len(drafts) > 1:
        say(f"the weights are in {drafts[0].name}, which must stay beside {path.name}")
