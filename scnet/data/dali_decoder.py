"""Decoding with DALI: nvJPEG on a GPU, the same graph on a CPU."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import torch
from torch import Tensor

from dali_pipelines import decode_regions, regions
from scnet.data.loader import Loader
from scnet.data.plan import Order


def decode(loader: Loader, orders: Iterator[Order]) -> Iterator[tuple[Tensor, Tensor | None]]:
    gpu = loader.device.type == "cuda"
    columns = ("image", "mask") if loader.masks else ("image",)
    first = next(orders)

    def inputs(order: Order) -> list[Any]:
        files = [loader.store.encoded(column, order.rows.tolist()) for column in columns]
        return [*regions(order.window, order.flip, loader.size), *files]

    pipeline = decode_regions(
        map(inputs, chain([first], orders)),
        loader.size,
        loader.masks,
        gpu,
        batch_size=len(first.rows),
        num_threads=loader.workers,
        device_id=loader.device.index if gpu else None,
    )
    while True:
        try:
            # Given torch's stream, DALI orders its work before the step's with no host wait.
            outputs = pipeline.run(torch.cuda.current_stream(loader.device) if gpu else None)
        except StopIteration:
            return
        images, *masks = (torch.from_dlpack(output.as_tensor()) for output in outputs)
        yield images, masks[0].squeeze(-1) if masks else None
