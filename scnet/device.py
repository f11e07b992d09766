"""Which device does the work, and in which precision."""

import gc
from pathlib import Path

import torch

from scnet.config.schema import Device, Precision
from scnet.console import warn
from scnet.errors import UserError
from scnet.runtime.hardware import AVX512, GLIBC, inference_dtype

DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}


def pick_device(choice: Device = "auto") -> torch.device:
    if choice == "cpu":
        return torch.device("cpu")
    if torch.cuda.is_available():
        return torch.device("cuda", torch.cuda.current_device())
    if choice == "cuda":
        raise UserError("A GPU was asked for, but torch finds none. Check the NVIDIA driver.")
    if Path("/dev/nvidia0").exists():
        warn("this machine has a GPU that torch cannot use, so the CPU does the work")
    return torch.device("cpu")


def training_dtype(device: torch.device, choice: Precision = "auto") -> torch.dtype:
    if choice != "auto":
        return DTYPES[choice]
    if device.type == "cpu" and AVX512 and torch.cpu.get_capabilities().get("avx512_bf16"):
        return torch.bfloat16
    return inference_dtype(device)


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"CPU ({torch.get_num_threads()} threads)"


def release_memory() -> None:
    """Gives back what the allocators have kept, in a process that goes on to other work."""
    gc.collect()
    torch.cuda.empty_cache()
    if GLIBC:
        GLIBC.malloc_trim(0)
