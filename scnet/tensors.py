"""Named tensors with a header, in one checksummed safetensors file. No pickle is involved."""

import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from scnet.files import Format, atomic

Tensors = dict[str, Tensor]


def snapshot(tensors: Iterable[tuple[str, Tensor]]) -> Tensors:
    """Contiguous copies on the host, which later steps leave alone."""
    plain = torch.contiguous_format
    copies = {
        name: tensor.detach().to("cpu", non_blocking=True, copy=True, memory_format=plain)
        for name, tensor in tensors
    }
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()  # one wait for all the copies, which go to pinned memory
    return copies


def section(tensors: Tensors, prefix: str) -> Tensors:
    return {name.removeprefix(prefix): t for name, t in tensors.items() if name.startswith(prefix)}


def checksum(tensors: Tensors) -> int:
    crc = 0
    for name in sorted(tensors):
        crc = zlib.crc32(tensors[name].flatten().view(torch.uint8).numpy().data, crc)
    return crc


def write_tensors(path: Path, kind: Format, tensors: Tensors, header: dict[str, Any]) -> None:
    with atomic(path) as draft:
        draft.touch()
        mode = draft.stat().st_mode
        try:
            save_file(tensors, draft, {"scnet": kind.dumps(header | {"crc32": checksum(tensors)})})
        except SafetensorError as error:
            raise OSError(f"{path} could not be written: {error}") from None
        draft.chmod(mode)  # safetensors ignores the umask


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
