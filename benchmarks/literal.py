"""SCNet as the paper describes it, in ordinary PyTorch: the yardstick for speed and for values."""

import random
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.data import Dataset
from torchvision.transforms import RandomErasing
from torchvision.transforms.functional import normalize, to_tensor

from scnet.config import Config, LossConfig
from scnet.data.labels import CLOTHING, PARTS, Label
from scnet.model.inputs import ERASE_FILL

STREAMS = ("raw", "head", "black")
KEPT = np.array([label not in CLOTHING for label in Label], np.uint8)
PART_OF = torch.tensor([[float(label in part) for part in PARTS.values()] for label in Label])


class PillowImages(Dataset[tuple[Tensor, Tensor, Tensor, int]]):
    """Raw image, black image, mask and identity, from files."""

    def __init__(self, files: list[tuple[Path, Path, int]], size: tuple[int, int]) -> None:
        self.files, self.size = files, size

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor, Tensor, int]:
        image_path, mask_path, identity = self.files[index]
        height, width = self.size
        zoom = 1.125 if random.random() < 0.5 else 1
        scaled = round(width * zoom), round(height * zoom)
        left, top = random.randint(0, scaled[0] - width), random.randint(0, scaled[1] - height)
        box = left, top, left + width, top + height
        image = Image.open(image_path).convert("RGB").resize(scaled, Image.Resampling.BILINEAR)
        mask = Image.open(mask_path).resize(scaled, Image.Resampling.NEAREST)
        pixels, labels = np.array(image.crop(box)), np.array(mask.crop(box))
        if random.random() < 0.5:
            pixels, labels = pixels[:, ::-1].copy(), labels[:, ::-1].copy()
        raw, black = (
            normalize(to_tensor(view), (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
            for view in (pixels, pixels * KEPT[labels][..., None])
        )
        if random.random() < 0.5:
            y, x, tall, wide, fill = RandomErasing.get_params(
                raw, (0.02, 0.4), (0.3, 3.33), ERASE_FILL
            )
            raw[:, y : y + tall, x : x + wide] = black[:, y : y + tall, x : x + wide] = fill
        return raw, black, torch.from_numpy(labels), identity


class LiteralHeads(nn.Module):
    """Head attention, three BGAP classifiers with their whole activation maps, and the losses."""

    def __init__(self, channels: int, identities: int, weights: LossConfig) -> None:
        super().__init__()
        self.weights = weights
        self.attention = nn.Conv2d(channels, len(PARTS), 1)
        self.classifiers = nn.ModuleList(
            nn.Sequential(nn.BatchNorm2d(channels), nn.Conv2d(channels, identities, 1))
            for _ in STREAMS
        )
        self.part_of = nn.Buffer(PART_OF)

    def forward(self, raw: Tensor, black: Tensor, masks: Tensor, identity: Tensor) -> Tensor:
        attention = self.attention(raw)
        shares = self.part_of[masks.long()].permute(0, 3, 1, 2)
        shares = F.adaptive_avg_pool2d(shares, attention.shape[2:])
        total = self.weights.part * -(shares * attention.log_softmax(1)).sum(1).mean()
        streams = raw, attention.softmax(1)[:, :1].to(raw.dtype) * raw, black
        same = identity[:, None] == identity
        true_maps = []
        for features, classifier in zip(streams, self.classifiers, strict=True):
            maps = classifier(features)
            true_maps.append(maps[torch.arange(len(maps), device=maps.device), identity])
            unit = F.normalize(features.mean((2, 3)), dim=1)
            distance = torch.cdist(unit, unit)
            gap = (distance * same).amax(1) - (distance + 10 * same).amin(1)
            total += F.cross_entropy(maps.mean((2, 3)), identity)
            total += self.weights.triplet * F.relu(gap + self.weights.margin).mean()
        strongest = torch.stack(true_maps).amax(0)
        for features in streams:
            total += self.weights.consistency * F.mse_loss(features.mean(1), strongest)
        return total


class LiteralSCNet(nn.Module):
    def __init__(self, config: Config, identities: int) -> None:
        super().__init__()
        self.backbone = timm.create_model(config.model.backbone, num_classes=0, global_pool="")
        for module in self.backbone.layer4[0].modules():
            if isinstance(module, nn.Conv2d):
                module.stride = (1, 1)
        self.heads = LiteralHeads(self.backbone.num_features, identities, config.loss)

    def forward(self, raw: Tensor, black: Tensor, masks: Tensor, identity: Tensor) -> Tensor:
        return self.heads(*self.backbone(torch.cat([raw, black])).chunk(2), masks, identity)
