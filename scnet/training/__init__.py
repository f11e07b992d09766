"""The training loop, its engines, checkpoints and run folder."""

import signal
from collections.abc import Callable
from functools import partial
from math import gcd
from pathlib import Path

from scnet.config import Config, flatten, load_config
from scnet.distributed.launch import Placement, on_local_ranks
from scnet.distributed.signals import StopRequest, handling
from scnet.errors import StoppedError, UserError
from scnet.storage.history import Watcher

type Metrics = dict[str, dict[str, dict[str, float]]]
"""Scores under `test` and `val`, as in metrics.json."""


def train(config: Config, out: str | Path, nproc: int = 1) -> Metrics:
    """What `scnet train` does: on `nproc` new ranks, or as the rank that a launcher started."""
    return on_ranks(partial(train_rank, config, Path(out)), config, nproc)


def on_ranks[Result](work: Callable[[Placement], Result], config: Config, nproc: int) -> Result:
    if nproc < 1:
        raise UserError(f"`--nproc` is {nproc}, but must be 1 or more.")
    placement = Placement.from_launcher()
    check_divides(load_config(flatten(config)), max(nproc, placement.size))
    return on_local_ranks(nproc, work) if nproc > 1 else work(placement)


def train_rank(
    config: Config, out: Path, placement: Placement, watch: Watcher | None = None
) -> Metrics:
    stop = StopRequest()
    with handling(stop, signal.SIGTERM, signal.SIGUSR1):
        # Only now is torch imported, which a process that just starts ranks never needs.
        from scnet.distributed.process_group import join
        from scnet.training.run import Run

        if stop.made and placement.size > 1:  # the others may be gone, and would be waited for
            raise StoppedError("Stopped before the ranks met. The same command resumes.")
        with join(config.train, placement) as ranks:
            return Run(config, out, ranks).run(stop, watch)


def check_divides(config: Config, ranks: int) -> None:
    batch = config.batch
    if batch.size % (ranks * config.train.accumulate) == 0:
        return
    if batch.size % ranks == 0:
        raise UserError(
            f"{config.train.accumulate} micro-batches of a batch of {batch.size} do not divide "
            f"among {ranks} ranks. Lower train.accumulate."
        )
    stride = ranks // gcd(ranks, batch.instances)
    below = batch.identities // stride * stride
    fitting = " or ".join(str(count) for count in (below, below + stride) if count >= 2)
    divisors = [count for count in range(1, batch.size + 1) if batch.size % count == 0]
    nearest = " or ".join(map(str, sorted(sorted(divisors, key=lambda n: abs(n - ranks))[:2])))
    raise UserError(
        f"A batch of {batch.identities} x {batch.instances} does not divide among {ranks} ranks. "
        f"Set batch.identities to {fitting}, or use {nearest} ranks."
    )
