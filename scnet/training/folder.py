"""The run folder: who may write it, and which config may continue it."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from scnet.config import Config, dump_config, flatten, load_config
from scnet.config.schema import FREE_KEYS
from scnet.errors import UserError, listing
from scnet.files import Format, write_text

FORMAT = Format("scnet-run", 1)
HEADER, CONFIG, METRICS, HISTORY = "run.json", "config.yaml", "metrics.json", "history.jsonl"


def check_continues(folder: Path, config: Config, fingerprint: str) -> str | None:
    """The id of the run in `folder`, if there is one. Refuses to continue it as another run."""
    if not (folder / HEADER).exists():
        names = {path.name for path in folder.glob("*") if not path.name.startswith(".")}
        if names & {CONFIG, METRICS, HISTORY, "checkpoints", "model.safetensors"}:
            raise UserError(f"{folder} holds files that a run would overwrite. Name a new `--out`.")
        return None
    try:
        header = FORMAT.loads((folder / HEADER).read_bytes(), folder)
    except ValueError as error:
        raise UserError(f"{folder / HEADER} is damaged: {error}") from None
    old, new = flatten(load_config(overrides=header["config"])), flatten(config)
    changes = [
        f"{key}: {old[key]} there, {value} now"
        for key, value in new.items()
        if value != old[key] and not key.startswith(FREE_KEYS)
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
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise UserError(f"Another job is writing {folder}. Wait, or name a new `--out`.") from None
    with lock:
        run_id = check_continues(folder, config, fingerprint)
        if run_id is None:
            run_id = uuid.uuid4().hex
            fixed = {k: v for k, v in flatten(config).items() if not k.startswith(FREE_KEYS)}
            header = {"id": run_id, "fingerprint": fingerprint, "config": fixed}
            write_text(folder / HEADER, FORMAT.dumps(header))
        write_text(folder / CONFIG, dump_config(config))
        yield run_id
