"""What a model has trained on."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from scnet.config import DataConfig, load_config
from scnet.console import warn
from scnet.data.seen import NOTHING
from scnet.data.splits import make_splits
from scnet.data.store import Store
from scnet.data.stores import Stores
from scnet.errors import UserError
from scnet.model.saved import Model


def trained_on(model: Model, stores: Stores) -> np.ndarray:
    """Its digests. For a model of format 1 they come from its store: one of these, or its run's."""
    if model.trained_on is not None:
        return model.trained_on
    data, paths = DataConfig(), {s.fingerprint: s.path for s in stores.named.values()}
    with suppress(UserError):
        data = load_config(model.file.with_name("config.yaml")).data if model.file else data
        paths |= {Store(path).fingerprint: Path(path) for path in data.stores}
    if path := paths.get(model.fingerprint):
        return make_splits(Stores([path]), data.holdout, tests=False).trained_on
    warn(
        "this model does not record whom it trained on, and its store is not at hand. "
        "Scores are too high if any of those people are in this data."
    )
    return NOTHING
