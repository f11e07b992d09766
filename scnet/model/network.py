"""SCNet's weights, and its three streams."""

from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor, nn

from scnet.config import ModelConfig
from scnet.labels import PARTS
from scnet.model.backbone import build_backbone
from scnet.model.batchnorm import SharedBatchNorm
from scnet.model.cal import OutfitClassifier
from scnet.model.classifier import Classifier
from scnet.model.inputs import Inputs
from scnet.ranks import Ranks
from scnet.runtime.backbone import feature_maps, pool
from scnet.runtime.encoder import join_mirrors, with_mirrors

HEAD = list(PARTS).index("head")
JOINT = "joint"
"""The name of the one classifier over concatenated streams."""


class SCNet(nn.Module):
    """With no identities it has no classifiers, and only embeds."""

    fixed_neck: Tensor

    def __init__(
        self, config: ModelConfig, identities: int, size: tuple[int, int], pretrained: bool = False
    ) -> None:
        super().__init__()
        self.config, self.identities, self.size = config, identities, size
        self.backbone = build_backbone(config, size, pretrained)
        self.inputs = Inputs(*(self.backbone.pretrained_cfg[key] for key in ("mean", "std")))
        channels = self.backbone.num_features
        width = channels * (2 if config.pooling == "max+avg" else 1)
        self.embedding_size = width * len(config.test_streams)
        self.attention = nn.Linear(channels, len(PARTS)) if config.learns_head_map else None
        widths = dict.fromkeys(map(str, config.streams), width)
        if config.concatenate:
            widths = {JOINT: sum(widths.values())}
        self.classifiers: Any = nn.ModuleDict(
            {
                name: Classifier(length, identities, over_cells=config.classifier == "bgap")
                for name, length in widths.items()
                if identities
            }
        )
        self.outfits: OutfitClassifier | None = None
        if not identities:
            self.register_buffer("fixed_neck", torch.empty(2, self.embedding_size))

    def add_outfits(self, owner: Tensor) -> None:
        """CAL's classifier, for training only."""
        self.outfits = OutfitClassifier(len(self.classifiers["raw"].scale), owner)

    def neck(self) -> Tensor:
        """(2, D): the scale and the shift between the pooled features and the embedding."""
        if not self.identities:
            return self.fixed_neck
        if self.config.embedding == "pooled":
            ones = self.inputs.mean.new_ones(self.embedding_size)
            return torch.stack([ones, 0 * ones])
        heads = [self.classifiers[name] for name in self.config.test_streams]
        parts = [torch.stack(head.affine(head.running_mean, head.running_var)) for head in heads]
        return torch.cat(parts, 1).detach()

    def share_statistics(self, ranks: Ranks) -> None:
        """Has every BatchNorm, the classifiers' too, take its statistics over all ranks."""
        for module in self.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.__class__ = SharedBatchNorm
            if isinstance(module, SharedBatchNorm | Classifier):
                module.ranks = ranks

    def backbone_maps(
        self,
        streams: Collection[str],
        images: Tensor,
        masks: Tensor | None,
        erase: Tensor | None,
        dtype: torch.dtype,
        paint: Tensor | None = None,
    ) -> dict[str, Tensor]:
        """Fr and Fb in fp32, as far as `streams` need them, from uint8 images (N, H, W, 3).

        Raw and black images go through the backbone as one batch, so that BatchNorm sees both.
        """
        views = {"raw": images} if "raw" in streams or "head" in streams else {}
        if paint is not None and views:
            assert masks is not None
            views["raw"] = self.inputs.recolour(images, masks, paint)
        if "black" in streams:
            assert masks is not None
            views["black"] = self.inputs.black(images, masks)
        batch = self.inputs.normalise(torch.cat(list(views.values())))
        if erase is not None:
            batch = self.inputs.erase(batch, erase.repeat(len(views), 1))
        maps = feature_maps(self.backbone, batch, dtype)
        return dict(zip(views, maps.chunk(len(views)), strict=True))

    def add_head_stream(self, maps: dict[str, Tensor], masks: Tensor | None) -> Tensor | None:
        """Adds Fh = M[head] * Fr to `maps`. Returns log M (N, H, W, K) where M is learned."""
        raw, log_attention = maps["raw"], None
        if self.attention is not None:
            log_attention = self.attention(raw).log_softmax(-1)
            parts = log_attention.exp()
        else:
            assert masks is not None
            parts = self.inputs.part_shares(masks, *raw.shape[1:3])
        maps["head"] = parts[..., HEAD, None] * raw
        return log_attention

    def embed(
        self, images: Tensor, masks: Tensor | None = None, dtype: torch.dtype = torch.float32
    ) -> Tensor:
        """(N, D) unit vectors: the pooled test streams of each image plus those of its mirror."""
        streams = self.config.test_streams
        images, masks = with_mirrors(images), None if masks is None else with_mirrors(masks)
        maps = self.backbone_maps(streams, images, masks, None, dtype)
        if "head" in streams:
            self.add_head_stream(maps, masks)
        pooled = torch.cat([pool(maps[name], self.config.pooling) for name in streams], 1)
        scale, shift = self.neck()
        return join_mirrors(pooled * scale + shift)
