"""A MODEL, wherever it is."""

from pathlib import Path

from scnet.errors import UserError
from scnet.model.pretrained import pretrained_model
from scnet.model.saved import Model, load_model


def open_model(
    source: str | Path, tracking_uri: str | None = "auto", size: tuple[int, int] | None = None
) -> Model:
    """From a run folder, a model file, a `models:/` or `runs:/` URI, or `timm:NAME` at `size`."""
    if str(source).startswith("timm:"):
        return pretrained_model(str(source).removeprefix("timm:"), size)
    if size:
        raise UserError("`--size` is for `timm:NAME`. A trained model has its own size.")
    if not str(source).startswith(("models:/", "runs:/")):
        return load_model(source)
    from scnet.tracking.registry import fetch  # only these need MLflow

    return fetch(str(source), tracking_uri or "auto")
