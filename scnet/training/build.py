"""Building a run's method, with the weights that it starts from."""

from dataclasses import dataclass

import torch
from timm.layers import resample_abs_pos_embed
from torch import nn

from scnet.config import Config
from scnet.console import say
from scnet.distributed.ranks import Ranks
from scnet.errors import UserError
from scnet.methods import method_class
from scnet.methods.base import Method, Setup
from scnet.model.backbone import build_backbone, ready_for_training
from scnet.model.batchnorm import share_statistics
from scnet.model.saved import Model
from scnet.runtime.tensors import Tensors
from scnet.training.data import TrainingData

OWN_STATISTICS_FROM = 32
"""With this many samples, a rank's own BatchNorm statistics are as good as the paper's."""


@dataclass(frozen=True)
class Ancestors:
    parent: Model | None = None
    teacher: Model | None = None


def build_method(
    data: TrainingData, ancestors: Ancestors, dtype: torch.dtype, first_weights: bool = True
) -> Method:
    """Without `first_weights` it has random ones, for a checkpoint or rank 0 to replace."""
    config, sampler, parent = data.config, data.sampler, ancestors.parent
    recipe = config.model
    if recipe.weights and (recipe.init or not recipe.pretrained):
        raise UserError(
            "model.weights would not be used, with model.init or without model.pretrained. "
            "Give `--model.weights null`."
        )
    torch.manual_seed(config.train.seed)
    backbone = build_backbone(
        recipe, config.size, first_weights and recipe.pretrained and not parent
    )
    ready_for_training(backbone, recipe, config.size)
    setup = Setup(
        config,
        backbone,
        sampler.identities,
        config.schedule_length(sampler.steps_per_epoch),
        sampler.outfit_owners(),
        data.changes_clothes,
        ancestors.teacher.encoder if ancestors.teacher else None,
        dtype,
        data.ranks,
    )
    method = recipe.method.build(setup) if recipe.method else method_class(config)(setup)
    for name, code in sorted(config.loss.extra.items()):
        method.extra.add(name, code, method.width, sampler.identities)
    for name in frozen_children(method) - {"backbone"}:
        method.get_submodule(name).eval()
    if parent and first_weights:
        inherit(method, parent, (data.stores.fingerprint, sampler.identities))
    sampler.draw = method.draw
    return method


def frozen_children(method: nn.Module) -> set[str]:
    """Such as a teacher. They stay in evaluation mode, and out of the model file."""
    flags = {
        n: {p.requires_grad for p in child.parameters()} for n, child in method.named_children()
    }
    return {name for name, found in flags.items() if found == {False}}


def head_weights(method: Method) -> Tensors:
    left_out = frozen_children(method) | {"backbone", "inputs", "head"}
    return {k: v for k, v in method.state_dict().items() if k.partition(".")[0] not in left_out}


def inherit(method: Method, parent: Model, data: tuple[str, int]) -> None:
    """Takes the parent's backbone, and those of its heads that fit."""
    recipe, ours = method.config.model, method.state_dict()
    if parent.backbone.partition(".")[0] != recipe.backbone.partition(".")[0]:
        raise UserError(
            f"{recipe.init} has the backbone {parent.backbone}, not {recipe.backbone}. "
            f"Give `--model.backbone {parent.backbone}`."
        )
    theirs = parent.encoder.backbone
    weights = theirs.state_dict(prefix="backbone.")
    if parent.size != method.config.size and getattr(theirs, "pos_embed", None) is not None:
        old, new = (each.patch_embed.grid_size for each in (theirs, method.backbone))
        prefix = theirs.pos_embed.shape[1] - old[0] * old[1]
        weights["backbone.pos_embed"] = resample_abs_pos_embed(
            theirs.pos_embed.detach(), new, old, prefix
        )
    if any(name not in ours or ours[name].shape != t.shape for name, t in weights.items()):
        raise UserError(
            f"{recipe.init} has weights for one size. "
            "Give `--data.height {} --data.width {}`.".format(*parent.size)
        )
    # A head with a row for each identity is of no use for other people.
    per_person = {
        n.partition(".")[0] for n, t in parent.heads.items() if parent.identities in t.shape
    }
    dropped = set() if (parent.fingerprint, parent.identities) == data else per_person
    for name, tensor in parent.heads.items():
        if (
            name in ours
            and ours[name].shape == tensor.shape
            and name.partition(".")[0] not in dropped
        ):
            weights[name] = tensor
    method.load_state_dict(weights, strict=False)
    fresh = " and ".join(
        sorted({n.partition(".")[0] for n in head_weights(method).keys() - weights})
    )
    say(f"fine-tuning {recipe.init}" + (f", with new {fresh}" if fresh else ""))


def spread_over_ranks(method: Method, config: Config, ranks: Ranks) -> None:
    """Gives every rank the first weights of rank 0, and shares BatchNorm where ranks are small."""
    method.load_state_dict(ranks.broadcast_object(method.state_dict()))
    each, wanted = (
        config.batch.size // ranks.size // config.train.accumulate,
        config.train.sync_batchnorm,
    )
    if shared := each < OWN_STATISTICS_FROM if wanted is None else wanted:
        # Extra losses see the global batch already.
        layers = [pair for pair in method.named_modules() if not pair[0].startswith("extra.")]
        with ranks.sync_errors():
            share_statistics(layers, ranks)
    scope = "over all ranks" if shared else "on each rank by itself"
    say(f"{ranks.size} {config.train.engine} ranks of {each} samples, BatchNorm {scope}")
