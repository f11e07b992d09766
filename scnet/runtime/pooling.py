"""From a backbone's features to the vectors that make up an embedding."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

GEM_POWER = 3


class Features(NamedTuple):
    """What a backbone gives for N images, in fp32."""

    maps: Tensor
    """(N, h, w, C), or (N, K, 1, C) where a ViT has kept K patches."""
    token: Tensor | None
    """(N, C), a ViT's class token."""
    grid: tuple[int, int]
    """The whole map's h and w."""
    cells: Tensor | None = None
    """(N, K): where the kept patches lie in the grid, counted row by row."""


def pool(features: Features, pooling: str) -> Tensor:
    """(N, C), or (N, 2C) for `max+avg`. Features with no class token give their mean for it."""
    maps = features.maps
    if pooling == "token" and features.token is not None:
        return features.token
    if pooling == "gem":
        return maps.clamp(min=1e-6).pow(GEM_POWER).mean((1, 2)).pow(1 / GEM_POWER)
    mean = maps.mean((1, 2))
    return torch.cat([maps.amax((1, 2)), mean], 1) if pooling == "max+avg" else mean


def pool_stripes(features: Features, count: int) -> list[Tensor]:
    """The mean (N, C) of each of `count` horizontal stripes, from the top."""
    if not count:
        return []
    (height, width), maps, cells = features.grid, features.maps.flatten(1, 2), features.cells
    if cells is None:
        cells = torch.arange(height * width, device=maps.device)[None]
    stripe = cells // width * count // height
    inside = (stripe[:, None] == torch.arange(count, device=maps.device)[:, None]).to(maps.dtype)
    return list(((inside / inside.sum(2, keepdim=True).clamp(min=1)) @ maps).unbind(1))


class PooledHead(nn.Module):
    """The usual head of an encoder: pooling and stripes, then a scale and a shift."""

    neck: Tensor

    def __init__(self, pooling: str, stripes: int, neck: Tensor) -> None:
        """`neck` (2, D) has the scale and the shift of all parts, one after another."""
        super().__init__()
        self.pooling, self.stripes, self.length = pooling, stripes, neck.shape[1]
        self.register_buffer("neck", neck)

    def forward(self, *streams: Features) -> list[Tensor]:
        """The streams' pooled vectors as one part, then the stripes of the first stream."""
        pooled = torch.cat([pool(features, self.pooling) for features in streams], 1)
        parts = [pooled, *pool_stripes(streams[0], self.stripes)]
        necks = self.neck.split([part.shape[1] for part in parts], 1)
        return [part * neck[0] + neck[1] for part, neck in zip(parts, necks, strict=True)]

    def describe(self) -> dict[str, object]:
        return {"pooling": self.pooling, "stripes": self.stripes}


def plain_neck(length: int) -> Tensor:
    """One that changes nothing."""
    return torch.stack([torch.ones(length), torch.zeros(length)])
