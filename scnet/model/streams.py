"""SCNet's streams, for training and for the ablations that test on more than the raw one."""

from collections.abc import Collection

import torch
from torch import Tensor, nn

from scnet.model.inputs import HEAD, Inputs
from scnet.runtime.backbone import run_backbone
from scnet.runtime.encoder import Encoder
from scnet.runtime.pooling import Features


def views(
    streams: Collection[str], inputs: Inputs, images: Tensor, masks: Tensor | None
) -> dict[str, Tensor]:
    """The raw and the black images (N, H, W, 3), as far as `streams` need them."""
    found = {"raw": images} if "raw" in streams or "head" in streams else {}
    if "black" in streams:
        assert masks is not None
        found["black"] = inputs.black(images, masks)
    return found


def split_features(features: Features, count: int) -> list[Features]:
    """Of a batch that was `count` views, one after another."""
    maps, token, grid, cells = features
    tokens, kept = ([None] * count if t is None else t.chunk(count) for t in (token, cells))
    return [
        Features(m, t, grid, c) for m, t, c in zip(maps.chunk(count), tokens, kept, strict=True)
    ]


def head_stream(
    raw: Features, attention: nn.Module | None, inputs: Inputs, masks: Tensor | None
) -> tuple[Features, Tensor | None]:
    """Fh = M[head] * Fr, and log M (N, H, W, K) where `attention` learns M."""
    if attention is not None:
        log_attention = attention(raw.maps).log_softmax(-1)
        parts = log_attention.exp()
    else:
        assert masks is not None
        log_attention, parts = None, inputs.shares_under(raw, masks)
    return raw._replace(maps=parts[..., HEAD, None] * raw.maps, token=None), log_attention


class StreamsEncoder(Encoder):
    """Its embedding is several streams' pooled features, side by side."""

    inputs: Inputs

    def __init__(self, raw: Encoder, streams: tuple[str, ...], attention: nn.Module | None) -> None:
        inputs = Inputs(raw.backbone).to(raw.device)
        inputs.load_state_dict(raw.inputs.state_dict())
        super().__init__(raw.backbone, inputs, raw.head, raw.size)
        self.streams, self.attention = streams, attention
        self.needs_masks = "black" in streams or ("head" in streams and attention is None)

    def parts(self, images: Tensor, masks: Tensor | None, dtype: torch.dtype) -> list[Tensor]:
        shown = views(self.streams, self.inputs, images, masks)
        features = run_backbone(self.backbone, self.inputs(torch.cat(list(shown.values()))), dtype)
        found = dict(zip(shown, split_features(features, len(shown)), strict=True))
        if "head" in self.streams:
            found["head"], _ = head_stream(found["raw"], self.attention, self.inputs, masks)
        return self.head(*(found[name] for name in self.streams))
