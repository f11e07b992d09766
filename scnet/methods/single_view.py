"""The usual recipe: one view of each image, with identity, triplet and contrastive losses."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from scnet.data.loading.batch import Batch
from scnet.methods.base import Method, Outputs, Setup
from scnet.model.classifier import Classifier
from scnet.model.losses import contrastive_loss, margin_logits, soft_triplet_loss, triplet_loss
from scnet.runtime.pooling import Features, PooledHead, plain_neck, pool, pool_stripes

JOINT = "joint"
"""The name of the one classifier over concatenated streams."""


class SingleView(Method):
    """Each stream and each stripe has its own classifier and its own losses."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        recipe, loss = self.config.model, self.config.loss
        self.stripes = [f"stripe{number + 1}" for number in range(recipe.stripes)]
        widths = dict.fromkeys(map(str, recipe.streams), self.width)
        widths = {JOINT: sum(widths.values())} if recipe.concatenate else widths
        widths |= dict.fromkeys(self.stripes, self.backbone.num_features)
        options = (
            setup.identities,
            recipe.classifier_bias,
            recipe.classifier_std,
            recipe.classifier != "linear",
        )
        self.classifiers: Any = nn.ModuleDict(
            {n: Classifier(w, *options) for n, w in widths.items()}
        )
        if loss.softmax_margin is not None and recipe.classifier_bias:
            for classifier in self.classifiers.values():  # cosines have no use for it
                classifier.linear.bias.requires_grad_(False)  # type: ignore[union-attr]
        for name in *recipe.streams, *widths:
            self.loss_weights[f"triplet_{name}"] = loss.triplet
            self.loss_weights[f"contrastive_{name}"] = loss.contrastive

    def outputs(self, batch: Batch) -> Outputs:
        (features,) = self.features(batch, [batch.images], self.kept_patches(batch))
        return self.classify({"raw": features}, batch.identity)

    def classify(self, streams: dict[str, Features], identity: Tensor) -> Outputs:
        recipe = self.config.model
        maps = {str(name): streams[name].maps for name in recipe.streams}
        vectors = {name: pool(streams[name], recipe.pooling) for name in maps}
        main = "raw" if "raw" in maps else recipe.streams[0]
        vectors |= zip(self.stripes, pool_stripes(streams[main], recipe.stripes), strict=True)
        pooled = dict(vectors)
        if recipe.concatenate:
            pooled[JOINT] = torch.cat([vectors[name] for name in maps], -1)
            maps[JOINT] = torch.cat(list(maps.values()), -1)
        over_cells = (recipe.classifier, recipe.pooling) == ("bgap", "avg")
        classified = {
            name: classifier(pooled[name], identity, maps.get(name) if over_cells else None)
            for name, classifier in self.classifiers.items()
        }
        return Outputs(streams[main], vectors[main], streams, vectors, classified)

    def losses(self, outputs: Outputs, batch: Batch) -> dict[str, Tensor]:
        recipe, losses = self.config.loss, {}
        # Each rank mines the global batch. The sum in the backward pass and the engine's mean over
        # ranks then give exactly the gradient of one large batch.
        everyone = self.ranks.all_gather(batch.identity)
        for name, vectors in self.gather(outputs.vectors if recipe.triplet else {}).items():
            losses[f"triplet_{name}"] = (
                soft_triplet_loss(vectors, everyone)
                if recipe.soft_margin
                else triplet_loss(vectors, everyone, recipe.margin)
            )
        normalised = {name: each.normalised for name, each in outputs.classified.items()}
        for name, vectors in self.gather(normalised if recipe.contrastive else {}).items():
            losses[f"contrastive_{name}"] = contrastive_loss(vectors, everyone, recipe.temperature)
        for name, classified in outputs.classified.items():
            logits = classified.logits
            if recipe.softmax_margin is not None:
                weight = self.classifiers[name].linear.weight
                logits = recipe.softmax_scale * margin_logits(
                    normalised[name], weight, batch.identity, recipe.softmax_margin
                )
            losses[f"id_{name}"] = cross_entropy(
                logits, batch.identity, label_smoothing=recipe.smoothing
            )
        return losses

    def gather(self, vectors: dict[str, Tensor]) -> dict[str, Tensor]:
        """All ranks' rows of each, in one collective."""
        if not vectors:
            return {}
        joined = self.ranks.all_gather(torch.cat(list(vectors.values()), 1))
        return dict(
            zip(vectors, joined.split([v.shape[1] for v in vectors.values()], 1), strict=True)
        )

    def head(self) -> nn.Module:
        recipe = self.config.model
        if recipe.embedding == "normalised":
            names = *recipe.test_streams, *self.stripes
            neck = torch.cat([self.classifiers[name].neck() for name in names], 1)
        else:
            stripes = recipe.stripes * self.backbone.num_features
            neck = plain_neck(self.width * len(recipe.test_streams) + stripes)
        return PooledHead(recipe.pooling, recipe.stripes, neck)
