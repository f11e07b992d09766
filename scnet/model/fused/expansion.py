"""A bottleneck's last 1x1 convolution, BatchNorm, shortcut and ReLU as one matrix product.

For input rows X with mean m and covariance S, the convolution's output X W^T has the mean W m and
the variance diag(W S W^T). So BatchNorm's statistics come from the input, which is a quarter as
wide, and the output is never written unnormalised. The backward pass needs only X too.
"""

from typing import Any

import torch
from torch import Tensor

from scnet.model.fused.products import (
    affine_product,
    cross_product,
    gated,
    gated_product,
    widened,
)


class Expansion(torch.autograd.Function):
    """Gives BatchNorm's mean and variance, the block's output, and that times `following.T`.

    `following` is the first convolution of the next block, or None. With it, the backward pass
    adds the output's two gradients and applies ReLU's in one product.
    """

    @staticmethod
    def forward(
        ctx: Any,
        rows: Tensor,
        shortcut: Tensor | None,
        weight: Tensor,
        gamma: Tensor,
        beta: Tensor,
        eps: float,
        following: Tensor | None,
    ) -> tuple[Tensor, ...]:
        weight = weight.to(rows.dtype)
        centre = widened(rows).mean(0)
        covariance = cross_product(rows, rows) / len(rows) - centre.outer(centre)
        spread = widened(weight) @ covariance
        mean, variance = (weight * centre).sum(1), (weight * spread).sum(1).clamp_min(0)
        inverse_std = (variance + eps).rsqrt()
        scale = gamma * inverse_std
        ctx.relu = shortcut is not None
        out = affine_product(rows, weight.T, scale, beta - scale * mean, shortcut, ctx.relu)
        following = None if following is None else following.to(rows.dtype)
        ctx.save_for_backward(rows, out, weight, following, centre, spread, inverse_std, scale)
        ctx.mark_non_differentiable(mean, variance)
        return mean, variance, out, *([] if following is None else [out @ following.T])

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        rows, out, weight, following, centre, spread, inverse_std, scale = ctx.saved_tensors
        of_out, *of_next = (each.contiguous() for each in gradients[2:])
        if not ctx.relu:
            of_sum, of_beta, of_following = of_out, widened(of_out).sum(0), None
        elif following is None:
            (of_sum, of_beta), of_following = gated(of_out, out), None
        else:
            of_sum, of_beta = gated_product(of_next[0], following, of_out, out)
            of_following = cross_product(of_next[0], out)

        moment = cross_product(of_sum, rows) - of_beta.outer(centre)
        of_gamma = inverse_std * (moment * weight).sum(1)
        pull = (scale * inverse_std * of_gamma)[:, None]
        of_weight = scale[:, None] * moment - pull * spread

        # The rows' gradient has a direct part, and one through the variance. Its mean is 0.
        direct = (scale[:, None] * weight).to(rows.dtype)
        through_variance = weight.T @ (-pull / len(rows) * weight).to(rows.dtype)
        mean = (of_beta[:, None] * direct).sum(0) / len(rows)
        mean = mean + (centre[:, None] * through_variance).sum(0)
        of_rows = affine_product(rows, through_variance, None, -mean, None, False)
        of_rows = affine_product(of_sum, direct, None, None, of_rows, False)
        return of_rows, of_sum if ctx.relu else None, of_weight, of_gamma, of_beta, None, of_following
