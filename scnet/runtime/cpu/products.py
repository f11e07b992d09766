"""The matrix product that scoring spends most of its time in."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import linear

from .features import AVX512

CACHED_ROWS = 1024
"""Of the right side at a time. MKL is slower on a whole gallery, above all with few queries."""


def dot_products(left: Tensor, right: Tensor) -> Tensor:
    """(M, D) and (N, D) in fp32 give (M, N)."""
    if not left.is_cpu or not right.numel():
        return left @ right.T
    if AVX512:
        return linear(left.to_mkldnn(), right).to_dense()
    # numpy fits this into the hole that the last one left. torch's aligned blocks grow the heap.
    products = torch.from_numpy(np.empty((len(left), len(right)), np.float32))
    for rows, out in zip(right.split(CACHED_ROWS), products.split(CACHED_ROWS, 1), strict=True):
        torch.mm(left, rows.T, out=out)
    return products
