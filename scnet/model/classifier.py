"""The BGAP and BNNeck classifiers, in a form that never builds the (N, I, H, W) activation map."""

from typing import Any

import torch
from torch import Tensor, nn

from scnet.model.batchnorm import batch_statistics
from scnet.ranks import ALONE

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


class Classifier(nn.Module):
    """BatchNorm and a linear layer over I identities.

    BGAP normalises the map, applies the layer to every cell and then pools. BNNeck pools first.
    Given its statistics BatchNorm is `a * F + b`, so pooling commutes with both steps, and the two
    differ only in whether those statistics are over cells or over pooled vectors.
    """

    running_mean: Tensor
    running_var: Tensor

    def __init__(self, channels: int, identities: int, over_cells: bool) -> None:
        super().__init__()
        self.over_cells, self.ranks = over_cells, ALONE
        self.scale = nn.Parameter(torch.empty(channels).normal_(1.0, 0.02))
        self.shift = nn.Parameter(torch.zeros(channels))
        self.linear = nn.Linear(channels, identities)
        self.register_buffer("running_mean", torch.zeros(channels))
        self.register_buffer("running_var", torch.ones(channels))

    def forward(self, features: Tensor, pooled: Tensor, identity: Tensor) -> tuple[Tensor, ...]:
        """Takes the map (N, H, W, C), its mean over cells (N, C) and the identities (N,).

        Returns the logits (N, I), the normalised vectors (N, C) and, for the true identities,
        the weights (N, C) and the offsets (N,) that `activation_map` takes.
        """
        mean, variance = running = self.running_mean, self.running_var
        if self.training:
            values = features if self.over_cells else pooled
            mean, variance = batch_statistics(values, running, MOMENTUM, self.ranks)
        a, b = self.affine(mean, variance)
        normalised, bias = a * pooled + b, self.linear.bias
        product, true_weight = ProductAndRows.apply(normalised, self.linear.weight, identity)
        # Unlike indexing, index_select adds up its gradient in a fixed order on a CPU.
        offset = (true_weight * b).sum(-1) + bias.index_select(0, identity)
        return product + bias, normalised, true_weight * a, offset

    def affine(self, mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
        a = self.scale * (variance + EPSILON).rsqrt()
        return a, self.shift - a * mean


def activation_map(features: Tensor, weight: Tensor, offset: Tensor) -> Tensor:
    """The paper's E[t], (N, H, W): what each cell adds to the true identity's logit."""
    return (features * weight[:, None, None]).sum(-1) + offset[:, None, None]
