"""ONNX export."""

import logging
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from scnet.console import say
from scnet.errors import require_extra
from scnet.runtime.encoder import Encoder
from scnet.storage.files import check_free, flush


def write_onnx(encoder: Encoder, model: str, path: Path, overwrite: bool) -> None:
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
