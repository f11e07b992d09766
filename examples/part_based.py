"""A method of one's own, after PCB (Sun et al., ECCV 2018): a classifier for each stripe.

--model.method examples.part_based.PartBased
"""

from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from scnet.extend import Batch, Features, Method, Outputs, Setup, pool_stripes


class PartHead(nn.Module):
    def __init__(self, channels: int, parts: int, length: int) -> None:
        super().__init__()
        self.reductions = nn.ModuleList(
            nn.Sequential(
                nn.Linear(channels, length, bias=False), nn.BatchNorm1d(length), nn.ReLU()
            )
            for _ in range(parts)
        )

    def forward(self, features: Features) -> list[Tensor]:
        stripes = pool_stripes(features, len(self.reductions))
        return [reduce(stripe) for reduce, stripe in zip(self.reductions, stripes, strict=True)]


class PartBased(Method):
    def __init__(self, setup: Setup, parts: int = 2, length: int = 128) -> None:
        super().__init__(setup)
        self.parts = PartHead(setup.backbone.num_features, parts, length)
        self.classifiers = nn.ModuleList(nn.Linear(length, setup.identities) for _ in range(parts))

    def losses(self, outputs: Outputs, batch: Batch) -> dict[str, Tensor]:
        pairs = zip(self.classifiers, self.parts(outputs.features), strict=True)
        return {
            f"id_part{number}": cross_entropy(classify(part), batch.identity)
            for number, (classify, part) in enumerate(pairs, 1)
        }

    def head(self) -> nn.Module:
        return self.parts
