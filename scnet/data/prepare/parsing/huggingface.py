"""Semantic-segmentation models in Hugging Face's format. No pickle or remote code is run."""

from functools import partial

import torch
from PIL import Image
from torch import Tensor

from scnet.data.prepare.parsing.names import table_by_name
from scnet.data.prepare.parsing.parser import Parser
from scnet.errors import UserError, require_extra
from scnet.runtime.hardware import inference_dtype, without_overflow


def load(name: str, device: torch.device) -> Parser:
    require_extra("parse", "transformers")
    import transformers

    transformers.logging.disable_progress_bar()
    try:
        processor = transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
        model, report = transformers.AutoModelForSemanticSegmentation.from_pretrained(
            name,
            dtype=torch.float32,
            use_safetensors=True,
            use_kernels=False,
            trust_remote_code=False,
            output_loading_info=True,
        )
    except (OSError, ValueError) as error:
        raise UserError(
            f"The parser {name} could not be loaded: {str(error).splitlines()[0]}\n"
            "Name a segmentation model on the Hugging Face hub, its folder, or SCHP's .onnx file."
        ) from None
    if report["missing_keys"]:
        raise UserError(f"The parser {name} lacks weights, such as {min(report['missing_keys'])}.")
    names = model.config.id2label
    model.to(device, memory_format=torch.channels_last).eval()

    def preprocess(image: Image.Image) -> Tensor:
        return processor(image, return_tensors="pt")["pixel_values"][0]

    def forward(batch: Tensor, dtype: torch.dtype) -> Tensor:
        with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
            return model(pixel_values=batch.to(device, memory_format=torch.channels_last)).logits

    def logits(batch: Tensor) -> Tensor:
        return without_overflow(partial(forward, batch), inference_dtype(device))

    return Parser(preprocess, logits, table_by_name([names[i] for i in sorted(names)], name))
