"""What a report says of one model on one test set."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d

from scnet.data.labels import CLOTHING
from scnet.data.loading.batch import BatchSpec
from scnet.data.loading.loader import Loader
from scnet.data.protocol import Retrieval
from scnet.data.store import Store
from scnet.data.stores import Stores
from scnet.evaluation.evaluate import evaluator_for
from scnet.evaluation.open_set import OpenSet
from scnet.evaluation.ranking import RANKS, compare, rank_queries
from scnet.model.saved import Model
from scnet.runtime.hardware import batch_length, inference_dtype, without_overflow

DRAWS = 1000
CLOTHES_SAMPLE = 512


def bootstrap(values: np.ndarray, identity: np.ndarray) -> np.ndarray:
    """(K, 3): each column's mean and 95% interval. Whole people are drawn, not single queries."""
    people = np.unique(identity, return_inverse=True)[1]
    counts = np.bincount(people)
    sums = np.stack([np.bincount(people, column) for column in values.T], 1)
    rng = np.random.default_rng(0)
    draws = (rng.integers(len(counts), size=len(counts)) for _ in range(DRAWS))
    means = [sums[drawn].sum(0) / counts[drawn].sum() for drawn in draws]
    return np.column_stack([values.mean(0), *np.percentile(means, [2.5, 97.5], axis=0)])


@dataclass
class Analysis:
    model: Model
    stores: Stores
    test: Retrieval
    device: torch.device

    def __post_init__(self) -> None:
        self.model.encoder.to(self.device)
        query, gallery = evaluator_for(self.stores, self.device).features(
            self.model.encoder, self.test
        )
        self.similarities = compare(query, gallery)
        self.outcomes = rank_queries(self.similarities, self.test)

    @cached_property
    def open_set(self) -> OpenSet:
        return OpenSet.of(self.similarities, self.test)

    def per_query(self, setting: str) -> np.ndarray:
        """(Q, 6): the four ranks, AP and INP."""
        _, first, precision, inp = self.outcomes[setting].T
        return np.column_stack([*(first <= rank for rank in RANKS), precision, inp])

    def intervals(self, setting: str, less: "Analysis | None" = None) -> np.ndarray:
        """Of those six means, or of their differences from another model's, query by query."""
        queries, values = self.outcomes[setting][:, 0], self.per_query(setting)
        values = values - less.per_query(setting) if less else values
        return bootstrap(values, self.test.labels["identity"][0][queries.astype(int)])

    def by_camera(self, setting: str) -> dict[str, tuple[int, float, float]]:
        """Queries, Rank-1 and mAP for each of the queries' cameras."""
        queries, first, precision, _ = self.outcomes[setting].T
        if self.test.query["camera"].null_count:
            return {}
        cameras = self.test.query["camera"].to_numpy()[queries.astype(int)]
        chosen = {name: cameras == name for name in sorted(set(cameras), key=lambda n: (len(n), n))}
        return {
            n: (c.sum(), (first[c] == 1).mean(), precision[c].mean()) for n, c in chosen.items()
        }

    def ranking(self, setting: str, query: int) -> tuple[np.ndarray, np.ndarray]:
        """The gallery in the order that was scored, less what is ignored, and which are matches."""
        group = self.test.group_of(setting)
        alone = replace(group, queries=np.array([query]))
        (own,) = self.test.candidates(alone, len(self.test.query))
        right, counted = np.zeros(len(group.gallery), bool), np.ones(len(group.gallery), bool)
        right[own.columns[0]] = counted[own.columns[0]] = own.matches[setting][0]
        similarity = self.similarities(slice(query, query + 1))[0].cpu().numpy()[group.gallery]
        order = np.lexsort([right, -similarity])
        order = order[counted[order]]
        return group.gallery[order], right[order]

    @torch.no_grad()
    def look(self, rows: np.ndarray, masks: bool = False) -> Iterator[tuple[Tensor, Tensor | None]]:
        """Batches of raw feature maps (N, h, w, C), with their masks if asked for."""
        encoder, size = self.model.encoder, self.model.size
        parts = np.split(rows, range(0, len(rows), batch_length(size, self.device))[1:])
        loader = Loader(self.stores, size, masks, self.device, like_pillow=True)

        def raw_maps(images: Tensor, dtype: torch.dtype) -> Tensor:
            return encoder.features(images, dtype).maps

        for batch in loader.batches(BatchSpec.plain(part, size) for part in parts):
            yield (
                without_overflow(partial(raw_maps, batch.images), inference_dtype(self.device)),
                batch.masks,
            )

    @torch.no_grad()
    def maps(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """Activation (N, h, w) and, where they were learned, parts (N, h, w, K)."""
        features = torch.cat([maps for maps, _ in self.look(rows)])
        attention = self.model.attention()
        parts = attention(features.cpu()).softmax(-1).cpu().numpy() if attention else None
        return activation(features).cpu().numpy(), parts

    def clothes_share(self, rows: np.ndarray) -> np.ndarray:
        """As `bootstrap`: the clothes' share of the activation, and of the area."""
        shares = []
        for features, masks in self.look(rows, masks=True):
            assert masks is not None
            clothes = torch.isin(masks, masks.new_tensor(list(CLOTHING)))
            covered = adaptive_avg_pool2d(clothes.float(), (features.shape[1], features.shape[2]))
            strength = activation(features)
            on_clothes = (strength * covered).sum((1, 2)) / strength.sum((1, 2)).clamp(min=1e-12)
            shares.append(torch.stack([on_clothes, covered.mean((1, 2))], 1))
        identity = self.stores.named[""].index["identity"].take(rows).to_numpy()
        return bootstrap(torch.cat(shares).cpu().numpy(), identity)


def activation(features: Tensor) -> Tensor:
    """The channel mean that the consistency loss trains, of magnitudes."""
    return features.abs().mean(-1)


def masked_sample(store: Store, test: Retrieval) -> tuple[str, np.ndarray]:
    """Rows that have masks, from the test set if it has any, and what to call them."""
    for name, images in (
        ("test", test.images),
        ("training", store.split("train")),
    ):
        if len(rows := images.filter(images["masked"])["row"].to_numpy()):
            return name, np.sort(np.random.default_rng(0).permutation(rows)[:CLOTHES_SAMPLE])
    return "", rows
