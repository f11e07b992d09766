"""A loss of one's own: the centre loss (Wen et al., ECCV 2016).

--loss.extra.centre examples.centre_loss.CentreLoss --loss.extra.centre.weight 0.0005
"""

import torch
from torch import Tensor, nn

from scnet.extend import Batch, Outputs


class CentreLoss(nn.Module):
    """Pulls each image's features toward a learned centre for its identity."""

    def __init__(self, features: int, identities: int, spread: float = 0.1) -> None:
        super().__init__()
        self.centres = nn.Parameter(spread * torch.randn(identities, features))

    def forward(self, outputs: Outputs, batch: Batch) -> Tensor:
        return (
            (outputs.pooled - self.centres.index_select(0, batch.identity)).square().sum(1).mean()
        )
