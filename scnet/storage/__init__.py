"""What goes to disk: atomic files, tensor files, a run's history, and claiming a folder."""
