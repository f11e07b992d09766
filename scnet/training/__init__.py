"""The training loop, its engines, checkpoints and run folder."""
