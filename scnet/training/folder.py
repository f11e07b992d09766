"""The run folder: who may write it, and which config may continue it."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from scnet.config import Config, dump_config, flatten, load_config
from scnet.config.schema import FREE_KEYS
from scnet.data.seen import NOTHING
from scnet.errors import UserError, listing
from scnet.model.saved import FILE_NAME
from scnet.runtime.formats import Format
from scnet.runtime.tensors import read_tensors
from scnet.storage.files import write_text
from scnet.storage.folders import RUN
from scnet.storage.tensors import write_tensors

ANCESTORS, RUN_DIGESTS = "ancestors.safetensors", Format("scnet-ancestors", 1)
CONFIG, METRICS, HISTORY = "config.yaml", "metrics.json", "history.jsonl"


def results(folder: Path) -> list[Path]:
    """What a finished run sends to MLflow."""
    return [folder / name for name in (CONFIG, METRICS, FILE_NAME)]


def write_ancestors(folder: Path, trained_on: np.ndarray) -> None:
    write_tensors(folder / ANCESTORS, RUN_DIGESTS, {"trained_on": torch.tensor(trained_on)}, {})


def read_ancestors(folder: Path) -> np.ndarray:
    if not (path := folder / ANCESTORS).exists():
        return NOTHING
    try:
        return read_tensors(path, RUN_DIGESTS)[0]["trained_on"].numpy()
    except ValueError as error:
        raise UserError(f"{path} is damaged: {error}.") from None


def fixed_keys(config: Config) -> dict[str, Any]:
    return {key: value for key, value in flatten(config).items() if not key.startswith(FREE_KEYS)}


def changed_keys(stored: dict[str, Any], config: Config) -> list[str]:
    """How `config` differs from the fixed keys that a run or a sweep was started with."""
    old, new = fixed_keys(load_config(overrides=stored)), fixed_keys(continuing(config, stored))
    changed = (key for key in old | new if old.get(key) != new.get(key))
    return [f"{key}: {old.get(key)} there, {new.get(key)} now" for key in changed]


def continuing(config: Config, stored: dict[str, Any]) -> Config:
    """Where the backbone's rate is left to scnet, a run keeps the one that it began with."""
    if config.optimizer.backbone_share is not None:
        return config
    share = stored.get("optimizer.backbone_share")
    return replace(config, optimizer=replace(config.optimizer, backbone_share=share))


def check_continues(folder: Path, config: Config, fingerprint: str) -> dict[str, Any]:
    """The header of the run in `folder`, if there is one. Refuses to continue it as another run."""
    if (header := RUN.read(folder)) is None:
        return {}
    changes = changed_keys(header["config"], config)
    if header["fingerprint"] != fingerprint:
        changes.append("data.store: its contents differ")
    if changes:
        advice = "Give the same ones to resume it, or name a new `--out`."
        if (folder / FILE_NAME).exists():
            advice += (
                f" To train its model further, give `--model.init {folder}` and a new `--out`."
            )
        raise UserError(
            f"{folder} holds a run with other settings:\n{listing(changes, None)}\n{advice}"
        )
    return header


@contextmanager
def claim(folder: Path, config: Config, fingerprint: str, **facts: Any) -> Iterator[str]:
    """Holds the folder for this job alone, and yields the run's id. `facts` go into its header."""
    header = {"id": uuid.uuid4().hex, "fingerprint": fingerprint, "config": fixed_keys(config)}
    with RUN.claim(folder, header | facts) as stored:
        check_continues(folder, config, fingerprint)
        stores = [str(Path(store).absolute()) for store in config.data.stores]
        write_text(
            folder / CONFIG, dump_config(load_config(flatten(config), {"data.store": stores}))
        )
        yield stored["id"]
