"""Decoding with DALI: nvJPEG on a GPU, the same graph on a CPU."""

from collections.abc import Iterator
from itertools import chain, tee
from typing import Any

import torch
from torch import Tensor

from dali_pipelines import decode_regions, decode_whole, regions
from scnet.data.loading.batch import BatchSpec
from scnet.data.loading.loader import Loader, upload
from scnet.data.loading.resample import BILINEAR, NEAREST, resample


def decode(loader: Loader, specs: Iterator[BatchSpec]) -> Iterator[tuple[Tensor, Tensor | None]]:
    gpu, size = loader.device.type == "cuda", loader.size
    columns = ("image", "mask") if loader.masks else ("image",)
    if (first := next(specs, None)) is None:
        return
    ahead, specs = tee(chain([first], specs))

    def files(spec: BatchSpec) -> list[Any]:
        return [loader.store.encoded(column, spec.rows.tolist()) for column in columns]

    options = {
        "batch_size": len(first.rows),
        "num_threads": loader.workers,
        "device_id": loader.device.index if gpu else None,
    }
    if loader.like_pillow:
        pipeline = decode_whole(map(files, ahead), loader.masks, gpu, **options)
    else:
        source = ([*regions(spec.window, spec.flip, size), *files(spec)] for spec in ahead)
        pipeline = decode_regions(source, size, loader.masks, gpu, **options)

    for spec in specs:
        # Given torch's stream, DALI orders its work before the step's with no host wait.
        outputs = pipeline.run(torch.cuda.current_stream(loader.device) if gpu else None)
        if loader.like_pillow:
            whole, *labels = (
                [torch.from_dlpack(x).permute(2, 0, 1) for x in out] for out in outputs
            )
            images = resample(whole, spec, size, BILINEAR)
            masks = [upload(resample(each, spec, size, NEAREST), loader.device) for each in labels]
        else:
            images, *masks = (torch.from_dlpack(output.as_tensor()) for output in outputs)
        yield images, masks[0].squeeze(-1) if masks else None
