"""One optimiser step, on the tuned path."""

import os

import torch
from torch import Tensor

from scnet.config import Config
from scnet.data.loader import Batch
from scnet.device import keep_freed_memory
from scnet.model.objective import Objective
from scnet.tensors import Tensors, section, snapshot


def tune_backends(device: torch.device, deterministic: bool) -> None:
    if device.type == "cpu":
        keep_freed_memory()
        return
    if deterministic:
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(deterministic)
    torch.backends.cudnn.benchmark = not deterministic


class Engine:
    def __init__(self, objective: Objective, config: Config, device: torch.device) -> None:
        gpu = device.type == "cuda"
        tune_backends(device, config.train.deterministic)
        self.network = objective.to(device).train().network
        self.parameters = dict(self.network.named_parameters())
        self.optimizer = torch.optim.Adam(
            self.parameters.values(), weight_decay=config.optimizer.weight_decay, fused=True
        )
        self.scaler = torch.amp.GradScaler(device.type, enabled=objective.dtype == torch.float16)
        self.compiled = gpu if config.train.compile is None else config.train.compile
        self.objective = objective
        if self.compiled:
            objective.compile(
                fullgraph=True, dynamic=False, mode="reduce-overhead" if gpu else None
            )

    def step(self, batch: Batch, rate: float) -> dict[str, Tensor]:
        """Updates the weights and returns the losses, which stay on the device."""
        self.optimizer.param_groups[0]["lr"] = rate
        self.optimizer.zero_grad()
        if self.compiled:
            torch.compiler.cudagraph_mark_step_begin()
        losses = self.objective(*batch)
        self.scaler.scale(losses["total"]).backward()
        self.scaler.step(self.optimizer)
        self.scaler.update()
        return losses

    def state(self) -> Tensors:
        state = snapshot(self.network.state_dict(), "model.")
        for name, parameter in self.parameters.items():
            state |= snapshot(self.optimizer.state[parameter], f"adam.{name}.")
        return state | {f"scaler.{k}": torch.tensor(v) for k, v in self.scaler.state_dict().items()}

    def load(self, state: Tensors) -> None:
        self.network.load_state_dict(section(state, "model."))
        for name, parameter in self.parameters.items():
            # Fused Adam needs each moment laid out in memory as its parameter is.
            self.optimizer.state[parameter] = {
                key: (
                    torch.empty_like(parameter).copy_(v)
                    if v.dim()
                    else v.to(parameter.device, copy=True)
                )
                for key, v in section(state, f"adam.{name}.").items()
            }
        if scaler := section(state, "scaler."):
            self.scaler.load_state_dict({key: value.item() for key, value in scaler.items()})
