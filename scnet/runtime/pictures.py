"""An image in any form that users have it in, as pixels of the model's size."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import interpolate

from .images import BadFileError, opened, read_file, upright_rgb

Picture = str | Path | bytes | Image.Image | np.ndarray | Tensor


def resized(pixels: Tensor, size: tuple[int, int], mode: str = "bilinear") -> Tensor:
    """uint8 (C, h, w) to (C, H, W), on its own device. It equals Pillow's result, to rounding."""
    source = pixels if pixels.is_cpu else pixels.float()  # only CPUs resize uint8
    scaled = interpolate(source[None], size, mode=mode, antialias=mode == "bilinear")[0]
    return scaled if pixels.is_cpu else scaled.round_().byte()


def channels_first(array: np.ndarray | Tensor) -> Tensor:
    """(3, h, w), from uint8 (h, w, 3), (3, h, w) or grey (h, w). A fourth channel is dropped."""
    if array.dtype not in (np.uint8, torch.uint8):
        raise BadFileError(f"has {array.dtype} pixels. Give uint8, from 0 to 255")
    pixels = torch.from_numpy(array.copy()) if isinstance(array, np.ndarray) else array
    pixels = pixels[..., None] if pixels.dim() == 2 else pixels
    if pixels.dim() != 3 or not {pixels.shape[0], pixels.shape[2]} & {1, 3, 4}:
        raise BadFileError(f"has the shape {tuple(array.shape)}, not (H, W, 3) or (3, H, W)")
    if not pixels.numel():
        raise BadFileError("has no pixels")
    is_last = pixels.shape[2] == 3 or (pixels.shape[2] in (1, 4) and pixels.shape[0] != 3)
    return (pixels.permute(2, 0, 1) if is_last else pixels)[:3].expand(3, -1, -1)


def pixels_of(picture: Picture, size: tuple[int, int]) -> Tensor:
    """(H, W, 3) uint8 RGB. A tensor stays on its device."""
    if isinstance(picture, np.ndarray | Tensor):
        return resized(channels_first(picture), size).permute(1, 2, 0)
    if isinstance(picture, Image.Image):
        scaled = upright_rgb(picture).resize(size[::-1], Image.Resampling.BILINEAR)
        return torch.from_numpy(np.array(scaled))
    if not isinstance(picture, str | Path | bytes):
        raise BadFileError(f"is a {type(picture).__name__}, not a path, bytes, image or array")
    with opened(picture if isinstance(picture, bytes) else read_file(picture)) as image:
        return pixels_of(image, size)
