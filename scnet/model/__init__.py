"""Parts for methods: backbones, classifiers, losses, and the model file.

Feature maps are (N, H, W, C) throughout: a channels-last tensor, indexed as it lies in memory.
"""
