"""The training loop."""

from collections.abc import Iterator

from scnet.data.loader import Batch
from scnet.tensors import section
from scnet.training.checkpoints import Checkpoint, Checkpoints
from scnet.training.engine import Engine
from scnet.training.monitor import DivergedError, Monitor
from scnet.training.schedule import Schedule
from scnet.training.selection import Best, Selection


def fit(
    engine: Engine,
    batches: Iterator[Batch],
    done: int,
    schedule: Schedule,
    monitor: Monitor,
    selection: Selection,
    checkpoints: Checkpoints,
) -> None:
    """Takes one step for each batch, after the `done` steps that the engine has behind it."""
    try:
        for step, batch in enumerate(monitor.timed(batches), done + 1):
            monitor.record(engine.step(batch, schedule.rate(step)))
            if schedule.logs(step):
                monitor.log(step)
            if schedule.validates(step):
                selection.validate(step)
            if schedule.saves(step):
                checkpoints.save(capture(step, engine, selection))
    except DivergedError as error:
        checkpoints.wait()
        raise DivergedError(f"{error} {checkpoints.kept()}") from None
    finally:
        checkpoints.wait()


def capture(step: int, engine: Engine, selection: Selection) -> Checkpoint:
    if (best := selection.best) is None:
        return Checkpoint(step, engine.state(), None)
    weights = {f"best.{name}": tensor for name, tensor in best.weights.items()}
    return Checkpoint(step, engine.state() | weights, {"step": best.step, "scores": best.scores})


def restore(checkpoint: Checkpoint, engine: Engine, selection: Selection) -> None:
    engine.load(checkpoint.tensors)
    if checkpoint.best:
        selection.best = Best(**checkpoint.best, weights=section(checkpoint.tensors, "best."))
