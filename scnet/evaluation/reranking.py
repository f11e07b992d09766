"""k-reciprocal re-ranking (Zhong, Zheng, Cao and Li, CVPR 2017), sparse and in blocks.

Each image is described by its neighbours that have it as a neighbour too. The new distance mixes
the Jaccard distance between two such descriptions with the old one.
"""

from collections.abc import Callable
from itertools import combinations_with_replacement

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from scnet.console import progress
from scnet.runtime.cpu import dot_products

K1, K2, LAMBDA = 20, 6, 0.3
TILE = 4096


def neighbours(features: Tensor, count: int) -> tuple[np.ndarray, Tensor]:
    """Each image's `count` nearest, in order, and the squared distance to its farthest."""
    best = features.new_full((len(features), count), -torch.inf)
    nearest, least = best.new_zeros(best.shape, dtype=torch.int64), features.new_ones(len(features))

    def offer(rows: slice, similarity: Tensor, start: int) -> None:
        top = similarity.topk(min(count, similarity.shape[1]))
        best[rows], kept = torch.cat([best[rows], top.values], 1).topk(count)
        nearest[rows] = torch.cat([nearest[rows], top.indices + start], 1).gather(1, kept)
        least[rows] = least[rows].minimum(similarity.amin(1))

    # Similarity is symmetric, so each tile serves its rows and its columns.
    tiles = list(combinations_with_replacement(range(0, len(features), TILE), 2))
    with progress("re-ranking", len(tiles)) as update:
        for top, left in tiles:
            rows, columns = slice(top, top + TILE), slice(left, left + TILE)
            offer(rows, similarity := dot_products(features[rows], features[columns]), left)
            if top != left:
                offer(columns, similarity.T.contiguous(), top)
            update(advance=1)
    return nearest.cpu().numpy(), (2 - 2 * least).clamp(min=1e-6)


def graph(nearest: np.ndarray) -> sparse.csr_array:
    count, each = nearest.shape
    ones, ends = np.ones(nearest.size, np.float32), np.arange(count + 1) * each
    return sparse.csr_array((ones, nearest.flatten(), ends), (count, count))


def reciprocal(nearest: np.ndarray, k: int) -> sparse.csr_array:
    forward = graph(nearest[:, : k + 1])
    return forward.multiply(forward.T).tocsr()


def descriptions(features: Tensor, nearest: np.ndarray, farthest: Tensor) -> sparse.csr_array:
    """(N, N): weights on each image's expanded neighbours, averaged over its K2 nearest."""
    close, closer = reciprocal(nearest, K1), reciprocal(nearest, round(K1 / 2))
    # A neighbour brings its own along if over two thirds of those are neighbours already.
    overlap = (close @ closer.T).multiply(close).tocsr()
    overlap.data = (3 * overlap.data > 2 * closer.sum(1)[overlap.indices]).astype(np.float32)
    rows, columns = (close + overlap @ closer).nonzero()

    pairs = torch.from_numpy(np.stack([rows, columns], 1)).to(features.device, torch.int64)
    cosines = torch.cat([(features[p[:, 0]] * features[p[:, 1]]).sum(1) for p in pairs.split(512)])
    weights = (-(2 - 2 * cosines) / farthest[pairs[:, 0]]).exp().cpu().numpy()
    shares = (weights / np.bincount(rows, weights)[rows]).astype(np.float32)
    averaging = graph(nearest[:, :K2]) / nearest[:, :K2].shape[1]
    return averaging @ sparse.csr_array((shares, (rows, columns)), close.shape)


def reranked(query: Tensor, gallery: Tensor) -> Callable[[slice], Tensor]:
    """From unit vectors, a function that gives some queries' new similarities (B, G)."""
    features = torch.cat([query, gallery])
    query, gallery = features.tensor_split([len(query)])
    nearest, farthest = neighbours(features, min(K1 + 1, len(features)))
    described = descriptions(features, nearest, farthest)
    # For each neighbour, the gallery images that have it.
    holders = described[len(query) :].T.tocsr()

    def similarities(rows: slice) -> Tensor:
        numbers = range(len(query))[rows]
        shared = np.empty((len(numbers), len(gallery)), np.float32)
        for out, number in zip(shared, numbers, strict=True):
            mine = slice(*described.indptr[number : number + 2])
            theirs = holders[described.indices[mine]]
            both = np.minimum(np.repeat(described.data[mine], np.diff(theirs.indptr)), theirs.data)
            out[:] = np.bincount(theirs.indices, both, len(gallery))
        jaccard = torch.from_numpy(shared).to(query.device)
        jaccard /= 2 - jaccard
        scale = 2 * LAMBDA / farthest[: len(query)][rows, None]
        closeness = dot_products(query[rows], gallery).sub_(1).mul_(scale)
        return closeness.add_(jaccard, alpha=1 - LAMBDA)

    return similarities
