"""BatchNorm's statistics over all ranks, on any backend. torch's SyncBatchNorm needs a GPU."""

from typing import Any

import torch
from torch import Tensor, nn

from scnet.ranks import Ranks


class Moments(torch.autograd.Function):
    """Mean and variance of the rows of (M, C). The backward pass reads them once, not six times."""

    @staticmethod
    def forward(ctx: Any, values: Tensor) -> tuple[Tensor, Tensor]:
        mean = values.mean(0)
        ctx.save_for_backward(values, mean)
        return mean, (values - mean).square_().mean(0)

    @staticmethod
    def backward(ctx: Any, of_mean: Tensor, of_variance: Tensor) -> Tensor:
        values, mean = ctx.saved_tensors
        slope = 2 * of_variance / len(values)
        return torch.addcmul(of_mean / len(values) - slope * mean, slope, values)


def batch_statistics(
    values: Tensor, running: tuple[Tensor, Tensor], momentum: float, ranks: Ranks
) -> tuple[Tensor, Tensor]:
    """Mean and variance (C,) of every rank's `values` (..., C). Updates the running pair."""
    values = values.flatten(0, -2)
    mean, variance = Moments.apply(values)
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
