"""From orders to uint8 batches on the device, through either decoder."""

from collections.abc import Generator, Iterable
from contextlib import closing
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from itertools import tee
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from scnet.config.schema import Decoder
from scnet.data.plan import Order
from scnet.errors import UserError


class Source(Protocol):
    """A store, or whatever else has files by row."""

    def encoded(self, column: str, rows: Iterable[int]) -> list[np.ndarray]: ...


class Batch(NamedTuple):
    images: Tensor
    """(N, H, W, 3) uint8"""
    masks: Tensor | None
    """(N, H, W) uint8"""
    erase: Tensor
    """(N, 4)"""
    identity: Tensor
    """(N,)"""
    outfit: Tensor | None
    paint: Tensor | None


def has_dali() -> bool:
    return bool(find_spec("nvidia") and find_spec("nvidia.dali"))


def pick_decoder(choice: Decoder = "auto") -> Decoder:
    if choice == "dali" and not has_dali():
        raise UserError("DALI is not installed. Install it, or take the decoder `torchvision`.")
    if choice == "auto":
        return "dali" if has_dali() else "torchvision"
    return choice


def upload(array: np.ndarray | Tensor, device: torch.device) -> Tensor:
    """A copy from pinned memory does not make the host wait for the GPU."""
    tensor = torch.as_tensor(array)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


@dataclass(frozen=True)
class Loader:
    store: Source
    size: tuple[int, int]
    masks: bool
    device: torch.device
    decoder: Decoder = "auto"
    workers: int = 4
    like_pillow: bool = False
    """Resize as a served model does. DALI's filter differs at the edges, enough to move a score."""

    def batches(self, orders: Iterable[Order]) -> Generator[Batch, None, None]:
        """Decodes a few batches ahead of the caller. No order may be longer than the first."""
        backend = import_module(f"scnet.data.{pick_decoder(self.decoder)}_decoder")
        ahead, orders = tee(orders)
        with closing(backend.decode(self, ahead)) as decoded:
            for order, (images, masks) in zip(orders, decoded, strict=False):
                erase, identity = (upload(x, self.device) for x in (order.erase, order.identity))
                extras = (
                    None if x is None else upload(x, self.device)
                    for x in (order.outfit, order.paint)
                )
                yield Batch(images, masks, erase, identity, *extras)
