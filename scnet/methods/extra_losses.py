"""The losses under `loss.extra`. They see the global batch, so that they need not know of ranks."""

from dataclasses import is_dataclass
from typing import Any

from torch import Tensor, nn

from scnet.config.own_code import OwnLoss
from scnet.distributed.ranks import Ranks
from scnet.errors import UserError


class Gathered:
    """A batch or its outputs. Each tensor that is read from it has all ranks' samples."""

    def __init__(self, local: Any, ranks: Ranks) -> None:
        self._local, self._ranks = local, ranks

    def __getattr__(self, name: str) -> Any:
        return gathered(getattr(self._local, name), self._ranks)


def gathered(value: Any, ranks: Ranks) -> Any:
    if isinstance(value, Tensor):
        return ranks.all_gather(value)
    if isinstance(value, dict):
        return {key: gathered(each, ranks) for key, each in value.items()}
    is_record = hasattr(value, "_fields") or is_dataclass(value)
    return Gathered(value, ranks) if is_record else value


class ExtraLosses(nn.Module):
    def __init__(self, ranks: Ranks) -> None:
        super().__init__()
        self.ranks, self.losses = ranks, nn.ModuleList()
        self.weights: dict[str, float] = {}

    def add(self, name: str, code: OwnLoss, features: int, identities: int) -> None:
        if not isinstance(loss := code.build(features=features, identities=identities), nn.Module):
            raise UserError(f"{code.class_path} must be an nn.Module.")
        self.losses.append(loss)
        self.weights[name] = code.weight

    def forward(self, outputs: Any, batch: Any) -> dict[str, tuple[float, Tensor]]:
        """Each loss's weight and value."""
        if self.ranks.size > 1:
            outputs, batch = Gathered(outputs, self.ranks), Gathered(batch, self.ranks)
        named = zip(self.weights.items(), self.losses, strict=True)
        return {name: (weight, loss(outputs, batch)) for (name, weight), loss in named}
