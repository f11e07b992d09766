"""A MODEL, wherever it is."""

from pathlib import Path

from scnet.model.saved import Model, load_model


def open_model(source: str | Path, tracking_uri: str | None = "auto") -> Model:
    """From a run folder, a model file, or a `models:/` or `runs:/` URI."""
    if not str(source).startswith(("models:/", "runs:/")):
        return load_model(source)
    from scnet.tracking.registry import fetch  # only these need MLflow

    return fetch(str(source), tracking_uri or "auto")
