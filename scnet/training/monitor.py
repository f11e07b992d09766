"""Losses and speed, read from the device on logging steps only."""

from collections.abc import Callable, Iterator
from time import perf_counter

import torch
from torch import Tensor

from scnet.console import console, say
from scnet.data.loading.batch import Batch
from scnet.distributed.ranks import Ranks
from scnet.storage.history import Recorder
from scnet.training.schedule import Schedule

LINE_EVERY = 15
"""Seconds between progress lines, where there is no terminal for a bar."""


class Monitor:
    def __init__(
        self, schedule: Schedule, ranks: Ranks, write: Recorder, update_bar: Callable[..., None]
    ) -> None:
        self.schedule, self.ranks, self.write, self.update_bar = schedule, ranks, write, update_bar
        self._names: list[str] = []
        self._losses: list[Tensor] = []
        self._began = self._waited = 0.0
        self._last_line = perf_counter()

    def timed(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        """Passes the batches on, and counts the wait for them."""
        while True:
            asked = perf_counter()
            if not self._losses:  # so validation and saving, between readings, are not counted
                self._began, self._waited = asked, 0.0
            if (batch := next(batches, None)) is None:
                return
            self._waited += perf_counter() - asked
            yield batch

    def record(self, losses: dict[str, Tensor]) -> None:
        # A copy, since a CUDA graph writes the next step's losses over these.
        self._names = list(losses)
        self._losses.append(torch.stack(list(losses.values())).detach())
        self.update_bar(advance=1)

    def log(self, step: int) -> int | None:
        """Logs the means since the last reading, or returns the first step with no finite loss."""
        losses, self._losses = (
            self.ranks.all_reduce(torch.stack(self._losses)).cpu() / self.ranks.size,
            [],
        )
        now = perf_counter()
        elapsed = now - self._began
        if not (finite := losses.isfinite().all(1)).all():
            return step - len(losses) + 1 + int(finite.int().argmin())

        means = zip(self._names, losses.mean(0).tolist(), strict=True)
        values = {f"loss/{name}": mean for name, mean in means} | {
            "lr": self.schedule.rate(step),
            "epoch": step / self.schedule.steps_per_epoch,
            "samples_per_second": len(losses) * self.schedule.config.batch.size / elapsed,
            "data_wait": self._waited / elapsed,
        }
        self.write(step, values)
        note = (
            "loss {loss/total:.3f}, {samples_per_second:,.1f} samples/s, data wait {data_wait:.1%}"
        )
        self.update_bar(note=(note := note.format_map(values)))
        last = self.schedule.last_step
        if not console.is_terminal and (now - self._last_line > LINE_EVERY or step == last):
            left = (last - step) * elapsed / len(losses)
            say(f"step {step}/{last}: {note}, {left / 60:.1f} min left")
            self._last_line = now
        return None
