"""The training step: from a uint8 batch to the loss, as one graph that reads no value back."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from scnet.config import LossConfig
from scnet.model.classifier import activation_map
from scnet.model.losses import consistency_loss, part_loss, triplet_loss
from scnet.model.network import JOINT, SCNet
from scnet.ranks import ALONE, Ranks
from scnet.runtime.backbone import pool


class Objective(nn.Module):
    def __init__(
        self,
        network: SCNet,
        weights: LossConfig,
        dtype: torch.dtype = torch.float32,
        ranks: Ranks = ALONE,
    ) -> None:
        super().__init__()
        self.network, self.weights, self.dtype, self.ranks = network, weights, dtype, ranks

    def forward(
        self,
        images: Tensor,
        masks: Tensor | None,
        erase: Tensor,
        identity: Tensor,
        outfit: Tensor | None = None,
        paint: Tensor | None = None,
    ) -> dict[str, Tensor]:
        """Each loss before weighting, and their weighted sum under `total`.

        Only the backbone runs in `dtype`. Heads and losses are in fp32.
        """
        streams = self.network.config.streams
        maps = self.network.backbone_maps(streams, images, masks, erase, self.dtype, paint)
        return self.losses(maps, masks, identity, outfit)

    def losses(
        self,
        maps: dict[str, Tensor],
        masks: Tensor | None,
        identity: Tensor,
        outfit: Tensor | None = None,
    ) -> dict[str, Tensor]:
        network, weights, streams = self.network, self.weights, self.network.config.streams
        log_attention = network.add_head_stream(maps, masks) if "head" in streams else None
        pooled = {str(name): pool(maps[name], network.config.pooling) for name in streams}
        terms: dict[str, tuple[float, Tensor]] = {}

        if weights.triplet:
            # Each rank mines the global batch. The sum in the backward pass and the engine's
            # mean over ranks then give exactly the gradient of one large batch.
            everyone = self.ranks.concatenate(identity)
            all_pooled = self.ranks.concatenate(torch.stack(list(pooled.values()), 1))
            for name, vectors in zip(pooled, all_pooled.unbind(1), strict=True):
                triplet = triplet_loss(vectors, everyone, weights.margin)
                terms[f"triplet_{name}"] = weights.triplet, triplet

        if network.config.concatenate:
            maps[JOINT] = torch.cat([maps[name] for name in streams], -1)
            pooled[JOINT] = torch.cat([pooled[name] for name in streams], -1)
        evidence, normalised = {}, {}
        for name, classifier in network.classifiers.items():
            logits, normalised[name], *evidence[name] = classifier(
                maps[name], pooled[name], identity
            )
            identity_loss = cross_entropy(logits, identity, label_smoothing=weights.smoothing)
            terms[f"id_{name}"] = 1.0, identity_loss

        if network.outfits is not None:
            telling, fooling = network.outfits(normalised["raw"], identity, outfit)
            terms |= {"outfit": (1.0, telling), "cal": (weights.cal, fooling)}

        if weights.part and log_attention is not None:
            assert masks is not None
            shares = network.inputs.part_shares(masks, *log_attention.shape[1:3])
            terms["part"] = weights.part, part_loss(log_attention, shares)

        if weights.consistency and len(streams) > 1:
            activations = [activation_map(maps[name], *evidence[name]) for name in streams]
            consistency = consistency_loss(activations, [maps[name] for name in streams])
            terms["consistency"] = weights.consistency, consistency

        total = torch.stack([weight * loss for weight, loss in terms.values()]).sum()
        return {"total": total} | {name: loss.detach() for name, (_, loss) in terms.items()}
