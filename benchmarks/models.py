"""Untrained methods and models, and batches of noise, for timing what does not depend on values."""

import numpy as np
import torch

from scnet.config import Config
from scnet.data.loading.batch import Batch
from scnet.methods import method_class
from scnet.methods.base import Method, Setup
from scnet.model.backbone import build_backbone, ready_for_training
from scnet.model.saved import Model


def new_method(config: Config, identities: int, dtype: torch.dtype = torch.float32) -> Method:
    backbone = build_backbone(config.model, config.size, pretrained=False)
    ready_for_training(backbone, config.model, config.size)
    owners, changes = np.arange(identities), np.ones(identities, bool)
    return method_class(config)(
        Setup(config, backbone, identities, 1, owners, changes, dtype=dtype)
    )


def untrained(config: Config) -> Model:
    return Model(new_method(config, 2).encoder().eval(), config.model.backbone)


def noise_batch(method: Method, count: int, instances: int = 2) -> Batch:
    rng, size, device = np.random.default_rng(0), method.config.size, method.inputs.mean.device
    images = torch.from_numpy(rng.integers(256, size=(count, *size, 3), dtype=np.uint8)).to(device)
    identity = torch.arange(count, device=device) // instances
    draws = {name: torch.from_numpy(x).to(device) for name, x in method.draw(rng, count).items()}
    return Batch(images, images[..., 0] % 12, identity, identity, identity, identity + 1, draws)
