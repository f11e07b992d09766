"""One optimiser step of any method, on one rank or under DDP."""

import os
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from scnet.config import Config
from scnet.data.loading.batch import Batch
from scnet.methods.base import Method
from scnet.runtime.cpu import use_cpu_attention
from scnet.runtime.tensors import Tensors, section
from scnet.training.averaging import WeightAverage, preserving
from scnet.training.optimizer import OptimizerState, create_optimizer, parameter_groups


def tune_cuda(deterministic: bool) -> None:
    if deterministic:
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(deterministic)
    torch.backends.cudnn.benchmark = not deterministic


class Engine:
    """Its state has the same names and shapes on any engine and any number of ranks."""

    def __init__(self, method: Method, config: Config, device: torch.device) -> None:
        if device.type == "cuda":
            tune_cuda(config.train.deterministic)
        elif config.train.compile is not True:
            use_cpu_attention(method.backbone, method.dtype)
        self.method, self.config, self.device = method.to(device), config, device
        self.compiled = False
        self.parameters = {n: p for n, p in method.named_parameters() if p.requires_grad}
        self.optimizer = create_optimizer(
            parameter_groups(method, self.parameters, config), config.optimizer
        )
        self.optimizer_state = OptimizerState(self.optimizer, self.parameters)
        self.scaler = torch.amp.GradScaler(device.type, enabled=method.dtype == torch.float16)
        self.wrapped = self.distribute()
        self.average = WeightAverage(method, config.optimizer.average)

    def distribute(self) -> nn.Module:
        if self.method.ranks.size == 1:
            return self.method
        # torch 2.11 lacks the new name of `broadcast_buffers`.
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            return DistributedDataParallel(
                self.method,
                broadcast_buffers=False,
                gradient_as_bucket_view=True,
                find_unused_parameters=bool(self.config.own_code),
            )

    def compile(self) -> None:
        """Compiles `forward`, and not the hooks that an engine puts around it."""
        torch.compiler.reset()  # or a process that trains many models would hit the limit
        # Replaying a CUDA graph would overwrite the gradients of the micro-batch before.
        graphs = self.device.type == "cuda" and self.config.train.accumulate == 1
        vars(self.method)["forward"] = torch.compile(
            self.method.forward,
            fullgraph=True,
            dynamic=False,
            mode="reduce-overhead" if graphs else None,
        )
        self.compiled = True

    def uncompile(self) -> None:
        vars(self.method).pop("forward", None)
        torch.compiler.reset()  # frees the CUDA graphs' memory
        self.compiled = False

    def step(self, batch: Batch, rate: float) -> dict[str, Tensor]:
        """Updates the weights and returns this rank's losses, which stay on the device."""
        for group in self.optimizer.param_groups:
            group["lr"] = rate * group["lr_scale"]
        if self.compiled:
            torch.compiler.cudagraph_mark_step_begin()
        # An eager backward pass that computes activations again also updates BatchNorm again.
        recomputes = self.config.model.checkpointing and not self.compiled
        micro_batches, found = batch.chunk(self.config.train.accumulate), []
        for micro_batch in micro_batches:
            is_last = micro_batch is micro_batches[-1]
            with nullcontext() if is_last else self.no_sync():
                found.append(self.wrapped(micro_batch))
                with preserving(self.method.buffers() if recomputes else ()):
                    self.backward_and_step(found[-1]["total"], is_last)
        self.average.update()
        if len(found) == 1:
            return found[0]
        return {name: torch.stack([each[name] for each in found]).mean() for name in found[0]}

    def no_sync(self) -> AbstractContextManager[object]:
        return getattr(self.wrapped, "no_sync", nullcontext)()

    def backward_and_step(self, loss: Tensor, is_last: bool) -> None:
        """Adds a micro-batch's gradients and, after the last one, updates the weights."""
        self.scaler.scale(loss / self.config.train.accumulate).backward()
        if is_last:
            self.scaler.step(self.optimizer)
            self.scaler.update()
            self.optimizer.zero_grad()

    def local_losses(self, batch: Batch) -> dict[str, Tensor]:
        """A forward pass, for gradients that are neither exchanged nor applied."""
        with self.no_sync():
            return self.wrapped(batch)

    def state(self) -> Iterator[tuple[str, Tensor]]:
        """The tensors themselves, not copies. Every rank must go through all of them."""
        yield from self.method.state_dict(prefix="model.").items()
        yield from ((f"optimizer.{name}", value) for name, value in self.optimizer_state.items())
        yield from ((f"average.{name}", value) for name, value in self.average.state().items())
        yield from ((f"scaler.{k}", torch.tensor(v)) for k, v in self.scaler.state_dict().items())

    def load(self, state: Tensors, any_batch: Batch) -> None:
        # A first step differs from the later ones: the optimiser makes its state in it, and DDP
        # chooses the order in which it adds gradients. So one is taken, and then overwritten.
        self.step(any_batch, 0.0)
        self.method.load_state_dict(section(state, "model."))
        self.optimizer_state.load(section(state, "optimizer."))
        for name, value in self.average.state().items():
            value.copy_(state[f"average.{name}"])
        if scaler := section(state, "scaler."):
            self.scaler.load_state_dict({key: value.item() for key, value in scaler.items()})
