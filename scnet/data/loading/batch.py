"""A batch: its specification on the host, and its tensors on the device."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor


class Batch(NamedTuple):
    """N samples. In training, each identity's images lie next to each other."""

    images: Tensor
    """(N, H, W, 3) RGB, from 0 to 255: uint8 as decoded, and float32 for augmentations."""
    masks: Tensor | None
    """(N, H, W) uint8 labels of `Label`. An image that has no mask is all background."""
    identity: Tensor
    """(N,) class indices."""
    outfit: Tensor
    """(N,) class indices, different for different people. -1 where there is no label."""
    camera: Tensor
    """(N,) class indices, or -1."""
    step: Tensor
    """(N,) the steps taken before this batch."""
    draws: dict[str, Tensor]
    """The random values (N, ...) that were drawn for each augmentation, and for the method."""
    hidden: Tensor | None = None
    """(N, H, W) bool: pixels that are erased from every view of the image."""

    def chunk(self, count: int) -> list["Batch"]:
        def part(value: Any, index: int) -> Any:
            if isinstance(value, dict):
                return {name: part(each, index) for name, each in value.items()}
            return None if value is None else value.chunk(count)[index]

        return [Batch(*(part(value, index) for value in self)) for index in range(count)]


@dataclass(frozen=True)
class BatchSpec:
    """What to make a batch of N from. One geometry serves an image and its mask."""

    rows: np.ndarray
    """(N,) rows of the store."""
    window: np.ndarray
    """(N, 4) the height and width to resize to, then the top and left of what is cut from that."""
    flip: np.ndarray
    """(N,) whether the cut is mirrored."""
    labels: np.ndarray
    """(N, 4) identity, outfit, camera and step, as in `Batch`."""
    draws: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def plain(cls, rows: np.ndarray, size: tuple[int, int]) -> "BatchSpec":
        """Whole images, as evaluation takes them."""
        zeros = np.zeros((len(rows), 4), np.int64)
        return cls(rows, zeros + np.array([*size, 0, 0]), np.zeros(len(rows), bool), zeros)

    def __getitem__(self, samples: slice | np.ndarray) -> "BatchSpec":
        arrays = (array[samples] for array in (self.rows, self.window, self.flip, self.labels))
        return BatchSpec(*arrays, {name: drawn[samples] for name, drawn in self.draws.items()})  # type: ignore[call-arg, arg-type]
