"""The training loop."""

from collections.abc import Iterator
from dataclasses import dataclass

from scnet.data.loader import Batch
from scnet.errors import ScnetError, StoppedError
from scnet.ranks import Ranks
from scnet.tensors import snapshot
from scnet.training.checkpoints import Checkpoint, Checkpoints
from scnet.training.engine import Engine
from scnet.training.monitor import Monitor
from scnet.training.schedule import Schedule
from scnet.training.selection import Selection
from scnet.training.signals import StopRequest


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
            monitor.record(self.engine.step(batch, schedule.rate(step)))
            stopping = self.ranks.any(self.stop.made)
            if (schedule.logs(step) or stopping) and (bad_step := monitor.log(step)):
                cause = f"The loss is not finite at step {bad_step}; try a lower optimizer.lr."
                self.give_up(ScnetError, cause)
            # Saving comes first, so that a validation that fails costs no training.
            validates = schedule.validates(step) and self.selection.split
            if schedule.saves(step) or validates or stopping:
                self.save(step)
            if stopping:
                self.give_up(StoppedError, f"Stopped at step {step}. The same command resumes.")
            if validates:
                self.selection.validate(step)
        with self.ranks.together():
            self.checkpoints.wait()

    def save(self, step: int) -> None:
        """Copies the state to the leader's memory. It is written while the next steps run."""
        tensors = snapshot(pair for pair in self.engine.state() if self.ranks.leads)
        with self.ranks.together():
            if self.ranks.leads:
                self.checkpoints.save(Checkpoint(step, tensors, self.selection.best))

    def give_up(self, kind: type[ScnetError], cause: str) -> None:
        with self.ranks.together():
            self.checkpoints.wait()
            raise kind(f"{cause} {self.checkpoints.kept()}")
