"""BatchNorm's statistics over all ranks, on any backend. torch's SyncBatchNorm needs a GPU."""

from collections.abc import Iterable
from typing import Any

import torch
from timm.layers import BatchNormAct2d, SyncBatchNormAct
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from scnet.distributed.ranks import SINGLE_RANK, Ranks
from scnet.errors import UserError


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
    values: Tensor, running: tuple[Tensor, ...], momentum: float | Tensor, ranks: Ranks
) -> tuple[Tensor, Tensor]:
    """Mean and variance (C,) of every rank's `values` (..., C). Updates any running pair."""
    values = values.flatten(0, -2)
    mean, variance = Moments.apply(values)
    if ranks.size > 1:
        # In float64, taking the squared mean off again loses nothing.
        moments = torch.stack([mean.double(), variance + mean.double().square()])
        first, second = ranks.all_reduce(moments) / ranks.size
        mean, variance = first.to(values.dtype), (second - first.square()).to(values.dtype)
    count = len(values) * ranks.size
    with torch.no_grad():
        for average, new in zip(running, (mean, variance * count / (count - 1)), strict=False):
            average.lerp_(new, momentum)
    return mean, variance


class SharesStatistics(nn.Module):
    """A layer that takes its statistics over `ranks` by itself."""

    ranks = SINGLE_RANK


class SharedBatchNorm(nn.BatchNorm2d, SharesStatistics):
    """For input of any number of dimensions."""

    def _check_input_dim(self, input: Tensor) -> None:
        pass

    def forward(self, input: Tensor) -> Tensor:
        output = self.over_ranks(input) if self.training else super().forward(input)
        for name in "drop", "act":  # timm's BatchNormAct2d holds the layers that follow it
            output = getattr(self, name)(output) if name in self._modules else output
        return output

    def over_ranks(self, input: Tensor) -> Tensor:
        values = input.movedim(1, -1).to(torch.promote_types(input.dtype, torch.float32))
        running = tuple(t for t in (self.running_mean, self.running_var) if t is not None)
        momentum: Any = self.momentum
        if self.num_batches_tracked is not None:
            self.num_batches_tracked.add_(1)
            momentum = 1 / self.num_batches_tracked if momentum is None else momentum
        mean, variance = batch_statistics(values, running, momentum, self.ranks)
        scale = (variance + self.eps).rsqrt() * (1 if self.weight is None else self.weight)
        shift = (0 if self.bias is None else self.bias) - mean * scale
        return torch.addcmul(shift, values, scale).to(input.dtype).movedim(-1, 1)


SHAREABLE = {
    kind.forward
    for kind in (
        nn.BatchNorm1d,
        nn.SyncBatchNorm,
        BatchNormAct2d,
        SyncBatchNormAct,
        SharedBatchNorm,
    )
}


def share_statistics(layers: Iterable[tuple[str, nn.Module]], ranks: Ranks) -> None:
    """Has each BatchNorm among the layers take its statistics over all ranks, or refuses it."""
    for name, layer in layers:
        if type(layer).forward in SHAREABLE:
            layer.__class__ = SharedBatchNorm
        if isinstance(layer, SharesStatistics):
            layer.ranks = ranks
        elif layer.training and uses_batch_statistics(layer):
            raise UserError(
                f"{name} is a {type(layer).__name__}, whose statistics cannot be shared between "
                "ranks. Use torch's BatchNorm, or give `--train.sync_batchnorm false`."
            )


def uses_batch_statistics(layer: nn.Module) -> bool:
    tracks = getattr(layer, "running_var", None) is not None
    return isinstance(layer, _BatchNorm) or (tracks and "Frozen" not in type(layer).__name__)
