"""From folders to batches: layouts, masks, the store, the batch plan and the decoders."""
