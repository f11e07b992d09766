"""Augmentations. Each draws its random values on the host, and applies them on the device.

Cropping and mirroring come before these, in the decoder.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from scnet.config import Config
from scnet.data.labels import GARMENTS, Label
from scnet.data.loading.batch import Batch
from scnet.errors import UserError

AUTO_RECOLOUR = 0.75


class Augmentation(nn.Module):
    """`forward` gets what `draw` returned, as a tensor, and gives the changed batch."""

    needs_masks = False

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """(count, ...). All randomness must come from `rng`."""
        raise NotImplementedError

    def forward(self, batch: Batch, drawn: Tensor) -> Batch:
        raise NotImplementedError


class Erase(Augmentation):
    """Random erasing (Zhong et al., AAAI 2020)."""

    AREA, ASPECT, TRIES = (0.02, 0.4), (0.3, 1 / 0.3), 16

    def __init__(self, chance: float, size: tuple[int, int]) -> None:
        super().__init__()
        self.chance, self.size = chance, size

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """(count, 4): top, left, bottom and right of a box, which may be empty."""
        size = np.array(self.size)
        area = rng.uniform(*self.AREA, (count, self.TRIES)) * size.prod()
        aspect = rng.uniform(*self.ASPECT, (count, self.TRIES))
        tries = np.rint(np.sqrt(np.stack([area * aspect, area / aspect], -1))).astype(np.int64)
        fits = (tries < size).all(-1)
        erased = fits.any(1) & (rng.random(count) < self.chance)
        extent = tries[np.arange(count), fits.argmax(1)] * erased[:, None]
        corner = rng.integers(0, size - extent, endpoint=True)
        return np.hstack([corner, corner + extent])

    def forward(self, batch: Batch, drawn: Tensor) -> Batch:
        top, left, bottom, right = drawn.T[..., None, None]
        y, x = (torch.arange(side, device=drawn.device) for side in self.size)
        inside = ((y[:, None] >= top) & (y[:, None] < bottom)) & ((x >= left) & (x < right))
        return batch._replace(hidden=inside)


class Recolour(Augmentation):
    """Gives garments new colours, around which their folds and patterns stay."""

    GARMENT_CHANCE, CONTRAST = 0.8, (0.3, 1.3)
    needs_masks = True
    garments: Tensor
    allowed: Tensor

    def __init__(self, chance: float, allowed: np.ndarray) -> None:
        """`allowed` (I,) says which identities are recoloured."""
        super().__init__()
        self.chance = chance
        garment_of = {label: number for number, piece in enumerate(GARMENTS) for label in piece}
        garments = [garment_of.get(label, len(GARMENTS)) for label in Label]
        self.register_buffer("garments", torch.tensor(garments), persistent=False)
        self.register_buffer("allowed", torch.tensor(allowed), persistent=False)

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """(count, G, 5) for each garment: whether to recolour it, its contrast, and its new RGB."""
        shape = count, len(GARMENTS), 1
        recoloured = rng.random((count, 1, 1)) < self.chance
        chosen = recoloured & (rng.random(shape) < self.GARMENT_CHANCE)
        # As in a street: mostly dark and muted, now and then bright.
        grey, spread = 255 * rng.beta(1, 1.5, shape), rng.exponential(25, shape)
        colour = (grey + spread * rng.normal(size=(*shape[:2], 3))).clip(0, 255)
        paint = [chosen, rng.uniform(*self.CONTRAST, shape), colour]
        return np.concatenate(paint, -1).astype(np.float32)

    def forward(self, batch: Batch, drawn: Tensor) -> Batch:
        assert batch.masks is not None
        # Sums and look-ups, which fuse. As matrix products these would be 4 x 3 x H*W.
        pixels, garment = batch.images.flatten(1, 2), self.garments[batch.masks.flatten(1).int()]
        worn = [(garment == number)[..., None] for number in range(len(GARMENTS))]
        old = torch.stack([(pixels * w).sum(1) / w.sum(1).clamp(min=1) for w in worn], 1)
        chosen, contrast, colour = drawn.split([1, 1, 3], -1)
        chosen = chosen * self.allowed[batch.identity, None, None]
        table = chosen * torch.cat([contrast - 1, colour - contrast * old], -1)
        change = pad(table, (0, 0, 0, 1)).gather(1, garment[..., None].expand(-1, -1, 4))
        painted = (pixels * (1 + change[..., :1]) + change[..., 1:]).clamp(0, 255)
        return batch._replace(images=painted.view(batch.images.shape))


class Jitter(Augmentation):
    """Another camera's light: brightness and contrast, then saturation and each channel's gain."""

    REACH = (1, 1, 0.6, 1 / 6, 1 / 6, 1 / 6)

    def __init__(self, strength: float) -> None:
        super().__init__()
        self.strength = strength

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        change = self.strength * rng.uniform(-1, 1, (count, len(self.REACH))) * self.REACH
        return (1 + change).astype(np.float32)

    def forward(self, batch: Batch, drawn: Tensor) -> Batch:
        brightness, contrast, saturation, gain = drawn[:, None, None].split([1, 1, 1, 3], -1)
        grey = batch.images.mean(-1, keepdim=True)
        images, level = grey.lerp(batch.images, saturation), grey.mean((1, 2), keepdim=True)
        return batch._replace(
            images=(level.lerp(images, contrast) * (brightness * gain)).clamp(0, 255)
        )


class ShiftHues(Augmentation):
    """Makes new people of old ones: the upper and the lower body each get other colours.

    An identity's images in a batch get the same ones, so they still match each other.
    """

    CHANCE, WAIST = 0.75, (0.45, 0.6)

    def __init__(self, instances: int) -> None:
        super().__init__()
        self.instances = instances

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """(count, 2, 10) for each half: a colour matrix, and the row at which the halves meet."""
        shape = -(-count // self.instances), 2
        turn = rng.uniform(0, 2 * np.pi, (*shape, 1, 1))
        grey, across = np.full((3, 3), 1 / 3), np.cross(np.eye(3), np.ones(3)) / 3**0.5
        colour = np.cos(turn) * (np.eye(3) - grey) + np.sin(turn) * across
        saturation, light = np.exp(rng.normal(0, [0.5, 0.3], (*shape, 1, 1, 2))).transpose(
            4, 0, 1, 2, 3
        )
        changed = rng.random((shape[0], 1, 1, 1)) < self.CHANCE
        matrix = np.where(changed, light * (grey + saturation * colour), np.eye(3))
        waist = rng.uniform(*self.WAIST, (shape[0], 1, 1)).repeat(2, 1)
        return np.concatenate([matrix.reshape(*shape, 9), waist], 2).repeat(self.instances, 0)[
            :count
        ]

    def forward(self, batch: Batch, drawn: Tensor) -> Batch:
        height = batch.images.shape[1]
        rows = torch.arange(height, device=drawn.device)[:, None] / height
        lower = ((rows - drawn[:, :1, 9:]) * 20 + 0.5).clamp(0, 1)
        matrix = drawn[:, :1, :9].lerp(drawn[:, 1:, :9], lower).unflatten(2, (1, 3, 3))
        return batch._replace(images=(batch.images[..., None] * matrix).sum(3).clamp(0, 255))


class Augmentations(nn.Module):
    """A config's augmentations, in the order in which they are applied."""

    def __init__(self, config: Config, changes_clothes: np.ndarray) -> None:
        """`changes_clothes` (I,) marks the identities that `augment.recolour: auto` recolours."""
        super().__init__()
        recipe = config.augment
        self.steps: dict[str, Augmentation] = nn.ModuleDict()  # type: ignore[assignment]
        self.steps["erase"] = Erase(recipe.erase, config.size)
        if recipe.recolour == "auto":
            if changes_clothes.any():
                self.steps["recolour"] = Recolour(AUTO_RECOLOUR, changes_clothes)
        elif recipe.recolour:
            self.steps["recolour"] = Recolour(recipe.recolour, np.ones_like(changes_clothes))
        if recipe.shift_hues:
            self.steps["hues"] = ShiftHues(config.batch.instances)
        if recipe.jitter:
            self.steps["jitter"] = Jitter(recipe.jitter)
        for name, code in recipe.extra.items():
            if not isinstance(own := code.build(), Augmentation):
                raise UserError(f"{code.class_path} must subclass scnet.extend.Augmentation.")
            self.steps[f"extra_{name}"] = own

    @property
    def needs_masks(self) -> bool:
        return any(step.needs_masks for step in self.steps.values())

    def draw(self, rng: np.random.Generator, count: int) -> dict[str, np.ndarray]:
        draws = {name: np.asarray(step.draw(rng, count)) for name, step in self.steps.items()}
        for name, drawn in draws.items():
            if drawn.shape[:1] != (count,):
                kind = type(self.steps[name]).__name__
                raise UserError(f"{kind}.draw gave the shape {drawn.shape}, not (count, ...).")
        return {k: v.astype(np.float32) if v.dtype == np.float64 else v for k, v in draws.items()}

    def forward(self, batch: Batch) -> Batch:
        batch = batch._replace(images=batch.images.float())
        for name, step in self.steps.items():
            batch = step(batch, batch.draws[name])
        return batch
