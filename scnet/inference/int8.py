"""ONNX export in int8, and what that does to a model's scores."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np
import onnx
import onnxruntime
import torch
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static
from torch import Tensor

from scnet.data.loading.batch import BatchSpec
from scnet.data.loading.loader import Loader
from scnet.data.stores import Stores
from scnet.evaluation.evaluate import evaluator_for, fair_test_sets
from scnet.evaluation.ranking import Scores
from scnet.inference.export import drafting, graph_input, save_onnx
from scnet.model.saved import Model
from scnet.runtime.backbone import patch_size
from scnet.runtime.encoder import Encoder

SAMPLE_BATCHES = 16, 4
"""The images that set the activations' ranges: so many batches of so many."""
PRODUCTS = "MatMul", "Gemm"


class Samples(CalibrationDataReader):
    """A store's training images, or its gallery's if it has none, as the graph takes them."""

    def __init__(self, loader: Loader, stores: Stores, target: str | None) -> None:
        store = stores.named[""]
        rows = (store.split("train") or store.split("gallery"))["row"].to_numpy()
        chosen = np.random.default_rng(0).choice(rows, SAMPLE_BATCHES)
        batches = loader.batches(BatchSpec.plain(part, loader.size) for part in chosen)
        self.inputs: Iterator[Any] = (graph_input(batch.images, target) for batch in batches)

    def get_next(self) -> Any:
        return next(self.inputs, None)


class OnnxEncoder(Encoder):
    """An encoder's export, run by ONNX Runtime, so that it can be scored."""

    def __init__(self, encoder: Encoder, path: Path, target: str | None) -> None:
        super().__init__(None, encoder.inputs, encoder.head, encoder.size)
        self.session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        self.target = target

    def tuned_for(self, device: torch.device | str, dtype: torch.dtype | None = None) -> Self:
        return self

    def encode(self, images: Tensor, masks: Tensor | None = None) -> Tensor:
        return torch.from_numpy(self.session.run(None, graph_input(images, self.target))[0])


def weighted_products(graph: onnx.GraphProto) -> list[str]:
    """A transformer's linear layers. Its other activations have outliers that int8 cannot hold."""
    weights = {tensor.name for tensor in graph.initializer}
    return [n.name for n in graph.node if n.op_type in PRODUCTS and n.input[1] in weights]


def convolution_chains(graph: onnx.GraphProto) -> list[str]:
    """A CNN's convolutions and what lies between them, so that its maps stay in int8."""
    names, maps = [], set[str]()
    for node in graph.node:
        is_between = node.op_type in ("Add", "MaxPool", "Relu") and maps.issuperset(node.input)
        if node.op_type == "Conv" or is_between:
            names.append(node.name)
            maps.update(node.output)
    return names


def quantise(source: Path, out: Path, samples: Samples, is_transformer: bool) -> None:
    graph = onnx.load(source, load_external_data=False).graph
    nodes = weighted_products(graph) + ([] if is_transformer else convolution_chains(graph))
    logging.disable(logging.WARNING)  # ONNX Runtime gives advice through the root logger
    try:
        quantize_static(
            source,
            out,
            samples,
            per_channel=True,
            reduce_range=True,  # or products overflow on CPUs without VNNI
            activation_type=QuantType.QUInt8,
            nodes_to_quantize=nodes,
            extra_options={"OpTypesToExcludeOutputQuantization": PRODUCTS},
        )
    finally:
        logging.disable(logging.NOTSET)


def write_int8(
    model: Model, stores: Stores, path: Path, overwrite: bool, target: str | None
) -> dict[str, Scores]:
    """Returns the scores on the store's test set, under `fp32` and `int8`."""
    tests, encoder = fair_test_sets([model], stores), model.encoder
    evaluator = evaluator_for(stores, torch.device("cpu"))
    samples = Samples(
        replace(evaluator.loader, size=encoder.size, like_pillow=True), stores, target
    )
    with drafting(path, overwrite) as draft, TemporaryDirectory(dir=draft.parent) as scratch:
        save_onnx(model, plain := Path(scratch, "fp32.onnx"), target)
        quantise(plain, draft, samples, bool(patch_size(encoder.backbone)))
        quantised = OnnxEncoder(encoder, draft, target)
        return {"fp32": evaluator(encoder, tests), "int8": evaluator(quantised, tests)}
