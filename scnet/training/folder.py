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
from scnet.files import Format, write_text
from scnet.folders import RUN
from scnet.model.saved import FILE_NAME
from scnet.tensors import read_tensors, write_tensors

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


def check_continues(folder: Path, config: Config, fingerprint: str) -> str | None:
    """The id of the run in `folder`, if there is one. Refuses to continue it as another run."""
    if (header := RUN.read(folder)) is None:
        return None
    old = flatten(load_config(overrides=header["config"]))
    changes = [
        f"{key}: {old[key]} there, {value} now"
        for key, value in fixed_keys(config).items()
        if value != old[key]
    ]
    if header["fingerprint"] != fingerprint:
        changes.append("data.store: its contents differ")
    if changes:
        raise UserError(
            f"{folder} holds a run with other settings:\n{listing(changes, None)}\n"
            "Give the same ones to resume it, or name a new `--out`."
        )
    return header["id"]


@contextmanager
def claim(folder: Path, config: Config, fingerprint: str) -> Iterator[str]:
    """Holds the folder for this job alone, and yields the run's id."""
    header = {"id": uuid.uuid4().hex, "fingerprint": fingerprint, "config": fixed_keys(config)}
    with RUN.claim(folder, header) as stored:
        check_continues(folder, config, fingerprint)
        data = replace(config.data, store=str(Path(config.data.store or "").absolute()))
        write_text(folder / CONFIG, dump_config(replace(config, data=data)))
        yield stored["id"]
