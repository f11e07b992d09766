"""From a uint8 image and its mask to what the backbone and the part loss take."""

import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d, pad

from scnet.labels import CLOTHING, GARMENTS, PARTS, Label

ERASE_FILL = (0.4914, 0.4822, 0.4465)


class Inputs(nn.Module):
    mean: Tensor
    std: Tensor
    fill: Tensor
    kept: Tensor
    parts: Tensor
    garments: Tensor

    def __init__(self, mean: tuple[float, ...], std: tuple[float, ...]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean) * 255)
        self.register_buffer("std", torch.tensor(std) * 255)
        garment_of = {label: number for number, piece in enumerate(GARMENTS) for label in piece}
        tables = {
            "fill": ERASE_FILL,
            "kept": [[label not in CLOTHING] for label in Label],
            "parts": [[float(label in part) for part in PARTS.values()] for label in Label],
            "garments": [garment_of.get(label, len(GARMENTS)) for label in Label],
        }
        for name, values in tables.items():
            self.register_buffer(name, torch.tensor(values), persistent=False)

    def black(self, images: Tensor, masks: Tensor) -> Tensor:
        """The images (N, H, W, 3) with every clothing pixel at 0."""
        return images * self.kept[masks.int()]

    def recolour(self, images: Tensor, masks: Tensor, paint: Tensor) -> Tensor:
        """Gives garments new colours, around which their folds and patterns stay.

        `paint` (N, G, 5) says for each garment: whether, with how much contrast, and which RGB.
        """
        # Sums and look-ups, which fuse. As matrix products these would be 4 x 3 x H*W.
        pixels, garment = images.flatten(1, 2).float(), self.garments[masks.flatten(1).int()]
        worn = [(garment == number)[..., None] for number in range(len(GARMENTS))]
        old = torch.stack([(pixels * w).sum(1) / w.sum(1).clamp(min=1) for w in worn], 1)
        chosen, contrast, colour = paint.split([1, 1, 3], -1)
        table = chosen * torch.cat([contrast - 1, colour - contrast * old], -1)
        change = pad(table, (0, 0, 0, 1)).gather(1, garment[..., None].expand(-1, -1, 4))
        return (pixels * (1 + change[..., :1]) + change[..., 1:]).clamp(0, 255).view(images.shape)

    def normalise(self, images: Tensor) -> Tensor:
        return (images - self.mean) / self.std

    def erase(self, images: Tensor, boxes: Tensor) -> Tensor:
        """Fills a box (N, 4) in each normalised image (N, H, W, 3)."""
        top, left, bottom, right = boxes.T[..., None, None, None]
        y = torch.arange(images.shape[1], device=images.device)[:, None, None]
        x = torch.arange(images.shape[2], device=images.device)[:, None]
        return torch.where((y >= top) & (y < bottom) & (x >= left) & (x < right), self.fill, images)

    def part_shares(self, masks: Tensor, height: int, width: int) -> Tensor:
        """(N, height, width, K): the share of each cell that each part covers."""
        covered = self.parts[masks.int()].permute(0, 3, 1, 2)
        return adaptive_avg_pool2d(covered, (height, width)).permute(0, 2, 3, 1)
