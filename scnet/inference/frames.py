"""Cutting a detector's boxes from a video frame."""

import numpy as np
import torch
from torch import Tensor

from scnet.errors import UserError


def crops(
    boxes: np.ndarray | Tensor, frame: np.ndarray | Tensor, device: torch.device
) -> list[Tensor]:
    """RGB (h, w, 3) on the device, of xyxy boxes in a BGR frame. Boxes are clipped to the frame."""
    if frame.ndim != 3 or frame.shape[2] != 3 or frame.dtype not in (np.uint8, torch.uint8):
        raise UserError(
            f"The frame must be uint8 (H, W, 3), not {frame.dtype} {tuple(frame.shape)}."
        )
    corners = np.asarray(boxes.detach().cpu() if isinstance(boxes, Tensor) else boxes, float)
    if not corners.size:
        return []
    if corners.ndim != 2 or corners.shape[1] != 4 or not np.isfinite(corners).all():
        raise UserError(
            f"The boxes must be finite x1, y1, x2, y2 of shape (N, 4), not {corners.shape}."
        )
    pixels = (
        torch.from_dlpack(np.ascontiguousarray(frame)) if isinstance(frame, np.ndarray) else frame
    )
    pixels, (height, width, _) = pixels.to(device), frame.shape
    clipped = corners.round().clip(0, [width, height] * 2).astype(int).tolist()
    cuts = (pixels[top:bottom, left:right] for left, top, right, bottom in clipped)
    return [cut.flip(2) if cut.numel() else cut.new_zeros(1, 1, 3) for cut in cuts]
