"""The paper's losses, beside torch's own cross-entropy."""

import torch
from torch import Tensor
from torch.nn.functional import normalize


def triplet_loss(pooled: Tensor, identity: Tensor, margin: float) -> Tensor:
    """Batch-hard, on the Euclidean distances between the L2-normalised rows of (N, C)."""
    unit = normalize(pooled, dim=1)
    distance = (2 - 2 * unit @ unit.T).clamp(min=1e-12).sqrt()
    same = identity[:, None] == identity
    farthest_own = distance.masked_fill(~same, 0).amax(1)
    nearest_other = distance.masked_fill(same, torch.inf).amin(1)
    return (farthest_own - nearest_other + margin).relu().mean()


def part_loss(log_attention: Tensor, shares: Tensor) -> Tensor:
    """Cross-entropy of the attention against the parts' shares, both (N, H, W, K).

    Background cells add 0 and count in the mean.
    """
    return -(shares * log_attention).sum(-1).mean()


def consistency_loss(activations: list[Tensor], features: list[Tensor]) -> Tensor:
    """Pulls each stream's channel mean toward the strongest stream's activation, cell by cell.

    Takes each stream's activation map (N, H, W) and feature map (N, H, W, C).
    """
    strongest = torch.stack(activations).amax(0)
    saliency = torch.stack([stream.mean(-1) for stream in features])
    return (strongest - saliency).square().mean((1, 2, 3)).sum()
