"""The batch plan: all of training's randomness, as a pure function of the seed and the step."""

from bisect import bisect_left
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from scnet.config import BatchConfig, Config
from scnet.data.protocol import codes
from scnet.errors import UserError
from scnet.labels import GARMENTS

ENLARGEMENT = 1.125
ERASED_AREA = (0.02, 0.4)
ERASED_ASPECT = (0.3, 1 / 0.3)
ERASE_TRIES = 16
GARMENT_CHANCE = 0.8
CONTRAST = (0.3, 1.3)


@dataclass(frozen=True)
class Order:
    """What to make a batch of N from. One geometry serves image, black image and mask."""

    rows: np.ndarray
    """(N,) rows of the store."""
    window: np.ndarray
    """(N, 4) the height and width to resize to, then the top and left of what is cut from that."""
    flip: np.ndarray
    """(N,) whether the cut is mirrored."""
    erase: np.ndarray
    """(N, 4) top, left, bottom and right of the box to erase, which may be empty."""
    identity: np.ndarray
    """(N,) class indices."""
    outfit: np.ndarray | None = None
    """(N,) for CAL: class indices, or -1 before it starts."""
    paint: np.ndarray | None = None
    """(N, G, 5) for each garment: whether to recolour it, its contrast, and its new RGB."""

    @classmethod
    def plain(cls, rows: np.ndarray, size: tuple[int, int]) -> "Order":
        """Whole images, as evaluation takes them."""
        zeros = np.zeros((len(rows), 4), np.int64)
        window = zeros + np.array([*size, 0, 0])
        return cls(rows, window, np.zeros(len(rows), bool), zeros, np.zeros(len(rows), np.int64))

    def __getitem__(self, part: slice) -> "Order":
        return replace(self, **{k: v[part] for k, v in vars(self).items() if v is not None})


def number_outfits(images: pa.Table, identity: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The class of each image's outfit, and the identity of each class."""
    if images["outfit"].null_count:
        raise UserError("CAL needs outfit labels, which this store lacks. Set loss.cal to 0.")
    pairs = np.column_stack([identity, codes(images["outfit"])])
    classes, outfit = np.unique(pairs, axis=0, return_inverse=True)
    return outfit.ravel(), classes[:, 0].copy()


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


class Plan:
    """`plan[step]` is the global batch of that step, counted from 0.

    An epoch deals each identity's images into groups of `batch.instances` and uses each group
    once, as far as batches with no identity twice allow. Every epoch has the same length.
    """

    def __init__(self, images: pa.Table, config: Config) -> None:
        self.batch, self.augment, self.seed = config.batch, config.augment, config.train.seed
        self.size = np.array([config.data.height, config.data.width])
        self.rows, self.identity = images["row"].to_numpy(), codes(images["identity"])
        self.counts = np.bincount(self.identity)
        self.identities = len(self.counts)
        if self.identities < self.batch.identities:
            raise UserError(
                f"A batch needs {self.batch.identities} identities, and there are "
                f"{self.identities} to train on. Lower batch.identities, or add people."
            )
        self.steps_per_epoch, self.groups = fill_epoch(self.counts, self.batch)
        self.outfit = self.outfit_owner = None
        if config.loss.cal:
            self.outfit, self.outfit_owner = number_outfits(images, self.identity)
        self.cal_from = config.loss.cal_from * config.train.epochs * self.steps_per_epoch
        self._dealt: tuple[int, np.ndarray] | None = None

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

    def __getitem__(self, step: int) -> Order:
        epoch, place = divmod(step, self.steps_per_epoch)
        dealt = self._dealt  # read once, since another thread may be in another epoch
        if dealt is None or dealt[0] != epoch:
            dealt = self._dealt = epoch, self._deal(np.random.default_rng([self.seed, 0, epoch]))
        chosen = dealt[1][place]
        rng = np.random.default_rng([self.seed, 1, step])
        flip = rng.random(len(chosen)) < self.augment.flip
        window, erase = self._windows(rng), self._boxes(rng)
        outfit = None
        if self.outfit is not None:
            outfit = np.where(step >= self.cal_from, self.outfit[chosen], -1)
        paint = self._paint(rng) if self.augment.recolour else None
        return Order(self.rows[chosen], window, flip, erase, self.identity[chosen], outfit, paint)

    def _deal(self, rng: np.random.Generator) -> np.ndarray:
        """(steps, N) places in `rows` for one epoch."""
        steps, seats = self.steps_per_epoch, self.batch.identities
        turn = rng.permutation(self.identities)
        owners = np.repeat(turn, self.groups[turn])
        owners = owners[np.sort(rng.permutation(len(owners))[: steps * seats])]
        first = np.flatnonzero(np.diff(owners, prepend=-1))
        nth = np.arange(len(owners)) - np.repeat(first, np.diff(first, append=len(owners)))

        shuffled = np.argsort(self.identity + rng.random(len(self.identity)) / 2, kind="stable")
        starts = np.cumsum(self.counts) - self.counts
        picks = nth[:, None] * self.batch.instances + np.arange(self.batch.instances)
        groups = shuffled[starts[owners, None] + picks % self.counts[owners, None]]

        # Each seat of the batch takes the next `steps` groups, in random order. Only an identity
        # that runs on from the seat before could meet itself, so it takes steps where it is not.
        table = np.empty((seats, steps), np.int64)
        for seat in range(seats):
            mine = np.arange(seat * steps, (seat + 1) * steps)
            carried = owners[mine[0]]
            taken = owners[table[seat - 1]] == carried if seat else np.zeros(steps, bool)
            when = rng.permutation(steps)
            safe = when[~taken[when]][: np.count_nonzero(owners[mine] == carried)]
            table[seat, np.r_[safe, rng.permutation(np.setdiff1d(when, safe))]] = mine
        return groups[table.T].reshape(steps, -1)

    def _windows(self, rng: np.random.Generator) -> np.ndarray:
        cropped = rng.random((self.batch.size, 1)) < self.augment.crop
        scaled = np.where(cropped, np.rint(self.size * ENLARGEMENT).astype(np.int64), self.size)
        return np.hstack([scaled, rng.integers(0, scaled - self.size, endpoint=True)])

    def _boxes(self, rng: np.random.Generator) -> np.ndarray:
        count = self.batch.size
        area = rng.uniform(*ERASED_AREA, (count, ERASE_TRIES)) * self.size.prod()
        aspect = rng.uniform(*ERASED_ASPECT, (count, ERASE_TRIES))
        tries = np.rint(np.sqrt(np.stack([area * aspect, area / aspect], -1))).astype(np.int64)
        fits = (tries < self.size).all(-1)
        erased = fits.any(1) & (rng.random(count) < self.augment.erase)
        extent = tries[np.arange(count), fits.argmax(1)] * erased[:, None]
        corner = rng.integers(0, self.size - extent, endpoint=True)
        return np.hstack([corner, corner + extent])

    def _paint(self, rng: np.random.Generator) -> np.ndarray:
        shape = self.batch.size, len(GARMENTS), 1
        recoloured = rng.random((self.batch.size, 1, 1)) < self.augment.recolour
        chosen = recoloured & (rng.random(shape) < GARMENT_CHANCE)
        # As in a street: mostly dark and muted, now and then bright.
        colour = 255 * rng.beta(1, 1.5, shape) + rng.exponential(25, shape) * rng.normal(
            size=(*shape[:2], 3)
        )
        paint = [chosen, rng.uniform(*CONTRAST, shape), colour.clip(0, 255)]
        return np.concatenate(paint, -1).astype(np.float32)
