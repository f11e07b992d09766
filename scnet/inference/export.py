"""ONNX export."""

import logging
import warnings
from pathlib import Path

import torch

from scnet.errors import require_extra
from scnet.files import atomic
from scnet.runtime.encoder import Encoder


def write_onnx(encoder: Encoder, model: str, path: Path) -> None:
    """`images`, uint8 RGB (N, H, W, 3), to `embeddings` (N, D), for any N."""
    require_extra("onnx", "onnxscript")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    # A batch of 1 would be fixed at 1.
    example = torch.zeros(2, *encoder.size, 3, dtype=torch.uint8)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            encoder,
            (example,),
            input_names=["images"],
            output_names=["embeddings"],
            dynamic_shapes=({0: "batch"},),
            verbose=False,
        )
    assert program
    program.model.metadata_props["scnet.model"] = model
    for node in program.model.graph:
        node.metadata_props.clear()  # stack traces, with this machine's paths
    with atomic(path) as draft:
        program.save(draft, external_data=False)
