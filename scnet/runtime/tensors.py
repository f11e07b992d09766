"""Reading named tensors and their header from a checksummed safetensors file."""

import zlib
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from .formats import Format

type Tensors = dict[str, Tensor]


def section(tensors: Tensors, prefix: str) -> Tensors:
    return {name.removeprefix(prefix): t for name, t in tensors.items() if name.startswith(prefix)}


def checksum(tensors: Tensors) -> int:
    crc = 0
    for name in sorted(tensors):
        crc = zlib.crc32(tensors[name].flatten().view(torch.uint8).numpy().data, crc)
    return crc


def read_tensors(path: Path, kind: Format) -> tuple[Tensors, dict[str, Any]]:
    """What `write_tensors` was given. Raises ValueError for a damaged or foreign file."""
    try:
        with safe_open(path, "pt") as file:
            header = kind.loads((file.metadata() or {}).get("scnet", "{}"), path)
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise ValueError(str(error)) from None
    if header.pop("crc32", None) != checksum(tensors):
        raise ValueError("its contents do not match its checksum")
    return tensors, header
