"""Losses, beside torch's own cross-entropy."""

import torch
from torch import Tensor
from torch.nn.functional import normalize, softplus


def hardest_gaps(distance: Tensor, identity: Tensor) -> Tensor:
    """(N,): each row's distance to its farthest match, less that to the nearest other person."""
    same = identity[:, None] == identity
    farthest_own = distance.masked_fill(~same, 0).amax(1)
    return farthest_own - distance.masked_fill(same, torch.inf).amin(1)


def triplet_loss(pooled: Tensor, identity: Tensor, margin: float) -> Tensor:
    """Batch-hard, on the Euclidean distances between the L2-normalised rows of (N, C)."""
    unit = normalize(pooled, dim=1)
    distance = (2 - 2 * unit @ unit.T).clamp(min=1e-12).sqrt()
    return (hardest_gaps(distance, identity) + margin).relu().mean()


def soft_triplet_loss(pooled: Tensor, identity: Tensor) -> Tensor:
    """Batch-hard with a soft margin (Hermans et al., 2017), on the rows of (N, C) as they are."""
    squares = pooled.square().sum(1)
    distance = (squares[:, None] + squares - 2 * pooled @ pooled.T).clamp(min=1e-12).sqrt()
    return softplus(hardest_gaps(distance, identity)).mean()


def contrastive_loss(vectors: Tensor, identity: Tensor, temperature: float) -> Tensor:
    """Supervised contrastive (Khosla et al., 2020), on the L2-normalised rows of (N, C)."""
    unit = normalize(vectors, dim=1)
    itself = torch.eye(len(unit), dtype=torch.bool, device=unit.device)
    log_chance = (unit @ unit.T / temperature).masked_fill(itself, -torch.inf).log_softmax(1)
    matches = (identity[:, None] == identity) & ~itself
    return -(log_chance.masked_fill(~matches, 0).sum(1) / matches.sum(1).clamp(min=1)).mean()


def margin_logits(vectors: Tensor, weight: Tensor, identity: Tensor, margin: float) -> Tensor:
    """CosFace (Wang et al., 2018): cosines (N, I), with the margin taken off the true ones."""
    true = identity[:, None] == torch.arange(len(weight), device=weight.device)
    return normalize(vectors, dim=1) @ normalize(weight, dim=1).T - margin * true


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
