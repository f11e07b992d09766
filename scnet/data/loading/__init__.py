"""From a store to batches on the device: the sampler, the decoders and the augmentations."""
