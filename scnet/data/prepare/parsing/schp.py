"""SCHP, the paper's parser, as people export it to ONNX."""

import os

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from scnet.console import warn
from scnet.data.prepare.masks import SCHEMES
from scnet.data.prepare.parsing.parser import Parser
from scnet.errors import UserError, require_extra

BGR_MEAN, BGR_STD = torch.tensor([0.406, 0.456, 0.485]), torch.tensor([0.225, 0.224, 0.229])
SIDES = {"atr": 512, "lip": 473}


def load(path: str, device: torch.device) -> Parser:
    require_extra("parse", "onnxruntime")
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    providers = ["CPUExecutionProvider"]
    if device.type == "cuda" and "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        providers.insert(0, "CUDAExecutionProvider")
    elif device.type == "cuda":
        warn("the parser runs on the CPU; install onnxruntime-gpu for it to use the GPU")
    try:
        session = onnxruntime.InferenceSession(path, providers=providers)
    except Exception as error:  # onnxruntime's errors share no base class
        raise UserError(f"The parser {path} could not be loaded: {error}") from None

    source, outputs = session.get_inputs()[0], [output.name for output in session.get_outputs()]
    if source.name == "input.1" and len(outputs) > 1:
        output = outputs[1]
    elif source.name == "pixel_values" and "logits" in outputs:
        output = "logits"
    else:
        raise UserError(
            f"{path} takes `{source.name}` and gives {outputs}. SCHP's exports take `input.1` and "
            "give two outputs or more, or take `pixel_values` and give `logits`."
        )
    count, _, _, fixed_side = (size if isinstance(size, int) else None for size in source.shape)

    def logits(batch: Tensor) -> Tensor:
        step = count or len(batch)
        whole = np.resize(batch.numpy(), (-(-len(batch) // step), step, *batch.shape[1:]))
        parts = [session.run([output], {source.name: part})[0] for part in whole]
        return torch.from_numpy(np.concatenate(parts)[: len(batch)])

    # An ONNX file does not name its labels, but SCHP's schemes differ in number.
    labels = logits(torch.zeros(1, 3, *[fixed_side or SIDES["atr"]] * 2)).shape[1]
    scheme = next((name for name in SIDES if len(SCHEMES[name]) == labels), None)
    if scheme is None:
        raise UserError(f"{path} gives {labels} labels. Take SCHP's ATR (18) or LIP (20) model.")
    side = fixed_side or SIDES[scheme]

    def preprocess(image: Image.Image) -> Tensor:
        square = ImageOps.pad(image, (side, side), Image.Resampling.BILINEAR)
        bgr = torch.from_numpy(np.array(square)).flip(-1) / 255
        return ((bgr - BGR_MEAN) / BGR_STD).permute(2, 0, 1)

    return Parser(preprocess, logits, SCHEMES[scheme], pads_to_square=True)
