"""The folders that commands write. One that lies inside a data folder is not read as data."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from filelock import FileLock, Timeout

from scnet.errors import UserError
from scnet.runtime.formats import Format
from scnet.storage.files import write_text


@dataclass(frozen=True)
class FolderFormat:
    """A folder that a command fills over time. Its header file marks it as scnet's."""

    header: str
    format: Format
    writes: tuple[str, ...] = ("[!.]*",)
    """Globs of what the command may write. A folder with such files and no header is a user's."""

    def read(self, folder: Path) -> dict[str, Any] | None:
        """The header, or None for a folder that is free to be claimed."""
        if (path := folder / self.header).exists():
            try:
                return self.format.loads(path.read_bytes(), folder)
            except ValueError as error:
                raise UserError(f"{path} is damaged: {error}. Name a new folder.") from None
        found = {file.name for pattern in self.writes for file in folder.glob(pattern)}
        if found := found - {"lost+found"}:
            raise UserError(
                f"{folder} holds files that scnet could overwrite, such as {min(found)}. "
                "Name a new folder."
            )
        return None

    @contextmanager
    def claim(self, folder: Path, header: dict[str, Any]) -> Iterator[dict[str, Any]]:
        """Locks the folder for this job. Yields its header, which is `header` if it had none."""
        self.read(folder)  # a user's folder does not even get a lock file
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(folder / ".lock").acquire(blocking=False)
        except Timeout:
            raise UserError(f"Another job is writing {folder}. Wait, or name a new one.") from None
        with lock:
            if self.read(folder) is None:
                write_text(folder / self.header, self.format.dumps(header))
            yield cast(dict[str, Any], self.read(folder))


STORE = FolderFormat("store.json", Format("scnet-store", 2))
MASKS = FolderFormat("masks.json", Format("scnet-masks", 1, ("images", "parser")))
RUN = FolderFormat(
    "run.json",
    Format("scnet-run", 2, ("id", "fingerprint", "config")),
    (
        "config.yaml",
        "metrics.json",
        "history.jsonl",
        "jobs.txt",
        "checkpoints",
        "model.safetensors",
        "ancestors.safetensors",
    ),
)
SWEEP = FolderFormat("sweep.json", Format("scnet-sweep", 2, ("id", "shared")))
DEMO = FolderFormat("demo.json", Format("scnet-demo", 1))

HEADERS = {kind.header: kind.format.name for kind in (STORE, MASKS, RUN, SWEEP, DEMO)}
