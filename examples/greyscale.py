"""An augmentation of one's own: some images lose their colour.

--augment.extra.grey examples.greyscale.Greyscale
"""

import numpy as np
import torch
from torch import Tensor

from scnet.extend import Augmentation, Batch


class Greyscale(Augmentation):
    def __init__(self, chance: float = 0.2) -> None:
        super().__init__()
        self.chance = chance

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return rng.random(count) < self.chance

    def forward(self, batch: Batch, drawn: Tensor) -> Batch:
        grey = batch.images.mean(-1, keepdim=True)
        return batch._replace(images=torch.where(drawn[:, None, None, None], grey, batch.images))
