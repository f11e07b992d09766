"""The training loop."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch

from scnet.data.loading.batch import Batch
from scnet.distributed.ranks import Ranks
from scnet.distributed.signals import StopRequest
from scnet.errors import ScnetError, StoppedError
from scnet.storage.tensors import snapshot
from scnet.training.checkpoints import Checkpoint, Checkpoints
from scnet.training.engine import Engine
from scnet.training.monitor import Monitor
from scnet.training.schedule import Schedule
from scnet.training.selection import Selection


@dataclass(frozen=True)
class Loop:
    engine: Engine
    schedule: Schedule
    selection: Selection
    checkpoints: Checkpoints
    ranks: Ranks
    stop: StopRequest

    def fit(self, batches: Iterator[Batch], done: int, monitor: Monitor) -> None:
        """Takes one step for each batch, after the `done` steps that the engine has behind it."""
        schedule = self.schedule
        for step, batch in enumerate(monitor.timed(batches), done + 1):
            self.seed(step)
            monitor.record(self.engine.step(batch, schedule.rate(step)))
            stopping = self.ranks.any(self.stop.made)
            if (schedule.logs(step) or stopping) and (bad_step := monitor.log(step)):
                cause = f"The loss is not finite at step {bad_step}; try a lower optimizer.lr."
                self.abort(ScnetError, cause)
            # Saving comes first, so that a validation that fails costs no training.
            validates = schedule.validates(step) and self.selection.splits
            if schedule.saves(step) or validates or stopping:
                self.save(step)
            if stopping:
                self.abort(StoppedError, f"Stopped at step {step}. The same command resumes.")
            if validates:
                self.selection.validate(step)
        with self.ranks.sync_errors():
            self.checkpoints.wait()

    def seed(self, step: int) -> None:
        """So that layers which draw from torch's generator, such as dropout, resume exactly."""
        seed = hash((self.schedule.config.train.seed, step, self.ranks.rank)) % 2**63
        torch.default_generator.manual_seed(seed)
        if self.engine.device.type == "cuda":
            torch.cuda.manual_seed(seed)

    def save(self, step: int) -> None:
        """Copies the state to rank 0's memory. It is written while the next steps run."""
        tensors = snapshot(pair for pair in self.engine.state() if self.ranks.is_main)
        with self.ranks.sync_errors():
            if self.ranks.is_main:
                self.checkpoints.save(Checkpoint(step, tensors, self.selection.best))

    def abort(self, kind: type[ScnetError], cause: str) -> None:
        with self.ranks.sync_errors():
            self.checkpoints.wait()
            raise kind(f"{cause} {self.checkpoints.kept()}")
