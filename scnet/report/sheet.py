"""A contact sheet of a training batch, made by the very code that feeds the model."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
import torch

from scnet.config import BatchConfig, Config
from scnet.data.loader import Loader
from scnet.data.plan import Plan
from scnet.data.store import Store
from scnet.labels import COLOURS
from scnet.model.inputs import Inputs
from scnet.report.faces import pixelate_head
from scnet.report.pictures import write_grid

PEOPLE = 6
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def write_sheet(store: Store, config: Config, path: Path, show_faces: bool = False) -> None:
    """Two images of several people: a row of images and, with masks, of parts and black images."""
    images = store.split("train") or store.index
    people = min(PEOPLE, len(pc.unique(images["identity"])))
    plan = Plan(images, replace(config, batch=BatchConfig(max(people, 2), 2)))
    size, masked = (config.data.height, config.data.width), pc.all(images["masked"]).as_py()
    loader = Loader(store, size, masked, torch.device("cpu"), config.data.decoder)
    ((raw, masks, erase, _, _, paint),) = loader.batches([plan[0]])
    inputs = Inputs(MEAN, STD)

    def drawn(view: torch.Tensor) -> list[np.ndarray]:
        erased = inputs.erase(inputs.normalise(view), erase) * inputs.std + inputs.mean
        pictures = erased.round().byte().numpy()
        heads = [None] * len(pictures) if masks is None else masks.numpy()
        return list(pictures if show_faces else map(pixelate_head, pictures, heads))

    painted = raw if masks is None or paint is None else inputs.recolour(raw, masks, paint)
    rows = [drawn(painted)]
    if masks is not None:
        rows += [list(np.array(COLOURS, np.uint8)[masks]), drawn(inputs.black(raw, masks))]
    write_grid(rows, path)
