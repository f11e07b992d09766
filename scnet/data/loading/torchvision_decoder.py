"""Decoding as torchvision's data sets do, for where DALI is absent: by Pillow, on the CPU.

torchvision's own decoders are deprecated, and on a GPU `decode_jpeg` can write into memory that
other kernels still read (pytorch/vision#9606).
"""

import io
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from scnet.data.ahead import map_ahead
from scnet.data.loading.batch import BatchSpec
from scnet.data.loading.loader import Loader, upload
from scnet.data.loading.resample import BILINEAR, NEAREST, resample

type Decoded = tuple[Tensor, Tensor | None]


def decode(loader: Loader, specs: Iterator[BatchSpec]) -> Iterator[Decoded]:
    work, device = partial(decode_batch, loader), loader.device
    with ThreadPoolExecutor(loader.workers) as pool:
        for images, masks in map_ahead(pool, work, specs, loader.workers):
            yield upload(images, device), None if masks is None else upload(masks, device)


def decode_batch(loader: Loader, spec: BatchSpec) -> Decoded:
    def column(name: str, mode: str, interpolation: str) -> Tensor:
        files = loader.store.encoded(name, spec.rows.tolist())
        return resample([decode_file(f, mode) for f in files], spec, loader.size, interpolation)

    masks = column("mask", "L", NEAREST).squeeze(-1) if loader.masks else None
    return column("image", "RGB", BILINEAR), masks


def decode_file(file: np.ndarray, mode: str) -> Tensor:
    """(C, h, w) uint8."""
    image = Image.open(io.BytesIO(file.data), formats=("JPEG", "PNG"))
    pixels = np.array(image if image.mode == mode else image.convert(mode))
    return torch.from_numpy(np.atleast_3d(pixels)).permute(2, 0, 1)
