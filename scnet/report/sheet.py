"""A contact sheet of a training batch, made by the very code that feeds the model."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
import torch
from PIL import Image

from scnet.config import BatchConfig, Config
from scnet.data.loader import Loader
from scnet.data.plan import Plan
from scnet.data.store import Store
from scnet.errors import UserError
from scnet.files import atomic
from scnet.labels import COLOURS
from scnet.model.inputs import Inputs
from scnet.report.faces import pixelate_head

PEOPLE = 6
GAP = 2
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def write_sheet(store: Store, config: Config, path: Path, show_faces: bool = False) -> None:
    """Two images of several people: a row of images and, with masks, of parts and black images."""
    if path.suffix.lower() != ".png":
        raise UserError(f"The sheet is a PNG file, so {path} must end in .png.")
    images = store.split("train") or store.index
    people = min(PEOPLE, len(pc.unique(images["identity"])))
    plan = Plan(images, replace(config, batch=BatchConfig(max(people, 2), 2)))
    size, masked = (config.data.height, config.data.width), pc.all(images["masked"]).as_py()
    loader = Loader(store, size, masked, torch.device("cpu"), config.data.decoder)
    ((raw, masks, erase, _),) = loader.batches([plan[0]])
    inputs = Inputs(MEAN, STD)

    def drawn(view: torch.Tensor) -> list[np.ndarray]:
        erased = inputs.erase(inputs.normalise(view), erase) * inputs.std + inputs.mean
        pictures = erased.round().byte().numpy()
        heads = [None] * len(pictures) if masks is None else masks.numpy()
        return list(pictures if show_faces else map(pixelate_head, pictures, heads))

    rows = [drawn(raw)]
    if masks is not None:
        rows += [list(np.array(COLOURS, np.uint8)[masks]), drawn(inputs.black(raw, masks))]
    border = [(0, 0), (0, 0), (GAP, GAP), (GAP, GAP), (0, 0)]
    cells = np.pad(np.array(rows), border, constant_values=255)
    with atomic(path) as draft:
        Image.fromarray(np.vstack([np.hstack(row) for row in cells])).save(draft, "PNG")
