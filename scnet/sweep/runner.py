"""Running trials on a Ray that is started, or joined, only once there is work."""

import shutil
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from scnet.config import Config
from scnet.console import say, warn
from scnet.device import pick_device
from scnet.sweep.ray_session import ray_session
from scnet.sweep.trial import LOG, OUTCOME, Outcome, Trial

if TYPE_CHECKING:
    from scnet.sweep.scheduling import Shape


@dataclass
class Runner:
    out: Path
    total: int
    ranks: int
    cpus: int | None
    gpus: float | None
    address: str | None
    config: Config
    session: ExitStack
    own_code: bool = False

    @cached_property
    def shape(self) -> "Shape":
        device = self.config.train.device
        if self.address is None and self.gpus is None:
            pick_device(device)  # refuses a GPU that cannot be used, which Ray might not list
        self.session.enter_context(ray_session(self.address, self.out, self.own_code))
        self.session.callback(shutil.rmtree, self.out / "ray", ignore_errors=True)
        (self.out / "ray").mkdir(exist_ok=True)
        import ray

        from scnet.sweep.scheduling import fit_shape

        wanted = device == "cuda" or (device == "auto" and "GPU" in ray.cluster_resources())
        shape = fit_shape(
            self.total, self.ranks, self.cpus, float(wanted) if self.gpus is None else self.gpus
        )
        each = f"{shape.ranks} x ({shape.cpus} CPU, {shape.gpus:g} GPU)"
        say(f"trials run {shape.at_once} at a time, each on {each}")
        return shape

    def run(
        self,
        places: dict[int, Trial],
        make: Callable[[int], Trial],
        after: Callable[[int], None] = lambda number: None,
    ) -> None:
        """`places` says where each numbered trial will leave its outcome."""
        if not places:
            return
        shape = self.shape
        from scnet.sweep.scheduling import run_trials

        def on_end(number: int, error: BaseException | None) -> None:
            trial = places[number]
            outcome = trial.outcome()
            if outcome is None or (error and outcome.status != "failed"):  # it could not say so
                cause = str(getattr(error, "cause", None) or error).strip().partition("\n")[0]
                trial.end(outcome := Outcome("failed", error=cause))
            if outcome.status == "failed":
                warn(f"{trial.folder.name} failed: {outcome.error} See {trial.folder / LOG}")
            else:
                say(f"{trial.folder.name} {outcome.status}")
            after(number)

        for trial in places.values():
            if not trial.is_over():
                (trial.folder / OUTCOME).unlink(missing_ok=True)
        run_trials(list(places), make, shape, self.out / "ray", on_end)
