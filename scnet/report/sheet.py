"""A contact sheet of a training batch, made by the very code that feeds the model."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
import torch

from scnet.config import BatchConfig, Config
from scnet.data.labels import COLOURS
from scnet.data.loading.augment import Augmentations
from scnet.data.loading.loader import Loader
from scnet.data.loading.sampler import PKSampler
from scnet.data.splits import changes_clothes, require_masks
from scnet.data.store import Store
from scnet.model.backbone import build_backbone
from scnet.model.inputs import Inputs
from scnet.report.faces import pixelate_head
from scnet.report.pictures import write_grid

PEOPLE = 6


def write_sheet(store: Store, config: Config, path: Path, show_faces: bool = False) -> None:
    """Two images of several people: a row of images and, with masks, of parts and black images."""
    images = store.split("train") or store.index
    people, masked = len(pc.unique(images["identity"])), pc.all(images["masked"]).as_py()
    sampler = PKSampler(images, replace(config, batch=BatchConfig(max(min(PEOPLE, people), 2), 2)))
    augment = Augmentations(config, np.full(people, masked and changes_clothes(store)))
    if augment.needs_masks:
        require_masks(images, "These augmentations need human-parsing masks")
    sampler.draw = augment.draw
    loader = Loader(store, config.size, masked, torch.device("cpu"), config.data.decoder)
    (batch,) = map(augment, loader.batches([sampler[0]]))
    inputs = Inputs(build_backbone(config.model, config.size, pretrained=False))

    def drawn(view: torch.Tensor) -> list[np.ndarray]:
        shown = inputs(view, batch.hidden) * inputs.std + inputs.mean
        pictures = shown.round().clamp(0, 255).byte().numpy()
        heads = [None] * len(pictures) if batch.masks is None else batch.masks.numpy()
        return list(pictures if show_faces else map(pixelate_head, pictures, heads))

    rows = [drawn(batch.images)]
    if (masks := batch.masks) is not None:
        rows += [list(np.array(COLOURS, np.uint8)[masks]), drawn(inputs.black(batch.images, masks))]
    write_grid(rows, path)
