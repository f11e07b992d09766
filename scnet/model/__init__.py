"""SCNet and its losses, in pure torch.

Feature maps are (N, H, W, C) throughout: a channels-last tensor, indexed as it lies in memory.
"""
