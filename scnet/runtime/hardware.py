"""What suits a device: its precision and its batch size."""

from collections.abc import Callable

import torch
from torch import Tensor

BYTES_PER_PIXEL = 512
"""An upper estimate of the GPU memory that embedding takes, for each pixel and its mirror."""


def inference_dtype(device: torch.device) -> torch.dtype:
    """A CPU keeps to fp32, so that embeddings are the same on every one."""
    if device.type != "cuda":
        return torch.float32
    native_bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.bfloat16 if native_bf16 else torch.float16


def without_overflow(compute: Callable[[torch.dtype], Tensor], first: torch.dtype) -> Tensor:
    """`compute` in the precision `first`, and again in fp32 if that overflows."""
    for dtype in dict.fromkeys([first, torch.float32]):
        if (result := compute(dtype)).isfinite().all():
            return result
    raise FloatingPointError("The model gives NaN or infinite values: its weights are unusable.")


def fit_in_memory(most: int, bytes_each: int, device: torch.device) -> int:
    """`most` items, halved until they take no more than half of a GPU's free memory.

    Halving keeps the number, and with it the rounding, the same while free memory drifts.
    """
    if device.type == "cuda":
        room = torch.cuda.mem_get_info(device)[0] // 2
        while most > 1 and most * bytes_each > room:
            most //= 2
    return most


def batch_length(size: tuple[int, int], device: torch.device) -> int:
    """Enough images to keep a GPU busy, or few enough for a CPU's caches."""
    pixels = size[0] * size[1]
    most = min(10_000_000 // pixels, 256) if device.type == "cuda" else min(230_000 // pixels, 64)
    return fit_in_memory(max(1, most), pixels * BYTES_PER_PIXEL, device)
