"""A matrix product in Triton, which finishes each tile before it leaves the registers."""

import torch
import triton
import triton.language as tl
from torch import Tensor

TILE_ROWS = 128


@triton.jit
def product_kernel(  # type: ignore[no-untyped-def]
    left,
    right,
    scale,
    shift,
    addend,
    gate,
    out,
    sums,
    M,
    N: tl.constexpr,
    K: tl.constexpr,
    K_STRIDE: tl.constexpr,
    N_STRIDE: tl.constexpr,
    RELU: tl.constexpr,
    TILE_M: tl.constexpr,
    TILE_N: tl.constexpr,
    TILE_K: tl.constexpr,
):
    # Neighbouring programs share their rows of `left`, which so come from the cache.
    band = tl.program_id(0) // (N // TILE_N)
    rows = (band.to(tl.int64) * TILE_M + tl.arange(0, TILE_M))[:, None]
    columns = tl.program_id(0) % (N // TILE_N) * TILE_N + tl.arange(0, TILE_N)
    inside, tile = rows < M, tl.zeros((TILE_M, TILE_N), tl.float32)
    for start in range(0, K, TILE_K):
        inner = start + tl.arange(0, TILE_K)
        a = tl.load(left + rows * K + inner[None, :], inside, 0.0)
        b = tl.load(right + inner[:, None] * K_STRIDE + columns[None, :] * N_STRIDE)
        tile = tl.dot(a, b, tile)

    cells = rows * N + columns[None, :]
    if scale is not None:
        tile *= tl.load(scale + columns)[None, :]
    if shift is not None:
        tile += tl.load(shift + columns)[None, :]
    if addend is not None:
        tile += tl.load(addend + cells, inside, 0.0)
    if RELU:
        tile = tl.maximum(tile, 0.0, tl.PropagateNan.ALL)
    if gate is not None:
        tile = tl.where(tl.load(gate + cells, inside, 0.0) > 0, tile, 0.0)
    tile = tile.to(out.dtype.element_ty)
    tl.store(out + cells, tile, inside)
    if sums is not None:
        tl.store(sums + band * N + columns, tl.sum(tile.to(tl.float32), 0))


def tiling(width: int, depth: int, kind: str) -> dict[str, int]:
    return {"TILE_M": TILE_ROWS, "TILE_N": 64 if width % 128 else 128, "TILE_K": 64, "num_warps": 8, "num_stages": 3}


def product(
    left: Tensor,
    right: Tensor,
    scale: Tensor | None = None,
    shift: Tensor | None = None,
    addend: Tensor | None = None,
    relu: bool = False,
    gate: Tensor | None = None,
) -> tuple[Tensor, Tensor | None]:
    """All but `right` are contiguous. With a `gate`, also the column sums of each band of rows."""
    count, (depth, width) = len(left), right.shape
    tiles = tiling(width, depth, "gate" if gate is not None else "relu" if relu else "plain")
    bands = triton.cdiv(count, tiles["TILE_M"])
    out = left.new_empty(count, width)
    sums = None if gate is None else left.new_empty(bands, width, dtype=torch.float32)
    product_kernel[(bands * width // tiles["TILE_N"],)](
        left, right, scale, shift, addend, gate, out, sums, count, width, depth, *right.stride(), relu, **tiles
    )
    return out, sums
