"""A run's data, as one rank sees it: its splits, its sampler and its loader."""

from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc
import torch

from scnet.config import Config
from scnet.data.ahead import map_ahead
from scnet.data.loading.augment import Augmentations
from scnet.data.loading.batch import Batch, BatchSpec
from scnet.data.loading.loader import Loader, pick_decoder
from scnet.data.loading.sampler import PKSampler
from scnet.data.seen import remarks
from scnet.data.splits import changes_clothes, make_splits, require_masks
from scnet.data.store import Store
from scnet.data.stores import Stores
from scnet.distributed.ranks import Ranks
from scnet.errors import UserError
from scnet.evaluation.evaluate import Evaluator
from scnet.methods import method_class

SAMPLED_AHEAD = 16
"""Steps. Shuffling an epoch of a large set takes as long as a few of them."""


def is_masked(store: Store) -> bool:
    return bool(pc.all(store.split("train")["masked"]).as_py())


class TrainingData:
    def __init__(
        self,
        config: Config,
        stores: Stores,
        inherited: np.ndarray,
        device: torch.device,
        ranks: Ranks,
        cloth_changing: list[bool] | None = None,
    ) -> None:
        """`cloth_changing` says of each store whether it has masks and changes of clothes. A run
        that resumes gives what it began with, since masks can be added to a store.
        """
        self.config, self.stores, self.ranks = config, stores, ranks
        named, method = list(stores.named.values()), method_class(config)
        for store in named if method.needs_identities else ():
            if store.header["layout"] == "unlabelled":
                raise UserError(
                    f"{store.path} has no identities. Only `--config distill` takes it."
                )
        self.splits = make_splits(stores, config.data.holdout, inherited, config.train.score_test)
        train = self.splits.train
        self.sampler = PKSampler(train, config, any(store.protocol.video for store in named))
        self.cloth_changing = cloth_changing or [changes_clothes(s) and is_masked(s) for s in named]
        self.changes_clothes = np.zeros(self.sampler.identities, bool)
        of_images = np.array(self.cloth_changing)[stores.owners(self.sampler.rows)]
        self.changes_clothes[self.sampler.identity] = of_images

        # With no cloth-changing identity, only what the config itself demands needs masks.
        if masks := method.needs_masks or Augmentations(config, np.zeros(1, bool)).needs_masks:
            require_masks(train, "This config trains on human-parsing masks")
        if config.augment.recolour == "auto" or config.model.patch_dropout:
            masks = masks or any(self.cloth_changing)
        decoder = pick_decoder(config.data.decoder)
        self.loader = Loader(stores, config.size, masks, device, decoder, config.data.workers)

    @property
    def evaluator(self) -> Evaluator:
        return Evaluator(self.loader, self.ranks)

    def use_pillow(self) -> None:
        self.loader = replace(self.loader, decoder="torchvision")

    def own_part(self, spec: BatchSpec) -> BatchSpec:
        """This rank's slice of each micro-batch."""
        samples = np.arange(len(spec.rows)).reshape(self.config.train.accumulate, -1)
        return spec[samples[:, self.ranks.shard(samples.shape[1])].ravel()]

    def batches(self, first: int, end: int) -> Generator[Batch, None, None]:
        """This rank's part of the batches that follow `first` steps."""
        with ThreadPoolExecutor(1) as pool:
            specs = map_ahead(pool, self.sampler.__getitem__, range(first, end), SAMPLED_AHEAD)
            yield from self.loader.batches(map(self.own_part, specs))

    def remarks(self) -> Iterator[str]:
        """What the data has decided."""
        for title, splits in ("validation", self.splits.val), ("test", self.splits.test):
            for prefix, split in splits.items():
                yield from remarks(split, prefix + title)
        if self.config.augment.recolour != "auto":
            return
        for store, recoloured in zip(self.stores.named.values(), self.cloth_changing, strict=True):
            if recoloured:
                yield f"recolouring is on for {store.path}: its people change clothes"
            elif changes_clothes(store):
                yield f"recolouring is off for {store.path}: it needs masks (`scnet parse STORE`)"
            else:
                yield f"recolouring is off for {store.path}: no labels show a change of clothes"
