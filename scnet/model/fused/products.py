"""Matrix products that are each one pass over their rows on a GPU. A CPU takes the plain steps."""

from math import gcd

import torch
from torch import Tensor
from torch.library import custom_op


@custom_op("scnet::affine_product", mutates_args=())
def affine_product(
    left: Tensor,
    right: Tensor,
    scale: Tensor | None,
    shift: Tensor | None,
    addend: Tensor | None,
    relu: bool,
) -> Tensor:
    """`left @ right * scale + shift + addend`, and then ReLU if asked for."""
    if left.is_cuda:
        from scnet.model.fused.kernel import product

        return product(left, right, scale, shift, addend, relu)[0]
    out = widened(left) @ widened(right) * (1 if scale is None else scale)
    out = sum((term for term in (shift, addend) if term is not None), out)
    return (out.relu() if relu else out).to(left.dtype)


@custom_op("scnet::gated_product", mutates_args=())
def gated_product(
    left: Tensor, right: Tensor, addend: Tensor, gate: Tensor
) -> tuple[Tensor, Tensor]:
    """`left @ right + addend` where `gate` is positive and 0 elsewhere, and its column sums."""
    if left.is_cuda:
        from scnet.model.fused.kernel import product

        out, sums = product(left, right, addend=addend, gate=gate)
        return out, sums.sum(0)
    return gated((widened(left) @ widened(right) + addend).to(left.dtype), gate)


def gated(values: Tensor, gate: Tensor) -> tuple[Tensor, Tensor]:
    out = values.where(gate > 0, 0)
    return out, widened(out).sum(0)


def parts_of(count: int, a: int, b: int) -> int:
    return gcd(count, min(128, max(1, 2**21 // (a * b))))


@custom_op("scnet::cross_product", mutates_args=())
def cross_product(left: Tensor, right: Tensor) -> Tensor:
    """`left.T @ right` of two tall matrices, not rounded to their precision."""
    if not left.is_cuda:
        return widened(left).T @ widened(right)
    # A small result has too few tiles to fill a GPU, so bands of rows are multiplied apart.
    bands = parts_of(len(left), left.shape[1], right.shape[1])
    left, right = (each.unflatten(0, (bands, -1)) for each in (left, right))
    return torch.bmm(left.mT, right, torch.float32).sum(0)


def widened(values: Tensor) -> Tensor:
    return values.to(torch.promote_types(values.dtype, torch.float32))


# The compiler needs the shapes of the results.
affine_product.register_fake(lambda left, right, *_: left.new_empty(len(left), right.shape[1]))
gated_product.register_fake(lambda left, right, addend, gate: gated(addend, gate))
cross_product.register_fake(lambda left, right: widened(left).T @ widened(right))
