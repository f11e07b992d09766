"""Patch dropout and drop-path, with their random values taken from the batch.

timm's own layers draw from torch's generator, which would give each number of ranks another run.
"""

from typing import Any

import timm
import torch
from torch import Tensor, nn

from scnet.errors import UserError


class Given:
    """What a method hands to layers deep inside a backbone, before it calls the backbone."""

    cells: Tensor | None = None
    """(N, K) patches to keep."""
    paths: Tensor | None = None
    """(N, L) uniform values, one for each drop-path layer."""


class KeepPatches(nn.Module):
    def __init__(self, given: Given, prefix: int, returns_cells: bool) -> None:
        super().__init__()
        self.given, self.prefix, self.returns_cells = given, prefix, returns_cells

    def forward(self, tokens: Tensor) -> Tensor | tuple[Tensor, Tensor | None]:
        if (cells := self.given.cells if self.training else None) is not None:
            patches = tokens[:, self.prefix :].take_along_dim(cells[..., None], 1)
            tokens = torch.cat([tokens[:, : self.prefix], patches], 1)
        return (tokens, cells) if self.returns_cells else tokens


class DropPath(nn.Module):
    def __init__(self, given: Given, index: int, chance: float) -> None:
        super().__init__()
        self.given, self.index, self.chance = given, index, chance

    def forward(self, residual: Tensor) -> Tensor:
        if not self.training or (paths := self.given.paths) is None:
            return residual
        kept = (paths[:, self.index] >= self.chance).repeat(len(residual) // len(paths))
        return residual * (kept / (1 - self.chance)).to(residual.dtype).view(
            -1, *[1] * (residual.dim() - 1)
        )


def install_patch_dropout(backbone: Any, given: Given) -> None:
    if not isinstance(backbone, timm.models.VisionTransformer | timm.models.Eva):
        raise UserError(
            "Only a plain ViT can drop patches. Set model.patch_dropout to 0, and "
            "model.black_patches to 1."
        )
    rotary = isinstance(backbone, timm.models.Eva)  # it drops its position embedding's rows too
    backbone.patch_drop = KeepPatches(given, backbone.num_prefix_tokens, rotary)


def install_drop_path(backbone: nn.Module, given: Given) -> int:
    """Takes the place of timm's layers. Returns their number."""
    layers = [(n, m) for n, m in backbone.named_modules() if isinstance(m, timm.layers.DropPath)]
    for index, (name, layer) in enumerate(layers):
        backbone.set_submodule(name, DropPath(given, index, layer.drop_prob))
    return len(layers)
