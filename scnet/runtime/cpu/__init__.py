"""All tuning for CPUs. The rest of scnet calls these functions, and nothing behind them."""

import torch
from torch import nn

from .attention import use_cpu_attention
from .conv import use_cpu_convs
from .features import HAS_BF16
from .memory import keep_freed_memory, return_freed_memory
from .products import dot_products


def pack_weights(backbone: nn.Module, dtype: torch.dtype) -> None:
    from . import fused  # it imports timm, which scoring does without

    fused.pack_weights(backbone, dtype)


__all__ = [
    "HAS_BF16",
    "dot_products",
    "keep_freed_memory",
    "pack_weights",
    "return_freed_memory",
    "use_cpu_attention",
    "use_cpu_convs",
]
