"""What every method is: a batch in, named losses out, and an encoder."""

from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from scnet.config import Config
from scnet.data.loading.augment import Augmentations
from scnet.data.loading.batch import Batch
from scnet.distributed.ranks import SINGLE_RANK, Ranks
from scnet.errors import UserError
from scnet.methods.extra_losses import ExtraLosses
from scnet.model.classifier import Classified
from scnet.model.dropout import Given, install_drop_path, install_patch_dropout
from scnet.model.inputs import HEAD, Inputs
from scnet.model.streams import split_features
from scnet.model.tracing import trace_head
from scnet.runtime.backbone import run_backbone
from scnet.runtime.encoder import Encoder
from scnet.runtime.pooling import Features, PooledHead, plain_neck, pool

HEAD_PRIORITY, PERSON_PRIORITY = 2.0, 0.5
"""Added to a patch's random value from 0 to 1, for being all head and all person."""


@dataclass(frozen=True)
class Setup:
    """What a method is built from."""

    config: Config
    backbone: Any
    """timm's model, with its first weights. `backbone.num_features` is its width."""
    identities: int
    steps: int = 1
    """The length of the schedule."""
    outfit_owners: np.ndarray | None = None
    """The identity of each outfit, where all images have one."""
    changes_clothes: np.ndarray | None = None
    """For each identity, whether it has masks and is from a cloth-changing set."""
    teacher: Encoder | None = None
    dtype: torch.dtype = torch.float32
    ranks: Ranks = SINGLE_RANK


@dataclass
class Outputs:
    """What losses are computed from, in fp32."""

    features: Features
    pooled: Tensor
    """(N, D). Both are of the raw stream."""
    streams: dict[str, Features] = field(default_factory=dict)
    vectors: dict[str, Tensor] = field(default_factory=dict)
    """The pooled features of each stream and each stripe."""
    classified: dict[str, Classified] = field(default_factory=dict)
    log_attention: Tensor | None = None


class Method(nn.Module):
    """A subclass defines `losses`, and may change `outputs` and `head`.

    Every parameter that requires a gradient is trained, and all state is checkpointed.
    """

    needs_masks = False
    needs_identities = True
    changes_clothes: Tensor

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self.config, self.dtype, self.ranks = setup.config, setup.dtype, setup.ranks
        self.backbone, self.inputs = setup.backbone, Inputs(setup.backbone)
        changes = setup.changes_clothes
        changes = np.zeros(setup.identities, bool) if changes is None else changes
        self.register_buffer("changes_clothes", torch.tensor(changes), persistent=False)
        self.augment = Augmentations(self.config, changes)
        recipe, self.given = self.config.model, Given()
        self.width: int = self.backbone.num_features * (1 + (recipe.pooling == "max+avg"))
        """The D of `Outputs.pooled`."""
        self.loss_weights: dict[str, float] = {}
        """By the losses' names. Any other loss has the weight 1."""
        self.extra = ExtraLosses(self.ranks)
        self.drops_patches = bool(recipe.patch_dropout) or recipe.black_patches < 1
        if self.drops_patches:
            install_patch_dropout(self.backbone, self.given)
        self.paths = install_drop_path(self.backbone, self.given) if recipe.drop_path else 0
        if recipe.drop_path and not self.paths:
            raise UserError(f"{recipe.backbone} has no paths to drop. Set model.drop_path to 0.")

    def outputs(self, batch: Batch) -> Outputs:
        (features,) = self.features(batch, [batch.images], self.kept_patches(batch))
        return Outputs(features, pool(features, self.config.model.pooling))

    def losses(self, outputs: Outputs, batch: Batch) -> dict[str, Tensor]:
        """Scalars, each a mean over this rank's samples or a loss of all ranks' samples."""
        raise UserError(f"{type(self).__name__} must define `losses(outputs, batch)`.")

    def head(self) -> nn.Module:
        """From `Features` to the embedding (N, D), or to a list of its parts."""
        return PooledHead(self.config.model.pooling, 0, plain_neck(self.width))

    def no_weight_decay(self) -> set[str]:
        """Names of parameters."""
        return set()

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        """Each loss before weighting, and their weighted sum under `total`."""
        batch = self.augment(batch)
        outputs = self.outputs(batch)
        losses = self.losses(outputs, batch)
        terms = {name: (self.loss_weights.get(name, 1.0), losses[name]) for name in losses}
        for name, term in self.extra(outputs, batch).items():
            terms[f"extra_{name}" if name in terms or name == "total" else name] = term
        if wrong := [name for name, (_, loss) in terms.items() if getattr(loss, "ndim", 1)]:
            raise UserError(f"The loss `{wrong[0]}` must be a scalar tensor. Take its mean.")
        total = torch.stack([weight * loss for weight, loss in terms.values()]).sum()
        return {"total": total} | {name: loss.detach() for name, (_, loss) in terms.items()}

    def draw(self, rng: np.random.Generator, count: int) -> dict[str, np.ndarray]:
        """What `batch.draws` will hold."""
        draws = self.augment.draw(rng, count)
        if self.drops_patches:
            draws["patches"] = rng.random(
                (count, self.backbone.patch_embed.num_patches), np.float32
            )
        if self.paths:
            draws["paths"] = rng.random((count, self.paths), np.float32)
        return draws

    def kept_patches(self, batch: Batch) -> Tensor | None:
        """(N, K), chosen at random. Where people change clothes, the head is always among them."""
        if not self.drops_patches:
            return None
        priority = batch.draws["patches"]
        if batch.masks is not None:
            shares = self.inputs.part_shares(batch.masks, self.backbone.patch_embed.grid_size)
            bonus = (HEAD_PRIORITY * shares[..., HEAD] + PERSON_PRIORITY * shares.sum(-1)).flatten(
                1
            )
            priority = priority + bonus * self.changes_clothes[batch.identity, None]
        count = round(priority.shape[1] * (1 - self.config.model.patch_dropout))
        return priority.topk(max(count, 1)).indices

    def features(
        self, batch: Batch, views: list[Tensor], cells: Tensor | None = None
    ) -> list[Features]:
        """Of views of the batch's images. They pass as one batch, so BatchNorm sees them all."""
        images = torch.cat([self.inputs(view, batch.hidden) for view in views])
        cells = None if cells is None else cells.repeat(len(views), 1)
        self.given.cells, self.given.paths = cells, batch.draws.get("paths")
        features = run_backbone(self.backbone, images, self.dtype, cells)
        self.given.cells = None
        return split_features(features, len(views))

    def encoder(self) -> Encoder:
        """It shares the backbone. `for_inference` makes a copy that can be run."""
        head: Any = self.head()
        if not isinstance(head, PooledHead):
            head = trace_head(head, self.example_features)
        return Encoder(
            self.backbone, self.inputs, head.to(self.inputs.mean.device), self.config.size
        )

    @cached_property
    @torch.no_grad()
    def example_features(self) -> Features:
        blank = self.inputs.mean.new_zeros(1, *self.config.size, 3)
        return run_backbone(deepcopy(self.backbone).eval(), blank, torch.float32)
