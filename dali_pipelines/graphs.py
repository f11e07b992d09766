"""The graphs for training and for evaluation.

Their sources yield image files and, if asked for, masks as 8-bit grey PNG files. DALI copies them,
so nobody has to keep them alive while it reads ahead.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from nvidia.dali import fn, pipeline_def, types


def regions(window: np.ndarray, flip: np.ndarray, size: tuple[int, int]) -> list[np.ndarray]:
    """Resizing to window[:, :2] and cutting `size` at window[:, 2:], as two relative corners.

    Both are (N, 2). A region that starts to the right of its end comes out mirrored.
    """
    scaled, corner = window[:, :2], window[:, 2:]
    start, end = corner / scaled, (corner + size) / scaled
    start[flip, 1], end[flip, 1] = end[flip, 1], start[flip, 1]
    return [start.astype(np.float32), end.astype(np.float32)]


def decoded(files: Sequence[Any], gpu: bool) -> list[Any]:
    """The images, and any masks. nvJPEG has no use for a PNG, so masks stay on the CPU."""
    images = fn.decoders.image(
        files[0],
        device="mixed" if gpu else "cpu",
        output_type=types.RGB,
        jpeg_fancy_upsampling=True,  # as libjpeg does it, so that GPU and CPU agree
    )
    return [
        images,
        *(fn.decoders.image(f, device="cpu", output_type=types.GRAY) for f in files[1:]),
    ]


@pipeline_def(exec_dynamic=True, prefetch_queue_depth=3)
def decode_regions(
    source: Iterator[list[Any]], size: tuple[int, int], masks: bool, gpu: bool
) -> Any:
    """One region of each image (N, H, W, 3), and the same region of each mask (N, H, W, 1).

    `source` yields the two corners from `regions` before the files.
    """
    start, end, *files = fn.external_source(source, num_outputs=3 + masks)
    region = {"size": size, "roi_start": start, "roi_end": end, "roi_relative": True}
    images, *labels = decoded(files, gpu)
    images = fn.resize(images, interp_type=types.INTERP_LINEAR, antialias=True, **region)
    if not masks:
        return images
    # Any other interpolation would invent labels between neighbours.
    nearest = {"interp_type": types.INTERP_NN, "antialias": False}
    return images, fn.resize(labels[0].gpu() if gpu else labels[0], **nearest, **region)


@pipeline_def(exec_dynamic=True, prefetch_queue_depth=3)
def decode_whole(source: Iterator[list[Any]], masks: bool, gpu: bool) -> Any:
    """Each image (h, w, 3), and each mask (h, w, 1), at its own size."""
    return tuple(decoded(fn.external_source(source, num_outputs=1 + masks), gpu))
