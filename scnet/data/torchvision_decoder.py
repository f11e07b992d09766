"""Decoding with torchvision, for where DALI is absent. JPEGs go through nvJPEG on a GPU."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import Tensor
from torch.nn.functional import interpolate
from torchvision.io import ImageReadMode, decode_image, decode_jpeg

from scnet.data.ahead import map_ahead
from scnet.data.loader import Loader, upload
from scnet.data.plan import Order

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

    images = resample(decode_images(files("image"), loader.device), order, loader.size, "bilinear")
    if not loader.masks:
        return images, None
    masks = resample([decode_image(f) for f in files("mask")], order, loader.size, "nearest-exact")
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


def resample(pictures: list[Tensor], order: Order, size: tuple[int, int], mode: str) -> Tensor:
    """Pictures (C, h, w) of any sizes to (N, H, W, C), by the order's windows and flips."""
    cuts = []
    for picture, window, flip in zip(pictures, order.window.tolist(), order.flip, strict=True):
        height, width, top, left = window
        source = picture.float() if picture.is_cuda else picture  # only CPUs resize uint8
        scaled = interpolate(source[None], (height, width), mode=mode, antialias=mode == "bilinear")
        cut = scaled[0, :, top : top + size[0], left : left + size[1]].permute(1, 2, 0)
        cuts.append(cut.flip(1) if flip else cut)
    batch = torch.stack(cuts).contiguous()
    return batch.round_().byte() if batch.is_floating_point() else batch
