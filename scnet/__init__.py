"""Distributed training of SCNet for cloth-changing person re-identification."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from scnet.version import __version__

if TYPE_CHECKING:
    from scnet.config.schema import Device, Precision
    from scnet.inference.embedder import Embedder

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

__all__ = ["__version__", "load"]


def load(
    model: str | Path,
    device: "Device" = "auto",
    tracking_uri: str = "auto",
    *,
    size: tuple[int, int] | None = None,
    mirror: bool = True,
    precision: "Precision" = "auto",
) -> "Embedder":
    """From a run folder, a model file, a `models:/` or `runs:/` URI, or `timm:NAME` at `size`.

    Without `mirror`, images are embedded without their mirror images, which is half the work.
    """
    from scnet.inference.embedder import Embedder
    from scnet.tracking.locate import open_model

    return Embedder(open_model(model, tracking_uri, size), device, mirror, precision)
