"""Distillation: a small backbone learns a trained model's embeddings. It needs no labels."""

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, kl_div, normalize

from scnet.data.loading.batch import Batch
from scnet.errors import UserError
from scnet.methods.base import Method, Outputs, Setup
from scnet.runtime.pooling import Features, pool, pool_stripes

TEMPERATURE = 0.1


class Projection(nn.Module):
    """From the student's pooled features and stripes to the teacher's embedding."""

    def __init__(self, pooling: str, stripes: int, width: int, length: int) -> None:
        super().__init__()
        self.pooling, self.stripes = pooling, stripes
        self.norm, self.linear = nn.BatchNorm1d(width), nn.Linear(width, length)

    def forward(self, features: Features) -> Tensor:
        parts = [pool(features, self.pooling), *pool_stripes(features, self.stripes)]
        return self.linear(self.norm(torch.cat(parts, 1)))


class Distillation(Method):
    needs_identities = False

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        if setup.teacher is None:
            raise UserError("Name the model to learn from, with `--model.teacher MODEL`.")
        self.teacher, recipe = setup.teacher.for_inference(), self.config.model
        self.teacher.mirror = False
        width = self.width + recipe.stripes * self.backbone.num_features
        self.projection = Projection(recipe.pooling, recipe.stripes, width, self.teacher.length)

    def outputs(self, batch: Batch) -> Outputs:
        outputs = super().outputs(batch)
        outputs.vectors["student"] = normalize(self.projection(outputs.features), dim=1)
        with torch.no_grad():
            images = interpolate(
                batch.images.permute(0, 3, 1, 2), self.teacher.size, mode="bilinear", antialias=True
            )
            outputs.vectors["teacher"] = self.teacher(images.permute(0, 2, 3, 1), None, self.dtype)
        return outputs

    def losses(self, outputs: Outputs, batch: Batch) -> dict[str, Tensor]:
        """The embeddings should agree, and so should each image's ranking of the others."""
        student, teacher = (
            self.ranks.all_gather(outputs.vectors[n]) for n in ("student", "teacher")
        )
        itself = torch.eye(len(student), dtype=torch.bool, device=student.device)
        found, wanted = (
            (vectors @ vectors.T / TEMPERATURE).masked_fill(itself, -1e4).log_softmax(1)
            for vectors in (student, teacher)
        )
        return {
            "cosine": 1 - (student * teacher).sum(1).mean(),
            "ranking": kl_div(found, wanted, reduction="batchmean", log_target=True),
        }

    def head(self) -> nn.Module:
        return self.projection
