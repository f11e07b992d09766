"""A model's scores on a store. Training and `scnet evaluate` both come through here."""

from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from scnet.config.schema import Decoder
from scnet.console import progress, say
from scnet.data.loader import Loader
from scnet.data.plan import Order
from scnet.data.protocol import Retrieval
from scnet.data.seen import remarks
from scnet.data.splits import require_masks, unseen_test_set
from scnet.data.store import Store
from scnet.device import explained
from scnet.errors import UserError
from scnet.evaluation.lineage import trained_on
from scnet.evaluation.ranking import Scores, Similarities, compare, score, score_blocks
from scnet.model.network import SCNet
from scnet.model.saved import Model
from scnet.ranks import ALONE, Ranks
from scnet.runtime.backbone import folded
from scnet.runtime.hardware import batch_length, keep_freed_memory, without_overflow


@dataclass(frozen=True)
class Evaluator:
    loader: Loader
    ranks: Ranks = ALONE

    def require_inputs(self, split: Retrieval) -> None:
        if self.loader.masks:
            images = pa.concat_tables([split.query, split.gallery])
            require_masks(images, "The streams in model.test_streams need masks at test time")

    @torch.no_grad()
    def embed(self, network: SCNet, rows: np.ndarray) -> Tensor:
        """(len(rows), D), on the loader's device."""
        device, size = self.loader.device, self.loader.size
        torch.cuda.empty_cache()  # so that what training has let go of counts as free
        batch = min(self.ranks.collect(batch_length(size, device)))
        # Whole batches, dealt to the ranks in turn. An image has the same neighbours in its batch
        # on any number of ranks, and so the same rounding.
        padded = np.resize(rows, (-(-len(rows) // batch), batch))
        features = torch.zeros(*padded.shape, network.embedding_size, device=device)
        mine = slice(self.ranks.rank, None, self.ranks.size)
        network = deepcopy(network).eval()
        network.backbone = folded(network.backbone)
        with progress("embedding", padded[mine].size) as update:
            batches = self.loader.batches(Order.plain(part, size) for part in padded[mine])
            for (images, masks, *_), out in zip(batches, features[mine], strict=True):
                out.copy_(without_overflow(partial(network.embed, images, masks), device))
                update(advance=batch)
        return self.ranks.sum(features).flatten(0, 1)[: len(rows)]

    def features(self, network: SCNet, split: Retrieval) -> tuple[Tensor, ...]:
        """Of the queries, and of the gallery."""
        # Ranks that keep their own BatchNorm statistics differ. The model is the leader's.
        self.ranks.copy_from_leader([b for name, b in network.named_buffers() if "running" in name])
        rows = np.concatenate([side["row"].to_numpy() for side in (split.query, split.gallery)])
        return self.embed(network, rows).tensor_split([len(split.query)])

    def __call__(self, network: SCNet, split: Retrieval) -> Scores:
        query, gallery = self.features(network, split)
        with self.ranks.together():
            scores = score(query, gallery, split) if self.ranks.leads else {}
        return self.ranks.leaders(scores)


def fair_test_set(models: Iterable[Model], store: Store) -> Retrieval:
    """The store's test set, less the people whom any of the models has seen."""
    seen = np.concatenate([trained_on(model, store) for model in models])
    if (test := unseen_test_set(store, seen, "Evaluate it on other people.")) is None:
        raise UserError(f"{store.path} has no query and gallery to evaluate on.")
    for remark in remarks(test, "test"):
        say(remark)
    return test


def embed_test_set(
    model: Model,
    store: Store,
    test: Retrieval,
    device: torch.device,
    decoder: Decoder = "auto",
    rerank: bool = False,
) -> Similarities:
    keep_freed_memory()
    masks = model.network.config.tests_on_masks
    evaluator = Evaluator(Loader(store, model.size, masks, device, decoder, like_pillow=True))
    evaluator.require_inputs(test)
    query, gallery = evaluator.features(model.network.to(device), test)
    return compare(query, gallery, rerank)


@explained("Evaluation")
def evaluate(
    model: Model,
    store: Store,
    device: torch.device,
    decoder: Decoder = "auto",
    rerank: bool = False,
) -> Scores:
    test = fair_test_set([model], store)
    return score_blocks(embed_test_set(model, store, test, device, decoder, rerank), test)
