"""The matrix product that scoring spends most of its time in."""

from torch import Tensor
from torch.nn.functional import linear

from scnet.runtime.hardware import AVX512


def dot_products(left: Tensor, right: Tensor) -> Tensor:
    """(M, D) and (N, D) in fp32 give (M, N)."""
    if AVX512 and left.is_cpu and right.numel():
        return linear(left.to_mkldnn(), right).to_dense()
    return left @ right.T
