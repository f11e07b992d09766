"""Which device does the work, and in which precision."""

import gc
import re
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from scnet.config.schema import Device, Precision
from scnet.errors import UserError
from scnet.runtime.cpu import HAS_BF16, return_freed_memory
from scnet.runtime.cuda import gpu_problem
from scnet.runtime.hardware import inference_dtype

DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}
NO_MEMORY = re.compile("out of memory|can.t allocate|_ALLOC(ATION)?_FAILED", re.IGNORECASE)


def pick_device(choice: Device = "auto") -> torch.device:
    """A GPU that torch cannot use is an error, never a reason to take the CPU."""
    if choice == "cpu":
        return torch.device("cpu")
    if problem := gpu_problem():
        raise UserError(
            f"{problem}\nTo work on the CPU, give `--train.device cpu` to train, sweep and "
            "doctor, or `--device cpu` to other commands."
        )
    if torch.cuda.is_available():
        return torch.device("cuda", torch.cuda.current_device())
    if choice == "cuda":
        raise UserError("A GPU was asked for, but torch finds none. Check the NVIDIA driver.")
    return torch.device("cpu")


@contextmanager
def explained(
    work: str, to_save_memory: str = "Stop other programs on the GPU, or give `--device cpu`."
) -> Iterator[None]:
    """Turns a full GPU, and a model that gives NaN, into errors of a few lines."""
    try:
        yield
    except FloatingPointError as error:
        raise UserError(str(error)) from None
    except RuntimeError as error:
        # DALI, cuBLAS and cuDNN have allocators of their own, and raise plain RuntimeErrors.
        if not (isinstance(error, torch.OutOfMemoryError) or NO_MEMORY.search(str(error))):
            raise
        raise UserError(f"{work} ran out of memory. {to_save_memory}") from None


def training_dtype(device: torch.device, choice: Precision = "auto") -> torch.dtype:
    if choice != "auto":
        return DTYPES[choice]
    if device.type == "cpu" and HAS_BF16:
        return torch.bfloat16
    return inference_dtype(device)


def embedding_dtype(device: torch.device, choice: Precision = "auto") -> torch.dtype:
    if choice == "auto":
        return inference_dtype(device)
    if device.type == "cpu" and choice != "fp32" and not (choice == "bf16" and HAS_BF16):
        raise UserError(f"This CPU has no {choice} arithmetic. Leave the precision at `auto`.")
    return DTYPES[choice]


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"CPU ({torch.get_num_threads()} threads)"


def release_memory() -> None:
    """Gives back what the allocators have kept, in a process that goes on to other work."""
    gc.collect()
    torch.cuda.empty_cache()
    return_freed_memory()
