"""The clothes-based adversarial loss, CAL (Gu et al., CVPR 2022)."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize, softplus

SCALE = 16
SPREAD = 0.1
"""The share of the target that goes to all of a person's outfits alike."""


def adversarial_loss(logits: Tensor, outfit: Tensor, own: Tensor) -> Tensor:
    """(N,): makes each of a person's own outfits (N, O) more likely than all other people's."""
    others = logits.masked_fill(own, -torch.inf).logsumexp(1, keepdim=True)
    worn = outfit[:, None] == torch.arange(logits.shape[1], device=logits.device)
    target = (1 - SPREAD) * worn + SPREAD * own / own.sum(1, keepdim=True)
    # -log(exp(z) / (exp(z) + exp(others))), in a form that cannot overflow.
    return (target * softplus(others - logits)).sum(1)


class OutfitClassifier(nn.Module):
    owner: Tensor

    def __init__(self, channels: int, owner: Tensor) -> None:
        """`owner` (O,) is the identity of each outfit."""
        super().__init__()
        self.weight = nn.Parameter(torch.empty(len(owner), channels).normal_(std=1e-3))
        self.register_buffer("owner", owner, persistent=False)

    def forward(self, features: Tensor, identity: Tensor, outfit: Tensor) -> tuple[Tensor, Tensor]:
        """The loss that trains this classifier alone, and the one that trains `features` alone.

        Both are 0 for samples whose outfit is -1, as all are before CAL starts.
        """
        unit, weight = normalize(features, dim=1), normalize(self.weight, dim=1)
        started, outfit = outfit >= 0, outfit.clamp(min=0)
        telling = cross_entropy(SCALE * unit.detach() @ weight.T, outfit, reduction="none")
        own = identity[:, None] == self.owner
        fooling = adversarial_loss(SCALE * unit @ weight.detach().T, outfit, own)
        return (telling * started).mean(), (fooling * started).mean()
