"""The BGAP and BNNeck classifiers, in a form that never builds the (N, I, H, W) activation map."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from scnet.model.batchnorm import SharesStatistics, batch_statistics

MOMENTUM, EPSILON = 0.1, 1e-5


class ProductAndRows(torch.autograd.Function):
    """`vectors @ weight.T` and `weight[rows]`, with one gradient (I, C) and not a sum of two."""

    @staticmethod
    def forward(ctx: Any, vectors: Tensor, weight: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        ctx.save_for_backward(vectors, weight, rows)
        return (weight @ vectors.T).T, weight[rows]

    @staticmethod
    def backward(ctx: Any, of_product: Tensor, of_rows: Tensor) -> tuple[Tensor, Tensor, None]:
        vectors, weight, rows = ctx.saved_tensors
        return of_product @ weight, (of_product.T @ vectors).index_add_(0, rows, of_rows), None


class Classified(NamedTuple):
    logits: Tensor
    """(N, I)"""
    normalised: Tensor
    """(N, C), after the BatchNorm."""
    weight: Tensor
    offset: Tensor
    """(N, C) and (N,): the true identity's logit is `weight @ pooled + offset`."""


class Classifier(SharesStatistics):
    """BatchNorm and a linear layer over I identities.

    BGAP normalises the map, applies the layer to every cell and then pools. BNNeck pools first.
    Given its statistics BatchNorm is `a * F + b`, so pooling commutes with both steps, and the two
    differ only in whether those statistics are over cells or over pooled vectors.
    """

    running_mean: Tensor
    running_var: Tensor

    def __init__(
        self,
        channels: int,
        identities: int,
        bias: bool = True,
        std: float | None = None,
        norm: bool = True,
    ) -> None:
        """`std` is that of the layer's first weights. Without `norm`, BatchNorm is the identity."""
        super().__init__()
        self.norm = norm
        self.scale = nn.Parameter(torch.empty(channels).normal_(1.0, 0.02 * norm), norm)
        self.shift = nn.Parameter(torch.zeros(channels), norm)
        self.linear = nn.Linear(channels, identities, bias)
        if std:
            nn.init.normal_(self.linear.weight, std=std)
        self.register_buffer("running_mean", torch.zeros(channels))
        self.register_buffer("running_var", torch.ones(channels))

    def forward(self, pooled: Tensor, identity: Tensor, maps: Tensor | None = None) -> Classified:
        """Of vectors (N, C). Given the `maps` (N, H, W, C) whose means they are, it is BGAP."""
        mean, variance = running = self.running_mean, self.running_var
        if self.training and self.norm:
            values = pooled if maps is None else maps
            mean, variance = batch_statistics(values, running, MOMENTUM, self.ranks)
        a, b = self.affine(mean, variance)
        normalised, bias = a * pooled + b, self.linear.bias
        logits, true_weight = ProductAndRows.apply(normalised, self.linear.weight, identity)
        offset = (true_weight * b).sum(-1)
        if bias is not None:
            # Unlike indexing, index_select adds up its gradient in a fixed order on a CPU.
            offset, logits = offset + bias.index_select(0, identity), logits + bias
        return Classified(logits, normalised, true_weight * a, offset)

    def affine(self, mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
        a = self.scale * (variance + EPSILON).rsqrt()
        return a, self.shift - a * mean

    def neck(self) -> Tensor:
        """(2, C): the BatchNorm's scale and shift at test time."""
        return torch.stack(self.affine(self.running_mean, self.running_var)).detach()


def activation_map(maps: Tensor, classified: Classified) -> Tensor:
    """The paper's E[t], (N, H, W): what each cell adds to the true identity's logit."""
    weight = classified.weight
    if weight.shape[1] > maps.shape[3]:  # `max+avg` has two weights for each channel
        weight = weight.unflatten(1, (2, -1)).sum(1)
    return (maps * weight[:, None, None]).sum(-1) + classified.offset[:, None, None]
