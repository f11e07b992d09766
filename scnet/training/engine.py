"""One optimiser step on the tuned path, for one rank or under DDP."""

import os
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from scnet.config import Config, OptimizerConfig
from scnet.data.loader import Batch
from scnet.model.objective import Objective
from scnet.runtime.hardware import keep_freed_memory
from scnet.tensors import Tensors, section

MOMENTS = ("exp_avg", "exp_avg_sq")


def tune_backends(device: torch.device, deterministic: bool) -> None:
    if device.type == "cpu":
        keep_freed_memory(all_of_it=True)
        return
    if deterministic:
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(deterministic)
    torch.backends.cudnn.benchmark = not deterministic


@contextmanager
def preserving(tensors: Iterable[Tensor], where: str | None = None) -> Iterator[None]:
    """Puts the tensors' values back after the block. `where` is the device for the copies."""
    pairs = [(t, t.detach().to(where or t.device, copy=True)) for t in tensors]
    try:
        yield
    finally:
        for tensor, values in pairs:
            tensor.detach().copy_(values)


def parameter_groups(
    parameters: dict[str, nn.Parameter], recipe: OptimizerConfig
) -> list[dict[str, Any]]:
    """As few as there can be: each costs a kernel launch."""
    groups = defaultdict(list)
    for name, parameter in parameters.items():
        share = recipe.backbone_share if name.startswith("backbone.") else 1.0
        # Decay alone would drive CAL's classifier to 0 before it starts to learn.
        groups[share, 0.0 if name.startswith("outfits.") else recipe.weight_decay].append(parameter)
    return [
        {"params": p, "share": share, "weight_decay": decay} for (share, decay), p in groups.items()
    ]


class Engine:
    """Its state has the same names and shapes on any engine and any number of ranks."""

    def __init__(self, objective: Objective, config: Config, device: torch.device) -> None:
        tune_backends(device, config.train.deterministic)
        self.network = objective.to(device).train().network
        self.parameters = {n: p for n, p in self.network.named_parameters() if p.requires_grad}
        self.optimizer = torch.optim.Adam(
            parameter_groups(self.parameters, config.optimizer), fused=True
        )
        self.scaler = torch.amp.GradScaler(device.type, enabled=objective.dtype == torch.float16)
        self.module, self.device, self.compiled = objective, device, False
        self.recomputes = config.model.checkpointing
        self.objective = self.distribute(objective, config)

    def compile(self) -> None:
        """Compiles `forward`, and not the hooks that an engine puts around it."""
        torch.compiler.reset()  # or a process that trains many models would hit the limit
        mode = "reduce-overhead" if self.device.type == "cuda" else None
        vars(self.module)["forward"] = torch.compile(
            self.module.forward, fullgraph=True, dynamic=False, mode=mode
        )
        self.compiled = True

    def uncompile(self) -> None:
        vars(self.module).pop("forward", None)
        torch.compiler.reset()  # frees the CUDA graphs' memory
        self.compiled = False

    def distribute(self, objective: Objective, config: Config) -> nn.Module:
        if objective.ranks.size == 1:
            return objective
        # torch 2.11 lacks the new name of `broadcast_buffers`.
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            return DistributedDataParallel(
                objective, broadcast_buffers=False, gradient_as_bucket_view=True
            )

    def step(self, batch: Batch, rate: float) -> dict[str, Tensor]:
        """Updates the weights and returns this rank's losses, which stay on the device."""
        for group in self.optimizer.param_groups:
            group["lr"] = rate * group["share"]
        if self.compiled:
            torch.compiler.cudagraph_mark_step_begin()
        losses = self.objective(*batch)
        # An eager backward pass that computes activations again also updates BatchNorm again.
        with preserving(self.module.buffers() if self.recomputes and not self.compiled else ()):
            self.descend(losses["total"])
        return losses

    def local_losses(self, batch: Batch) -> dict[str, Tensor]:
        """The step's forward pass, for gradients that are neither exchanged nor applied."""
        with getattr(self.objective, "no_sync", nullcontext)():
            return self.objective(*batch)

    def descend(self, loss: Tensor) -> None:
        self.scaler.scale(loss).backward()
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()

    def moment(self, parameter: nn.Parameter, key: str) -> Tensor:
        return self.optimizer.state[parameter][key]

    def assign(self, parameter: nn.Parameter, value: Tensor, moments: Tensors) -> None:
        for key, moment in moments.items():
            self.moment(parameter, key).copy_(moment)

    def state(self) -> Iterator[tuple[str, Tensor]]:
        """The tensors themselves, not copies. Every rank must go through all of them."""
        yield from self.network.state_dict(prefix="model.").items()
        yield "adam.step", next(iter(self.optimizer.state.values()))["step"]
        for name, parameter in self.parameters.items():
            yield from ((f"adam.{name}.{key}", self.moment(parameter, key)) for key in MOMENTS)
        yield from ((f"scaler.{k}", torch.tensor(v)) for k, v in self.scaler.state_dict().items())

    def load(self, state: Tensors, any_batch: Batch) -> None:
        # A first step differs from the later ones: Adam makes its moments in it, and DDP chooses
        # the order in which it adds gradients. So one is taken, and then overwritten.
        self.step(any_batch, 0.0)
        self.network.load_state_dict(section(state, "model."))
        for name, parameter in self.parameters.items():
            moments = {key: state[f"adam.{name}.{key}"] for key in MOMENTS}
            self.assign(parameter, state[f"model.{name}"], moments)
        for counters in self.optimizer.state.values():
            counters["step"].copy_(state["adam.step"])
        if scaler := section(state, "scaler."):
            self.scaler.load_state_dict({key: value.item() for key, value in scaler.items()})
