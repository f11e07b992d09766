"""What suits a device: its precision, its batch size and its allocator's settings."""

import ctypes
import platform

import torch

AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
"""oneDNN, behind torch's convolutions, uses it on any CPU. MKL, behind `@`, does not on AMD's."""

GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def inference_dtype(device: torch.device) -> torch.dtype:
    """A CPU keeps to fp32, so that embeddings are the same on every one."""
    if device.type != "cuda":
        return torch.float32
    native_bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.bfloat16 if native_bf16 else torch.float16


def batch_length(size: tuple[int, int], device: torch.device) -> int:
    """Enough images to fill a GPU, or few enough for a CPU's caches."""
    pixels = 10_000_000 if device.type == "cuda" else 300_000
    return max(1, min(pixels // (size[0] * size[1]), 256 if device.type == "cuda" else 64))


def keep_freed_memory(all_of_it: bool = False) -> None:
    """Has glibc reuse large blocks. By default each batch maps its tensors anew, page by page.

    The end of the heap still goes back to the system once 2 GB are free there, unless `all_of_it`.
    """
    if GLIBC:
        trim_threshold, mmap_max = -1, -4
        GLIBC.mallopt(mmap_max, 0)
        GLIBC.mallopt(trim_threshold, -1 if all_of_it else 2**31 - 1)
