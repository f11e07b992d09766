"""Writing named tensors with a header, as one checksummed safetensors file."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import save_file
from torch import Tensor

from scnet.runtime.formats import Format
from scnet.runtime.tensors import Tensors, checksum
from scnet.storage.files import atomic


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


def write_tensors(path: Path, kind: Format, tensors: Tensors, header: dict[str, Any]) -> None:
    with atomic(path) as draft:
        draft.touch()
        mode = draft.stat().st_mode
        try:
            save_file(tensors, draft, {"scnet": kind.dumps(header | {"crc32": checksum(tensors)})})
        except SafetensorError as error:
            raise OSError(f"{path} could not be written: {error}") from None
        draft.chmod(mode)  # safetensors ignores the umask
