"""Checkpoints: one checksummed file a step, written beside the loop."""

from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scnet.console import warn
from scnet.errors import ScnetError, UserError
from scnet.files import Format
from scnet.tensors import Tensors, read_tensors, write_tensors

FORMAT = Format("scnet-checkpoint", 1)
KEPT = 2


@dataclass(frozen=True)
class Checkpoint:
    step: int
    tensors: Tensors
    best: dict[str, Any] | None
    """The step and the validation scores of the weights under `best.` in `tensors`."""


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._writer = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None

    def paths(self) -> list[Path]:
        """Newest first."""
        return sorted(self.folder.glob("step-*.safetensors"), reverse=True)

    def newest(self) -> Checkpoint | None:
        """The newest that is whole."""
        paths = self.paths()
        for path in paths:
            try:
                tensors, header = read_tensors(path, FORMAT)
                return Checkpoint(header["step"], tensors, header["best"])
            except ValueError as error:
                warn(f"{path} is damaged ({error}); falling back to the checkpoint before it")
        if paths:
            raise UserError(
                f"Every checkpoint in {self.folder} is damaged. Remove them to start again."
            )
        return None

    def save(self, checkpoint: Checkpoint) -> None:
        """Returns once the write has begun."""
        self.wait()
        self._writing = self._writer.submit(self._write, checkpoint)

    def wait(self) -> None:
        """Waits for the last write, and raises what it raised."""
        writing, self._writing = self._writing, None
        if writing:
            writing.result()

    def _write(self, checkpoint: Checkpoint) -> None:
        step = checkpoint.step
        if not all(tensor.isfinite().all() for tensor in checkpoint.tensors.values()):
            raise ScnetError(f"The weights are not finite at step {step}. {self.kept()}")
        path = self.folder / f"step-{step:09d}.safetensors"
        try:
            self.folder.mkdir(exist_ok=True)
            write_tensors(path, FORMAT, checkpoint.tensors, {"step": step, "best": checkpoint.best})
        except OSError as error:
            raise ScnetError(f"Step {step} could not be saved: {error}. {self.kept()}") from None
        # A later file can only be one that was passed over as damaged.
        for stale in set(self.paths()) - set([p for p in self.paths() if p <= path][:KEPT]):
            stale.unlink()

    def kept(self) -> str:
        paths = self.paths()
        return f"The last good checkpoint is {paths[0]}." if paths else "No checkpoint was saved."
