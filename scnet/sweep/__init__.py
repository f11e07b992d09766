"""Ablations and hyperparameter search on Ray Tune. A trial is an ordinary run folder."""
