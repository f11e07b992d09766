"""Decoding and resampling of one region of each image, and of the same region of its mask.

The graph draws no random numbers. Training feeds it crops and flips, evaluation whole images.
"""

from collections.abc import Iterator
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


@pipeline_def(exec_dynamic=True, prefetch_queue_depth=3)
def decode_regions(
    source: Iterator[list[Any]], size: tuple[int, int], masks: bool, gpu: bool
) -> Any:
    """Gives images (N, H, W, 3) and, if asked for, masks (N, H, W, 1).

    `source` yields the two corners from `regions`, the image files and, if asked for, the masks
    as 8-bit grey PNG files. The files are not copied, so they must outlive the pipeline.
    """
    start, end, *files = fn.external_source(source, num_outputs=3 + masks, no_copy=True)
    region = {"size": size, "roi_start": start, "roi_end": end, "roi_relative": True}
    images = fn.decoders.image(
        files[0],
        device="mixed" if gpu else "cpu",
        output_type=types.RGB,
        jpeg_fancy_upsampling=True,  # as libjpeg does it, so that GPU and CPU agree
    )
    images = fn.resize(images, interp_type=types.INTERP_LINEAR, antialias=True, **region)
    if not masks:
        return images
    labels = fn.decoders.image(files[1], device="cpu", output_type=types.GRAY)
    labels = labels.gpu() if gpu else labels
    # Any other interpolation would invent labels between neighbours.
    return images, fn.resize(labels, interp_type=types.INTERP_NN, antialias=False, **region)
