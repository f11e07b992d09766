"""The run folder: who may write it, and which config may continue it."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from scnet.config import Config, dump_config, flatten, load_config
from scnet.config.schema import FREE_KEYS
from scnet.errors import UserError, listing
from scnet.files import Format, write_text
from scnet.model.saved import FILE_NAME

FORMAT = Format("scnet-run", 1)
HEADER, CONFIG, METRICS, HISTORY = "run.json", "config.yaml", "metrics.json", "history.jsonl"


def results(folder: Path) -> list[Path]:
    """What a finished run sends to MLflow."""
    return [folder / name for name in (CONFIG, METRICS, FILE_NAME)]


def fixed_keys(config: Config) -> dict[str, Any]:
    return {key: value for key, value in flatten(config).items() if not key.startswith(FREE_KEYS)}


def read_header(folder: Path) -> dict[str, Any] | None:
    if not (folder / HEADER).exists():
        return None
    try:
        return FORMAT.loads((folder / HEADER).read_bytes(), folder)
    except ValueError as error:
        raise UserError(f"{folder / HEADER} is damaged: {error}") from None


def check_continues(folder: Path, config: Config, fingerprint: str) -> str | None:
    """The id of the run in `folder`, if there is one. Refuses to continue it as another run."""
    if (header := read_header(folder)) is None:
        names = {path.name for path in folder.glob("*") if not path.name.startswith(".")}
        if names & {CONFIG, METRICS, HISTORY, "checkpoints", FILE_NAME}:
            raise UserError(f"{folder} holds files that a run would overwrite. Name a new `--out`.")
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
def locked(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise UserError(f"Another job is writing {folder}. Wait, or name a new `--out`.") from None
    with lock:
        yield


@contextmanager
def claim(folder: Path, config: Config, fingerprint: str) -> Iterator[str]:
    """Holds the folder for this job alone, and yields the run's id."""
    with locked(folder):
        run_id = check_continues(folder, config, fingerprint)
        if run_id is None:
            run_id = uuid.uuid4().hex
            header = {"id": run_id, "fingerprint": fingerprint, "config": fixed_keys(config)}
            write_text(folder / HEADER, FORMAT.dumps(header))
        data = replace(config.data, store=str(Path(config.data.store or "").absolute()))
        write_text(folder / CONFIG, dump_config(replace(config, data=data)))
        yield run_id
