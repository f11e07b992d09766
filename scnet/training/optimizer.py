"""timm's optimisers: their parameter groups, and their state by the parameters' names."""

from collections import defaultdict
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any

import timm.optim
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from scnet.config import Config, OptimizerConfig
from scnet.errors import UserError, first_line
from scnet.methods.base import Method
from scnet.model.backbone import block_numbers
from scnet.runtime.tensors import Tensors, section

FUSED = ("adam", "adamw")
VIT_RATE = 5e-5
"""At a CNN's rate, a pretrained ViT forgets what it knew within a few steps."""

type Parameters = dict[str, nn.Parameter]


def backbone_share(config: Config, backbone: nn.Module) -> float:
    if config.optimizer.backbone_share is not None:
        return config.optimizer.backbone_share
    is_vit = hasattr(backbone, "patch_embed") and (config.model.pretrained or config.model.init)
    return min(1.0, VIT_RATE / config.optimizer.lr) if is_vit else 1.0


def parameter_groups(
    method: Method, parameters: Parameters, config: Config
) -> list[dict[str, Any]]:
    """As few as there can be: each costs a kernel launch."""
    recipe, backbone = config.optimizer, method.backbone
    blocks = block_numbers(backbone) if recipe.layer_decay < 1 else {}
    share, last = backbone_share(config, backbone), max(blocks.values(), default=0)
    exempt = set(method.no_weight_decay())
    if not recipe.decay_norms:
        exempt |= {name for name, parameter in parameters.items() if parameter.dim() < 2}
        exempt |= {f"backbone.{name}" for name in getattr(backbone, "no_weight_decay", set)()}
    groups = defaultdict(list)
    for name, parameter in parameters.items():
        owner, _, inner = name.partition(".")
        scale = share * recipe.layer_decay ** (last - blocks.get(inner, last))
        decay = 0.0 if name in exempt else recipe.weight_decay
        groups[scale if owner == "backbone" else 1.0, decay].append(parameter)
    return [{"params": p, "lr_scale": s, "weight_decay": d} for (s, d), p in groups.items()]


def create_optimizer(groups: list[dict[str, Any]], recipe: OptimizerConfig) -> Optimizer:
    fused: dict[str, Any] = {"fused": True} if recipe.name.lower() in FUSED else {}
    return timm.optim.create_optimizer_v2(groups, recipe.name, recipe.lr, **fused)


class OptimizerState:
    """Whatever an optimiser keeps, as tensors named `PARAMETER.KEY` and `groups.NUMBER.KEY`."""

    def __init__(self, optimizer: Optimizer, parameters: Parameters) -> None:
        self.optimizer, self.parameters = optimizer, parameters

    def read(self, parameter: nn.Parameter) -> dict[str, Any]:
        return self.optimizer.state.get(parameter, {})

    def write(self, parameter: nn.Parameter, saved: Tensors) -> None:
        state = self.optimizer.state[parameter]
        for key in state.keys() - saved.keys():
            del state[key]
        for key, value in saved.items():
            if key not in state:
                like = parameter if value.shape == parameter.shape else value
                state[key] = torch.empty_like(like, dtype=value.dtype, device=parameter.device)
            assign(state, key, value)

    def items(self) -> Iterator[tuple[str, Tensor]]:
        for name, parameter in self.parameters.items():
            for key, value in self.read(parameter).items():
                if value is not None:
                    yield f"{name}.{key}", as_tensor(value)
        for number, group in enumerate(self.optimizer.param_groups):
            for key, value in group.items():
                if type(value) in (int, Tensor):  # a few optimisers count their steps here
                    yield f"groups.{number}.{key}", as_tensor(value)

    def load(self, saved: Tensors) -> None:
        """The optimiser must have taken a step, which gives its state its types and devices."""
        by_owner: dict[str, Tensors] = defaultdict(dict)
        for name, value in saved.items():
            owner, _, key = name.rpartition(".")
            by_owner[owner][key] = value
        for name, parameter in self.parameters.items():
            self.write(parameter, by_owner[name])
        for number, group in enumerate(self.optimizer.param_groups):
            for key, value in section(saved, f"groups.{number}.").items():
                assign(group, key, value)


def as_tensor(value: Any) -> Tensor:
    return torch.as_tensor(value, dtype=torch.float64 if isinstance(value, float) else None)


def assign(state: dict[str, Any], key: str, value: Tensor) -> None:
    if isinstance(state.get(key), Tensor):
        state[key].copy_(value)
    else:
        state[key] = value.item()


def check_optimizer(recipe: OptimizerConfig, sharded: bool) -> None:
    """Tries it on a toy weight: it must resume exactly and, for ZeRO, treat all values alike."""
    if (name := recipe.name.lower().removeprefix("lookahead_")) not in timm.optim.list_optimizers():
        near = get_close_matches(name, timm.optim.list_optimizers(), 1) or ["adamw"]
        raise UserError(f"optimizer.name {recipe.name} is not one of timm's. Try {near[0]}.")
    start, *gradients = torch.randn(14, 4, 6, generator=torch.Generator().manual_seed(0))

    def trained(resume_at: int | None = None, shards: int = 0) -> Tensor:
        def split(values: Tensor) -> list[Tensor]:
            return list(values.flatten().chunk(shards)) if shards else [values]

        def take(state: OptimizerState, gradient: Tensor) -> OptimizerState:
            for weight, part in zip(state.parameters.values(), split(gradient), strict=True):
                weight.grad = part.clone()
            state.optimizer.step()
            return state

        def new() -> OptimizerState:
            weights = {str(n): nn.Parameter(part.clone()) for n, part in enumerate(split(start))}
            group = {"params": list(weights.values()), "weight_decay": 0.01, "lr": 0.01}
            return OptimizerState(create_optimizer([group], recipe), weights)

        state = new()
        for step, gradient in enumerate(gradients):
            if step == resume_at:
                old, state = state, take(new(), start)
                state.parameters["0"].detach().copy_(old.parameters["0"])
                state.load(dict(old.items()))
            take(state, gradient)
        return torch.cat([weight.detach().flatten() for weight in state.parameters.values()])

    try:
        whole = trained()
        if not torch.equal(trained(resume_at=7), whole):
            raise ValueError("it keeps state that a checkpoint cannot hold")
        if sharded and not torch.allclose(trained(shards=2), whole, atol=1e-6):
            raise ValueError("it needs whole tensors, and ZeRO splits them; take zero_stage 0")
    except Exception as error:  # timm's optimisers raise what they like
        raise UserError(
            f"optimizer.name {recipe.name} cannot be used: {first_line(error)}."
        ) from None
