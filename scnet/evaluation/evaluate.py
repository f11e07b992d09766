"""A model's scores on stores. Training and `scnet evaluate` both come through here."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from scnet.config.schema import Decoder
from scnet.console import progress, say
from scnet.data.loading.batch import BatchSpec
from scnet.data.loading.loader import Loader
from scnet.data.protocol import Retrieval
from scnet.data.seen import remarks
from scnet.data.splits import require_masks, unseen_test_set
from scnet.data.stores import Stores
from scnet.device import explained
from scnet.distributed.ranks import SINGLE_RANK, Ranks
from scnet.errors import UserError
from scnet.evaluation.details import Details
from scnet.evaluation.lineage import trained_on
from scnet.evaluation.ranking import Scores, compare, rank_queries, summarise_outcomes
from scnet.model.saved import Model
from scnet.runtime.cpu import keep_freed_memory
from scnet.runtime.encoder import Encoder
from scnet.runtime.hardware import batch_length


@dataclass(frozen=True)
class Evaluator:
    loader: Loader
    ranks: Ranks = SINGLE_RANK
    dtype: torch.dtype | None = None

    def require_inputs(self, encoder: Encoder, split: Retrieval) -> None:
        if encoder.needs_masks:
            require_masks(split.images, "The streams in model.test_streams need masks at test time")

    def embed(self, encoder: Encoder, rows: np.ndarray) -> Tensor:
        """(len(rows), D), on the loader's device."""
        loader = replace(
            self.loader, size=encoder.size, masks=encoder.needs_masks, like_pillow=True
        )
        torch.cuda.empty_cache()  # so that what training has let go of counts as free
        batch = min(self.ranks.all_gather_object(batch_length(encoder.size, loader.device)))
        # Whole batches go to the ranks in turn. An image has the same neighbours in its batch on
        # any number of ranks, and so the same rounding.
        padded = np.resize(rows, (-(-len(rows) // batch), batch))
        features = torch.zeros(*padded.shape, encoder.length, device=loader.device)
        mine = slice(self.ranks.rank, None, self.ranks.size)
        encoder = encoder.tuned_for(loader.device, self.dtype)
        with progress("embedding", padded[mine].size) as update:
            batches = loader.batches(BatchSpec.plain(part, encoder.size) for part in padded[mine])
            for (images, masks, *_), out in zip(batches, features[mine], strict=True):
                out.copy_(encoder.encode(images, masks))
                update(advance=batch)
        return self.ranks.all_reduce(features).flatten(0, 1)[: len(rows)]

    def features(self, encoder: Encoder, split: Retrieval) -> list[Tensor]:
        """Of the queries, and of the gallery. A tracklet's are the mean of its frames'."""
        self.require_inputs(encoder, split)
        # Ranks that keep their own BatchNorm statistics differ. The model is rank 0's.
        self.ranks.broadcast(
            [
                b
                for name, b in encoder.named_buffers()
                if "running_" in name or name.startswith("head.")
            ]
        )
        frames = self.embed(encoder, split.images["row"].to_numpy())
        sides = list(frames.tensor_split([len(split.frames[0])]))
        for number, tracklet in enumerate(split.tracklets):
            # On the host, where the order of the sums is fixed.
            sums = torch.zeros(tracklet.max() + 1, encoder.length)
            sums.index_add_(0, torch.from_numpy(tracklet), sides[number].cpu())
            sides[number] = normalize(sums).to(frames.device)
        return sides

    def __call__(
        self,
        encoder: Encoder,
        splits: dict[str, Retrieval],
        rerank: bool = False,
        details: Details | None = None,
    ) -> Scores:
        """`splits` are by the prefix that their scores get."""
        scores: Scores = {}
        for prefix, split in splits.items():
            features = self.features(encoder, split)
            with self.ranks.sync_errors():
                if self.ranks.is_main:
                    similarities = compare(features[0], features[1], rerank)
                    outcomes = rank_queries(similarities, split)
                    found = summarise_outcomes(outcomes, split)
                    scores |= {prefix + setting: values for setting, values in found.items()}
                    if details:
                        details.write(features, similarities, outcomes, split)
        return self.ranks.broadcast_object(scores)


def evaluator_for(
    stores: Stores,
    device: torch.device,
    decoder: Decoder = "auto",
    dtype: torch.dtype | None = None,
) -> Evaluator:
    return Evaluator(Loader(stores, (0, 0), False, device, decoder), dtype=dtype)


def fair_test_sets(models: Iterable[Model], stores: Stores) -> dict[str, Retrieval]:
    """Each store's test set, less the people whom any of the models has seen."""
    seen, tests = np.concatenate([trained_on(model, stores) for model in models]), {}
    for prefix, store in stores.named.items():
        if (test := unseen_test_set(store, seen, "Evaluate it on other people.")) is None:
            raise UserError(f"{store.path} has no query and gallery to evaluate on.")
        tests[prefix] = test
        for remark in remarks(test, f"{prefix}test"):
            say(remark)
    return tests


@explained("Evaluation")
@keep_freed_memory()
def evaluate(
    model: Model,
    stores: Stores,
    device: torch.device,
    decoder: Decoder = "auto",
    rerank: bool = False,
    details: Details | None = None,
    dtype: torch.dtype | None = None,
) -> Scores:
    tests = fair_test_sets([model], stores)
    return evaluator_for(stores, device, decoder, dtype)(model.encoder, tests, rerank, details)
