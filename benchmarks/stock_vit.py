"""A stock fine-tune of timm's DINOv2-S, with the losses of `vit-cpu`: all patches, all weights.

It is fed by scnet's loader and augmentations, so that only the recipe differs.
"""

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from scnet.config import Config, load_config
from scnet.data.loading.batch import Batch
from scnet.model.inputs import Inputs
from scnet.model.losses import contrastive_loss, triplet_loss

STRIPES = 3


def stock_config(store: str) -> Config:
    """A smaller size than `vit-cpu`'s, since it pays for every patch."""
    changes = {"data": {"store": store, "height": 126, "width": 56}, "train.steps": 250}
    return load_config("vit-cpu", changes)


class StockViT(nn.Module):
    def __init__(self, config: Config, identities: int, dtype: torch.dtype) -> None:
        super().__init__()
        self.backbone = timm.create_model(
            config.model.backbone, True, num_classes=0, img_size=config.size
        )
        self.inputs, self.dtype, width = Inputs(self.backbone), dtype, self.backbone.num_features
        self.necks = nn.ModuleList(nn.BatchNorm1d(width) for _ in range(1 + STRIPES))
        self.classifiers = nn.ModuleList(nn.Linear(width, identities, False) for _ in self.necks)
        for weight in self.classifiers.parameters():
            nn.init.normal_(weight, std=1e-3)

    def forward(self, batch: Batch) -> Tensor:
        images = self.inputs(batch.images, batch.hidden).permute(0, 3, 1, 2)
        with torch.autocast(
            "cuda" if images.is_cuda else "cpu", self.dtype, self.dtype != torch.float32
        ):
            tokens = self.backbone.forward_features(images).float()
        parts = tokens[:, 0], *(stripe.mean(1) for stripe in tokens[:, 1:].chunk(STRIPES, 1))
        total = tokens.new_zeros(())
        for part, neck, classifier in zip(parts, self.necks, self.classifiers, strict=True):
            logits = classifier(normalised := neck(part))
            total = total + F.cross_entropy(logits, batch.identity, label_smoothing=0.1)
            total = total + triplet_loss(part, batch.identity, 0.3)
            total = total + contrastive_loss(normalised, batch.identity, 0.07)
        return total

    def optimizer(self) -> torch.optim.Optimizer:
        heads = [*self.necks.parameters(), *self.classifiers.parameters()]
        groups = [{"params": self.backbone.parameters(), "lr": 5e-5}, {"params": heads, "lr": 1e-3}]
        return torch.optim.Adam(groups, fused=True)
