"""The precision and the batch size that suit a device."""

import torch


def fastest_dtype(device: torch.device) -> torch.dtype:
    if device.type != "cuda":
        return torch.float32
    native_bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.bfloat16 if native_bf16 else torch.float16


def batch_length(size: tuple[int, int], device: torch.device) -> int:
    """Enough images to fill a GPU, or few enough for a CPU's caches."""
    pixels = 10_000_000 if device.type == "cuda" else 300_000
    return max(1, min(pixels // (size[0] * size[1]), 256 if device.type == "cuda" else 64))
