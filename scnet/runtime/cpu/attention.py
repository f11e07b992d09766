"""Which of timm's two forms of attention a CPU takes."""

import torch
from torch import nn


def use_cpu_attention(model: nn.Module, dtype: torch.dtype) -> None:
    """In bf16, torch's fused kernel takes several times as long as two products and a softmax."""
    for module in model.modules():
        if hasattr(module, "fused_attn"):
            vars(module)["fused_attn"] = dtype != torch.bfloat16
