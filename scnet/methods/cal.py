"""The clothes-based adversarial loss, CAL (Gu et al., CVPR 2022)."""

from math import ceil

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize, softplus

from scnet.data.loading.batch import Batch
from scnet.errors import UserError
from scnet.methods.base import Outputs, Setup
from scnet.methods.single_view import SingleView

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
        """Two losses (N,): one trains this classifier alone, and the other `features` alone."""
        unit, weight = normalize(features, dim=1), normalize(self.weight, dim=1)
        clothes_loss = cross_entropy(SCALE * unit.detach() @ weight.T, outfit, reduction="none")
        own = identity[:, None] == self.owner
        return clothes_loss, adversarial_loss(SCALE * unit @ weight.detach().T, outfit, own)


class CAL(SingleView):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        if setup.outfit_owners is None:
            raise UserError("CAL needs outfit labels, which this store lacks. Set loss.cal to 0.")
        self.outfits = OutfitClassifier(self.width, torch.from_numpy(setup.outfit_owners))
        self.first_step = ceil(self.config.loss.cal_from * setup.steps)
        self.loss_weights["cal"] = self.config.loss.cal

    def losses(self, outputs: Outputs, batch: Batch) -> dict[str, Tensor]:
        losses, started = super().losses(outputs, batch), batch.step >= self.first_step
        clothes, adversarial = self.outfits(
            outputs.classified["raw"].normalised, batch.identity, batch.outfit
        )
        return losses | {
            "outfit": (clothes * started).mean(),
            "cal": (adversarial * started).mean(),
        }

    def no_weight_decay(self) -> set[str]:
        """Decay alone would drive the outfit classifier to 0 before it starts to learn."""
        return {"outfits.weight"}
