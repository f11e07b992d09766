"""An exponential moving average of the weights."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from scnet.runtime.tensors import Tensors


@contextmanager
def preserving(tensors: Iterable[Tensor], where: str | None = None) -> Iterator[None]:
    """Puts the tensors' values back after the block. `where` is the device for the copies."""
    pairs = [(t, t.detach().to(where or t.device, copy=True)) for t in tensors]
    try:
        yield
    finally:
        for tensor, values in pairs:
            tensor.detach().copy_(values)


class WeightAverage:
    """Of the trained parameters and the running statistics. With a decay of 0 it does nothing."""

    def __init__(self, module: nn.Module, decay: float) -> None:
        trained = {name: p for name, p in module.named_parameters() if p.requires_grad}
        running = {name: b for name, b in module.named_buffers() if "running_" in name}
        self.live: Tensors = trained | running if decay else {}
        self.means = {name: tensor.detach().clone() for name, tensor in self.live.items()}
        self.decay, self.updates = decay, torch.zeros((), dtype=torch.int64)

    @torch.no_grad()
    def update(self) -> None:
        if self.live:
            # At first it is the plain mean, so that the starting weights do not linger.
            weight = max(1 - self.decay, 1 / int(self.updates.add_(1)))
            torch._foreach_lerp_(list(self.means.values()), list(self.live.values()), weight)

    def state(self) -> Tensors:
        return self.means | {"updates": self.updates} if self.live else {}

    @contextmanager
    def applied(self) -> Iterator[None]:
        """The module has the averages for its weights while the block lasts."""
        with preserving(self.live.values(), "cpu"):
            for name, tensor in self.live.items():
                tensor.detach().copy_(self.means[name])
            yield
