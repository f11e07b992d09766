"""Holding DALI's batch, which nvJPEG decodes on a GPU, against Pillow's on the CPU."""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import max_pool2d

from scnet.data.loading.batch import BatchSpec
from scnet.data.loading.loader import Loader
from scnet.errors import ScnetError, first_line

GREY_LEVELS = 1.5
"""By how much an image's pixels may lie, on average, outside the range of their neighbours."""
WRONG_LABELS = 0.03
"""The share of a mask's pixels that may."""


def outside_range(found: Tensor, expected: Tensor) -> Tensor:
    """How far each value of (N, H, W, C) lies outside the 3x3 pixels around it in `expected`.

    Two correct resizing filters differ at every edge, but stay within that range.
    """
    found, expected = (batch.cpu().permute(0, 3, 1, 2).float() for batch in (found, expected))
    highest, lowest = max_pool2d(expected, 3, 1, 1), -max_pool2d(-expected, 3, 1, 1)
    return (found - found.clamp(lowest, highest)).abs().flatten(1)


def decoder_failure(loader: Loader, spec: BatchSpec) -> str | None:
    """What is wrong with the loader's batch, if anything."""
    (expected,) = replace(loader, device=torch.device("cpu"), decoder="torchvision").batches([spec])
    try:
        (found,) = loader.batches([spec])
    except ScnetError:
        raise
    except Exception as error:
        return f"DALI fails ({first_line(error)})"
    if (gap := outside_range(found.images, expected.images).mean(1).max()) > GREY_LEVELS:
        return f"DALI decodes an image {gap:.0f} grey levels away from Pillow's"
    if found.masks is not None and expected.masks is not None:
        wrong = outside_range(found.masks[..., None], expected.masks[..., None]) > 0
        if (share := wrong.float().mean(1).max()) > WRONG_LABELS:
            return f"DALI gives {share:.0%} of a mask other labels than Pillow does"
    return None
