"""`timm:NAME`: a published backbone as a model, with no training."""

import timm
import torch

from scnet.config import ModelConfig
from scnet.data.seen import NOTHING
from scnet.model.backbone import build_backbone, nearest_size, probe
from scnet.model.saved import Model
from scnet.runtime.backbone import patch_size
from scnet.runtime.encoder import Encoder, Normalise
from scnet.runtime.pooling import PooledHead, plain_neck

SIZE = 256, 128


def pretrained_model(name: str, size: tuple[int, int] | None) -> Model:
    """Its embedding is the class token where it has one, and the mean of the map elsewhere."""
    config = ModelConfig(name)
    with torch.device("meta"):
        patch = timm.is_model(name) and patch_size(build_backbone(config, SIZE, False))
    size = nearest_size(size or SIZE, patch) if patch else size or SIZE
    with torch.random.fork_rng([]):
        backbone = build_backbone(config, size, pretrained=True)
    pooling = "avg" if probe(backbone, config, size).token is None else "token"
    head = PooledHead(pooling, 0, plain_neck(backbone.num_features))
    return Model(
        Encoder(backbone, Normalise(backbone), head, size).eval(), name, trained_on=NOTHING
    )
