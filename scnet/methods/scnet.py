"""SCNet (Guo et al., ACM MM 2023): a raw, a head and a black stream, kept consistent."""

from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d

from scnet.data.labels import PARTS
from scnet.data.loading.batch import Batch
from scnet.methods.base import Outputs, Setup
from scnet.methods.single_view import SingleView
from scnet.model.classifier import activation_map
from scnet.model.losses import consistency_loss, part_loss
from scnet.model.streams import StreamsEncoder, head_stream, views
from scnet.runtime.encoder import Encoder
from scnet.runtime.pooling import Features


class SCNet(SingleView):
    needs_masks = True

    def __init__(self, setup: Setup) -> None:
        learned = setup.config.model.learns_head_map
        attention = nn.Linear(setup.backbone.num_features, len(PARTS)) if learned else None
        super().__init__(setup)
        self.attention, loss = attention, self.config.loss
        self.loss_weights |= {"part": loss.part, "consistency": loss.consistency}

    def outputs(self, batch: Batch) -> Outputs:
        return self.outputs_of(self.backbone_streams(batch), batch)

    def backbone_streams(self, batch: Batch) -> dict[str, Features]:
        """Fr and Fb, as far as the streams need them."""
        recipe, cells = self.config.model, self.kept_patches(batch)
        shown = views(recipe.streams, self.inputs, batch.images, batch.masks)
        if cells is None or recipe.black_patches == 1 or "black" not in shown:
            return dict(zip(shown, self.features(batch, list(shown.values()), cells), strict=True))
        # Most of a black image is black or background, so its stream gets the other patches.
        assert batch.masks is not None
        skin = self.inputs.kept[batch.masks.int(), 0] & (batch.masks > 0)
        share = adaptive_avg_pool2d(skin.float(), self.backbone.patch_embed.grid_size).flatten(1)
        priority = (share + batch.draws["patches"] / 100).gather(1, cells)
        cells = cells.gather(1, priority.argsort(1, descending=True))
        kept = {
            "raw": cells,
            "black": cells[:, : max(1, round(recipe.black_patches * cells.shape[1]))],
        }
        return {name: self.features(batch, [view], kept[name])[0] for name, view in shown.items()}

    def outputs_of(self, streams: dict[str, Features], batch: Batch) -> Outputs:
        log_attention = None
        if "head" in self.config.model.streams:
            streams["head"], log_attention = head_stream(
                streams["raw"], self.attention, self.inputs, batch.masks
            )
        outputs = self.classify(streams, batch.identity)
        outputs.log_attention = log_attention
        return outputs

    def losses(self, outputs: Outputs, batch: Batch) -> dict[str, Tensor]:
        losses, names = super().losses(outputs, batch), self.config.model.streams
        if self.config.loss.part and outputs.log_attention is not None:
            assert batch.masks is not None
            shares = self.inputs.shares_under(outputs.streams["raw"], batch.masks)
            losses["part"] = part_loss(outputs.log_attention, shares)
        if self.config.loss.consistency and len(names) > 1:
            maps = [outputs.streams[name].maps for name in names]
            if (shared := min(each.shape[1] for each in maps)) < max(
                each.shape[1] for each in maps
            ):
                maps = [each[:, :shared] for each in maps]  # the black stream's patches come first
            classified = (outputs.classified[name] for name in names)
            losses["consistency"] = consistency_loss(
                list(map(activation_map, maps, classified)), maps
            )
        return losses

    def encoder(self) -> Encoder:
        encoder, tested = super().encoder(), self.config.model.test_streams
        return encoder if tested == ("raw",) else StreamsEncoder(encoder, tested, self.attention)
