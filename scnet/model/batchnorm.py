"""BatchNorm's statistics over all ranks, on any backend. torch's SyncBatchNorm needs a GPU."""

import torch
from torch import Tensor, nn

from scnet.ranks import Ranks


def batch_statistics(
    values: Tensor, running: tuple[Tensor, Tensor], momentum: float, ranks: Ranks
) -> tuple[Tensor, Tensor]:
    """Mean and variance (C,) of every rank's `values` (..., C). Updates the running pair."""
    values = values.flatten(0, -2)
    mean = values.mean(0)
    variance = (values - mean).square().mean(0)
    if ranks.size > 1:
        # In float64, taking the squared mean off again loses nothing.
        moments = torch.stack([mean.double(), variance + mean.double().square()])
        first, second = ranks.sum(moments) / ranks.size
        mean, variance = first.to(values.dtype), (second - first.square()).to(values.dtype)
    count = len(values) * ranks.size
    with torch.no_grad():
        running[0].lerp_(mean, momentum)
        running[1].lerp_(variance * count / (count - 1), momentum)
    return mean, variance


class SharedBatchNorm(nn.BatchNorm2d):
    ranks: Ranks

    def forward(self, input: Tensor) -> Tensor:
        normalised = self.over_ranks(input) if self.training else super().forward(input)
        # Some of timm's BatchNorms have their activation in them.
        return self.act(normalised) if "act" in self._modules else normalised  # type: ignore[operator]

    def over_ranks(self, input: Tensor) -> Tensor:
        assert self.running_mean is not None and self.running_var is not None and self.momentum
        maps = input.permute(0, 2, 3, 1).to(self.weight.dtype)
        running = self.running_mean, self.running_var
        mean, variance = batch_statistics(maps, running, self.momentum, self.ranks)
        scale = self.weight * (variance + self.eps).rsqrt()
        return (
            torch.addcmul(self.bias - mean * scale, maps, scale).to(input.dtype).permute(0, 3, 1, 2)
        )
