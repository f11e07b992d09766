"""Placing trials on Ray: Tune for the trials, and Ray Train for one that has several ranks."""

import logging
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import ray
import ray.train
import torch
from ray import tune
from ray.train.backend import Backend, BackendConfig
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from scnet.device import release_memory
from scnet.distributed.launch import Placement
from scnet.errors import UserError
from scnet.sweep.trial import Trial
from scnet.tracking.uri import credentials


@dataclass(frozen=True)
class Shape:
    """What one trial takes: ranks, and CPUs and GPUs for each."""

    ranks: int
    cpus: int
    gpus: float
    at_once: int


def fit_shape(trials: int, ranks: int, cpus: int | None, gpus: float) -> Shape:
    """With no `cpus`, the trials that can run at once share the cores out."""
    have = ray.cluster_resources()
    room = min(
        have.get("CPU", 0) / (cpus or 1), have.get("GPU", 0) / gpus if gpus else float("inf")
    )
    at_once = min(trials, int(room + 1e-6) // ranks)
    if not at_once:
        raise UserError(
            f"A trial needs {ranks} x ({cpus or 1} CPU, {gpus:g} GPU), and Ray has "
            f"{have.get('CPU', 0):g} CPUs and {have.get('GPU', 0):g} GPUs in all."
        )
    # A rank cannot span nodes, so count on each node's cores, not on their sum.
    nodes = [n["Resources"] for n in ray.nodes() if n["Alive"]]
    cores = [int(node.get("CPU", 0)) for node in nodes]
    fair = max(n for n in range(1, max(cores) + 1) if sum(c // n for c in cores) >= at_once * ranks)
    if gpus:
        fair = min(
            fair, *(max(1, int(n.get("CPU", 0) * gpus / n["GPU"])) for n in nodes if "GPU" in n)
        )
    if (cpus or 1) > max(cores):
        raise UserError(f"A rank needs {cpus} CPUs, and Ray's largest node has {max(cores)}.")
    return Shape(ranks, cpus or fair, gpus, at_once)


class PeerGpus(Backend):
    """Starts no process group: ranks join as under any launcher. NCCL must see a node's GPUs."""

    share_cuda_visible_devices = True


class PeerGpusConfig(BackendConfig):
    backend_cls = PeerGpus


def run_rank(trial: Trial, shape: Shape, meeting: Path) -> None:
    from ray.train.torch import get_device

    torch.set_num_threads(shape.cpus)
    rank = ray.train.get_context().get_world_rank()
    trial.run(
        Placement(
            rank,
            shape.ranks,
            get_device().index or 0,
            meeting.as_uri(),
            ray.util.get_node_ip_address(),
        )
    )


def run_trial(trial: Trial, shape: Shape, scratch: Path) -> None:
    if not scratch.exists():
        raise UserError(f"This node cannot see {scratch}. `--out` must be on a shared file system.")
    if not shape.gpus:  # Ray leaves a node's GPUs visible to a task that asked for none
        config = replace(trial.config, train=replace(trial.config.train, device="cpu"))
        trial = replace(trial, config=config)
    if shape.ranks == 1:
        torch.set_num_threads(shape.cpus)
        trial.run(Placement())
        release_memory()
        return
    name, needs = uuid.uuid4().hex, {"CPU": shape.cpus, "GPU": shape.gpus}
    DataParallelTrainer(
        lambda: run_rank(trial, shape, scratch / f"{name}.rendezvous"),
        backend_config=PeerGpusConfig(),
        scaling_config=ray.train.ScalingConfig(
            num_workers=shape.ranks, use_gpu=bool(shape.gpus), resources_per_worker=needs
        ),
        run_config=ray.train.RunConfig(name=name, storage_path=str(scratch)),
    ).fit()


@dataclass
class OnEnd(tune.Callback):
    tell: Callable[[int, BaseException | None], None]

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self.tell(trial.config["number"], None)

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self.tell(trial.config["number"], trial.get_pickled_error() or trial.get_error())


def run_trials(
    numbers: Sequence[int],
    make: Callable[[int], Trial],
    shape: Shape,
    scratch: Path,
    on_end: Callable[[int, BaseException | None], None],
) -> None:
    """`make` is called on the worker, when a trial's turn has come. `on_end` is called here."""

    def trainable(choice: dict[str, int], job: Any) -> dict[str, bool]:
        make, environment = job
        run_trial(replace(make(choice["number"]), environment=environment), shape, scratch)
        return {"done": True}

    # With several ranks, Ray Train's workers hold the resources, and the trial only waits for them.
    needs = (
        {"CPU": shape.cpus, "GPU": shape.gpus} if shape.ranks == 1 else {"CPU": 0, "memory": 1e6}
    )
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    # Parameters stay in Ray's memory. A closure would be saved, and a runtime_env logged.
    with_job = tune.with_parameters(trainable, job=(make, credentials()))
    tune.Tuner(
        tune.with_resources(with_job, tune.PlacementGroupFactory([needs])),
        param_space={"number": tune.grid_search(list(numbers))},
        # A worker that is used again has imported torch already.
        tune_config=tune.TuneConfig(max_concurrent_trials=shape.at_once, reuse_actors=True),
        run_config=tune.RunConfig(storage_path=str(scratch), verbose=0, callbacks=[OnEnd(on_end)]),
    ).fit()
