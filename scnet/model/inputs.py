"""From an image and its mask to what the backbone and the losses take."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d

from scnet.data.labels import CLOTHING, PARTS, Label
from scnet.runtime.encoder import Normalise
from scnet.runtime.pooling import Features

ERASE_FILL = (0.4914, 0.4822, 0.4465)
HEAD = list(PARTS).index("head")


class Inputs(Normalise):
    fill: Tensor
    kept: Tensor
    parts: Tensor

    def __init__(self, backbone: Any) -> None:
        super().__init__(backbone)
        tables = {
            "fill": ERASE_FILL,
            "kept": [[label not in CLOTHING] for label in Label],
            "parts": [[float(label in part) for part in PARTS.values()] for label in Label],
        }
        for name, values in tables.items():
            self.register_buffer(name, torch.tensor(values), persistent=False)

    def forward(self, images: Tensor, hidden: Tensor | None = None) -> Tensor:
        """Normalises images (N, H, W, 3), and fills the `hidden` pixels (N, H, W)."""
        images = super().forward(images)
        return images if hidden is None else torch.where(hidden[..., None], self.fill, images)

    def black(self, images: Tensor, masks: Tensor) -> Tensor:
        """The images (N, H, W, 3) with every clothing pixel at 0."""
        return images * self.kept[masks.int()]

    def part_shares(self, masks: Tensor, grid: tuple[int, int]) -> Tensor:
        """(N, h, w, K): the share of each cell that each part covers."""
        covered = self.parts[masks.int()].permute(0, 3, 1, 2)
        return adaptive_avg_pool2d(covered, grid).permute(0, 2, 3, 1)

    def shares_under(self, features: Features, masks: Tensor) -> Tensor:
        """`part_shares` of the cells that the features have."""
        shares = self.part_shares(masks, features.grid)
        if features.cells is None:
            return shares
        return shares.flatten(1, 2).take_along_dim(features.cells[..., None], 1)[:, :, None]
