"""Replaying small batches as CUDA graphs: their kernels take longer to launch than to run."""

from collections.abc import Callable
from threading import Lock
from typing import NamedTuple

import torch
from torch import Tensor

MOST_IMAGES = 16
"""A graph holds on to its memory, and a larger batch keeps the GPU busy without one."""


class Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    images: Tensor
    vectors: Tensor


Compute = Callable[[Tensor], Tensor]


class Replayer:
    """Keeps a graph for 1, 2, 4, 8 and 16 images, each recorded when it is first needed."""

    def __init__(self) -> None:
        self.recordings: dict[int, Recording] = {}
        self.lock = Lock()

    def __call__(self, compute: Compute, images: Tensor) -> Tensor:
        """`compute(images)`. It must be the same function each time, and treat each image alone."""
        count, room = len(images), 1 << (len(images) - 1).bit_length()
        if room > MOST_IMAGES:
            return compute(images)
        with self.lock, torch.cuda.device(images.device):
            if room not in self.recordings:
                self.recordings[room] = record(compute, images.new_zeros(room, *images.shape[1:]))
            recording = self.recordings[room]
            recording.images[:count] = images
            recording.graph.replay()
            vectors = recording.vectors[:count].clone()
            torch.cuda.current_stream().synchronize()  # the next caller may be on another stream
        return vectors


@torch.inference_mode(False)  # or the buffers could not be written outside that mode
@torch.no_grad()
def record(compute: Compute, example: Tensor) -> Recording:
    images, graph = example.clone(), torch.cuda.CUDAGraph()
    compute(images)  # cuDNN and cuBLAS set themselves up in the first call
    # Other threads, such as DALI's, may use the GPU meanwhile.
    with torch.cuda.graph(graph, stream=torch.cuda.Stream(), capture_error_mode="thread_local"):
        return Recording(graph, images, compute(images))
