"""A ResNet's bottlenecks, rearranged so that a compiled step moves fewer bytes on a GPU."""

from scnet.model.fused.stage import fuse_bottlenecks

__all__ = ["fuse_bottlenecks"]
