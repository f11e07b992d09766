"""Decoding with torchvision, for where DALI is absent. JPEGs go through nvJPEG on a GPU."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import Tensor
from torchvision.io import ImageReadMode, decode_image, decode_jpeg

from scnet.data.ahead import map_ahead
from scnet.data.loader import Loader, upload
from scnet.data.plan import Order
from scnet.data.resample import BILINEAR, NEAREST, resample

JPEG_START = b"\xff\xd8"

Decoded = tuple[Tensor, Tensor | None]


def decode(loader: Loader, orders: Iterator[Order]) -> Iterator[Decoded]:
    gpu = loader.device.type == "cuda"
    side_stream = torch.cuda.Stream(loader.device) if gpu else None

    def work(order: Order) -> Decoded:
        if side_stream is None:
            return decode_order(loader, order)
        with torch.cuda.stream(side_stream):
            decoded = decode_order(loader, order)
        side_stream.synchronize()  # holds this worker, never the step
        return decoded

    with ThreadPoolExecutor(loader.workers) as pool:
        for decoded in map_ahead(pool, work, orders, loader.workers):
            for tensor in decoded:
                if gpu and tensor is not None:
                    tensor.record_stream(torch.cuda.current_stream(loader.device))
            yield decoded


def decode_order(loader: Loader, order: Order) -> Decoded:
    def files(column: str) -> list[Tensor]:
        return [torch.tensor(file) for file in loader.store.encoded(column, order.rows.tolist())]

    images = resample(decode_images(files("image"), loader.device), order, loader.size, BILINEAR)
    if not loader.masks:
        return images, None
    masks = resample([decode_image(f) for f in files("mask")], order, loader.size, NEAREST)
    return images, upload(masks.squeeze(-1), loader.device)


def decode_images(files: list[Tensor], device: torch.device) -> list[Tensor]:
    """(3, h, w) each. The JPEGs are decoded as one batch."""
    is_jpeg = [file[:2].numpy().tobytes() == JPEG_START for file in files]
    jpegs = [file for file, jpeg in zip(files, is_jpeg, strict=True) if jpeg]
    decoded = iter(decode_jpeg(jpegs, ImageReadMode.RGB, device) if jpegs else ())
    return [
        next(decoded) if jpeg else upload(decode_image(file, ImageReadMode.RGB), device)
        for file, jpeg in zip(files, is_jpeg, strict=True)
    ]
