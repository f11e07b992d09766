"""The PK sampler: each batch's images and geometry, as a pure function of the seed and the step."""

from bisect import bisect_left
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from scnet.config import BatchConfig, Config
from scnet.data.loading.batch import BatchSpec
from scnet.data.protocol import codes
from scnet.errors import UserError

ENLARGEMENT = 1.125

type Draw = Callable[[np.random.Generator, int], dict[str, np.ndarray]]
"""Gives named random values for a number of samples."""


def classes(images: pa.Table, label: str, within: np.ndarray | int = 0) -> np.ndarray:
    """A class index for each image, or -1 where it lacks the label."""
    found = np.full(len(images), -1)
    if label in images.column_names:
        known = images[label].is_valid().to_numpy()
        found[known] = np.unique(
            (within * len(images) + codes(images[label]))[known], return_inverse=True
        )[1]
    return found


def fill_epoch(counts: np.ndarray, batch: BatchConfig) -> tuple[int, np.ndarray]:
    """The steps of an epoch, and how many groups of images each identity can place in them."""
    groups = np.maximum(counts // batch.instances, 1)
    # In B batches an identity can appear B times at most. Find the first B that is not filled.
    steps = bisect_left(
        range(1, groups.sum() + 1),
        True,
        key=lambda steps: np.minimum(groups, steps).sum() < steps * batch.identities,
    )
    return steps, np.minimum(groups, steps)


def images_per_epoch(counts: np.ndarray, batch: BatchConfig) -> int:
    steps, groups = fill_epoch(counts, batch)
    offered = np.minimum(counts, groups * batch.instances).sum()
    return round(offered * steps * batch.identities / max(groups.sum(), 1))


def fitted(batch: BatchConfig, counts: np.ndarray, micro_batches: int) -> BatchConfig:
    """The nearest shape of the same size that the data can fill, with the fewest repeats."""
    people = range(2 * micro_batches, min(len(counts), batch.size // 2) + 1, micro_batches)
    shapes = [
        BatchConfig(count, batch.size // count) for count in people if batch.size % count == 0
    ]
    most = min(batch.instances, max(2, np.median(counts)))
    return next(
        (shape for shape in shapes if shape.instances <= most), shapes[-1] if shapes else batch
    )


class PKSampler:
    """`sampler[step]` is the global batch of that step, from 0: P identities, K images each.

    An epoch splits each identity's images into groups of K and uses each group once, as far as
    batches with no identity twice allow. Every epoch has the same length.
    """

    def __init__(self, images: pa.Table, config: Config, by_tracklet: bool = False) -> None:
        """With `by_tracklet`, a group is spread over its identity's tracklets."""
        self.batch, self.augment, self.seed = config.batch, config.augment, config.train.seed
        self.size = np.array(config.size)
        self.rows, self.identity = images["row"].to_numpy(), codes(images["identity"])
        self.outfit, self.camera = (
            classes(images, "outfit", self.identity),
            classes(images, "camera"),
        )
        self.tracklet = classes(images, "tracklet", self.identity) if by_tracklet else None
        self.counts = np.bincount(self.identity)
        self.identities = len(self.counts)
        if self.batch.fit:
            self.batch = fitted(self.batch, self.counts, config.train.accumulate)
        if self.identities < self.batch.identities:
            raise UserError(
                f"A batch needs {self.batch.identities} identities, and there are "
                f"{self.identities} to train on. Lower batch.identities, or add people."
            )
        self.steps_per_pass, self.groups = fill_epoch(self.counts, self.batch)
        # An epoch has the steps of the shape that was asked for, so it may make several passes.
        self.steps_per_epoch = fill_epoch(self.counts, config.batch)[0] or self.steps_per_pass
        self.draw: Draw = lambda rng, count: {}
        self._epoch: tuple[int, np.ndarray] | None = None

    def outfit_owners(self) -> np.ndarray | None:
        """The identity of each outfit class, if every image has an outfit."""
        if self.outfit.min() < 0:
            return None
        return self.identity[np.unique(self.outfit, return_index=True)[1]]

    def advice(self) -> str | None:
        """Where a few people have most of the images, batches of many people leave those out."""
        used, total, size = (
            images_per_epoch(self.counts, self.batch),
            len(self.rows),
            self.batch.size,
        )
        if 2 * used >= total:
            return None
        people = range(2, min(size // 2, self.identities) + 1)
        shapes = (BatchConfig(count, size // count) for count in people if size % count == 0)
        uses = {shape: images_per_epoch(self.counts, shape) for shape in shapes}
        best = max(uses, key=lambda shape: (uses[shape], shape.identities), default=self.batch)
        fix = (
            f"`--batch.identities {best.identities} --batch.instances {best.instances}` would use "
            f"{uses[best]:,}."
            if uses.get(best, 0) > used
            else "Raise train.epochs."
        )
        return f"an epoch uses only {used:,} of the {total:,} training images. {fix}"

    def __getitem__(self, step: int) -> BatchSpec:
        epoch, place = divmod(step, self.steps_per_pass)
        cached = self._epoch  # read once, since another thread may be in another epoch
        if cached is None or cached[0] != epoch:
            cached = self._epoch = (
                epoch,
                self._batches(np.random.default_rng([self.seed, 0, epoch])),
            )
        chosen = cached[1][place]
        rng = np.random.default_rng([self.seed, 1, step])
        flip, window = rng.random(len(chosen)) < self.augment.flip, self._windows(rng)
        labels = [label[chosen] for label in (self.identity, self.outfit, self.camera)]
        table = np.column_stack([*labels, np.full(len(chosen), step)])
        return BatchSpec(self.rows[chosen], window, flip, table, self.draw(rng, len(chosen)))

    def _shuffled(self, rng: np.random.Generator) -> np.ndarray:
        """Places in `rows`, identity by identity, each in random order."""
        order = rng.random(len(self.identity))
        if self.tracklet is not None:
            # Each tracklet's frames are spaced evenly, so neighbours are from different ones.
            tracklet = self.tracklet + 1
            lengths, nth = np.bincount(tracklet), np.argsort(np.argsort(tracklet + order / 2))
            nth -= (np.cumsum(lengths) - lengths)[tracklet]
            order = (nth + rng.random(len(lengths))[tracklet]) / lengths[tracklet]
        return np.argsort(self.identity + order / 2, kind="stable")

    def _batches(self, rng: np.random.Generator) -> np.ndarray:
        """(steps, N) places in `rows` for one epoch."""
        steps, slots = self.steps_per_pass, self.batch.identities
        turn = rng.permutation(self.identities)
        owners = np.repeat(turn, self.groups[turn])
        owners = owners[np.sort(rng.permutation(len(owners))[: steps * slots])]
        first = np.flatnonzero(np.diff(owners, prepend=-1))
        nth = np.arange(len(owners)) - np.repeat(first, np.diff(first, append=len(owners)))

        starts = np.cumsum(self.counts) - self.counts
        picks = nth[:, None] * self.batch.instances + np.arange(self.batch.instances)
        groups = self._shuffled(rng)[starts[owners, None] + picks % self.counts[owners, None]]

        # Each of the P slots takes the next `steps` groups, in random order. An identity whose
        # groups span two slots could be in a batch twice, so its later groups avoid those steps.
        table = np.empty((slots, steps), np.int64)
        for slot in range(slots):
            mine = np.arange(slot * steps, (slot + 1) * steps)
            carried = owners[mine[0]]
            taken = owners[table[slot - 1]] == carried if slot else np.zeros(steps, bool)
            when = rng.permutation(steps)
            safe = when[~taken[when]][: np.count_nonzero(owners[mine] == carried)]
            table[slot, np.r_[safe, rng.permutation(np.setdiff1d(when, safe))]] = mine
        return groups[table.T].reshape(steps, -1)

    def _windows(self, rng: np.random.Generator) -> np.ndarray:
        cropped = rng.random((self.batch.size, 1)) < self.augment.crop
        scaled = np.where(cropped, np.rint(self.size * ENLARGEMENT).astype(np.int64), self.size)
        return np.hstack([scaled, rng.integers(0, scaled - self.size, endpoint=True)])
