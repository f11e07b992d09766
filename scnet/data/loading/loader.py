"""From batch specs to uint8 batches on the device, through either decoder."""

from collections.abc import Generator, Iterable
from contextlib import closing
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from itertools import tee
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from scnet.config.schema import Decoder
from scnet.data.loading.batch import Batch, BatchSpec
from scnet.errors import UserError


class Source(Protocol):
    """A store, or whatever else has files by row."""

    def encoded(self, column: str, rows: Iterable[int]) -> list[np.ndarray]: ...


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

    def batches(self, specs: Iterable[BatchSpec]) -> Generator[Batch, None, None]:
        """Decodes a few batches ahead of the caller. No spec may be longer than the first."""
        backend = import_module(f"scnet.data.loading.{pick_decoder(self.decoder)}_decoder")
        ahead, specs = tee(specs)
        with closing(backend.decode(self, ahead)) as decoded:
            for spec, (images, masks) in zip(specs, decoded, strict=False):
                identity, outfit, camera, step = upload(spec.labels.T.copy(), self.device)
                draws = {name: upload(drawn, self.device) for name, drawn in spec.draws.items()}
                yield Batch(images, masks, identity, outfit, camera, step, draws)
