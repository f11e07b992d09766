"""Checkpoints: one checksummed file a step, written beside the loop."""

from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from scnet.console import warn
from scnet.errors import ScnetError, UserError
from scnet.evaluation.ranking import Scores
from scnet.runtime.formats import Format
from scnet.runtime.tensors import Tensors, read_tensors, section
from scnet.storage.tensors import write_tensors

FORMAT = Format("scnet-checkpoint", 2)
KEPT = 2


@dataclass(frozen=True)
class Best:
    """Weights with the best validation mAP."""

    step: int
    scores: Scores
    weights: Tensors


@dataclass(frozen=True)
class Checkpoint:
    step: int
    tensors: Tensors
    best: Best | None


def upgraded(tensors: Tensors) -> Tensors:
    """Version 1 had `adam.PARAMETER.KEY`, and one `adam.step` for all parameters."""
    step = tensors.pop("adam.step", None)
    for name in section(tensors, "adam.") if step is not None else ():
        tensors[f"optimizer.{name}"] = tensors.pop(f"adam.{name}")
        tensors[f"optimizer.{name.rpartition('.')[0]}.step"] = step  # type: ignore[assignment]
    return tensors


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._damaged: set[Path] = set()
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
                best = header["best"] and Best(**header["best"], weights=section(tensors, "best."))
                return Checkpoint(header["step"], upgraded(tensors), best)
            except ValueError as error:
                self._damaged.add(path)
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
        step, tensors, best = checkpoint.step, checkpoint.tensors, checkpoint.best
        header = {"step": step, "best": best and {"step": best.step, "scores": best.scores}}
        if best:
            tensors = tensors | {f"best.{name}": tensor for name, tensor in best.weights.items()}
        floats = (tensor for tensor in tensors.values() if tensor.dtype == torch.float32)
        if not all(np.isfinite(tensor.numpy()).all() for tensor in floats):
            raise ScnetError(f"The weights are not finite at step {step}. {self.kept()}")
        path = self.folder / f"step-{step:09d}.safetensors"
        try:
            write_tensors(path, FORMAT, tensors, header)
        except OSError as error:
            raise ScnetError(f"Step {step} could not be saved: {error}. {self.kept()}") from None
        self._damaged.discard(path)
        whole = [other for other in self.paths() if other not in self._damaged]
        drafts_of_killed_jobs = [*self.folder.glob(".*.partial"), *self.folder.glob(".tmp*")]
        for stale in *whole[KEPT:], *self._damaged, *drafts_of_killed_jobs:
            stale.unlink(missing_ok=True)

    def kept(self) -> str:
        paths = [path for path in self.paths() if path not in self._damaged]
        return f"The last good checkpoint is {paths[0]}." if paths else "No checkpoint was saved."
