"""Reaching a tracking store: a server, or an SQLite file."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from scnet.errors import UserError
from scnet.runtime.redaction import public_uri
from scnet.tracking.uri import describe, resolve_uri, sqlite_file, sqlite_uri

TIMEOUT, TRANSFER_SECONDS = "MLFLOW_HTTP_REQUEST_TIMEOUT", 3600
TRAINING_VIEW = {"mlflow.experimentKind": "custom_model_development"}
"""Has MLflow's pages open on runs, and not on traces."""


def create_database(database: Path) -> None:
    """Under another name until it is whole, since MLflow cannot finish one that is half made."""
    database.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{database}.lock"):
        if not (database.exists() and database.stat().st_size):
            with TemporaryDirectory(".partial", ".", database.parent) as scratch:
                MlflowClient(sqlite_uri(draft := Path(scratch, "mlflow.db")))
                draft.replace(database)


def connect(uri: str) -> MlflowClient:
    """Creates an SQLite store if need be. A server is not contacted yet."""
    uri = resolve_uri(uri)
    registry = resolve_uri(os.environ.get("MLFLOW_REGISTRY_URI") or uri)
    try:
        for database in filter(None, map(sqlite_file, (uri, registry))):
            create_database(database)
        return MlflowClient(uri, registry)
    except Exception as error:  # SQLAlchemy's errors come through unwrapped
        raise UserError(
            f"tracking.uri {public_uri(uri)} cannot be used: {describe(error, uri)}\n"
            "Give sqlite:///FILE, an MLflow server's http(s) address, or null."
        ) from None


@contextmanager
def reading(uri: str, wanted: str) -> Iterator[MlflowClient]:
    """A client of a store that must exist. MLflow's refusals become the user's error."""
    uri = resolve_uri(uri)
    if (database := sqlite_file(uri)) and not database.exists():
        uri = resolve_uri(os.environ.get("MLFLOW_REGISTRY_URI") or uri)
    hint = "Name the store with `--tracking.uri` or MLFLOW_TRACKING_URI."
    if (database := sqlite_file(uri)) and not database.exists():
        raise UserError(f"{wanted} needs an MLflow store, and there is none at {database}. {hint}")
    try:
        yield connect(uri)
    except MlflowException as error:
        raise UserError(f"{wanted}, in {public_uri(uri)}: {describe(error, uri)}") from None


@contextmanager
def transferring() -> Iterator[None]:
    """A server answers an upload only once it has stored the file, which can take minutes."""
    short = os.environ[TIMEOUT]
    os.environ[TIMEOUT] = str(max(int(short), TRANSFER_SECONDS))
    try:
        yield
    finally:
        os.environ[TIMEOUT] = short


def is_refusal(error: Exception) -> bool:
    """Whether the store said no, so that trying again cannot help."""
    status = error.get_http_status_code() if isinstance(error, MlflowException) else 500
    return isinstance(error, UserError) or status in (400, 401, 403, 404)


def experiment_id(client: MlflowClient, name: str) -> str:
    """Creates the experiment if need be. An SQLite store keeps its files beside it."""
    if not client.get_experiment_by_name(name):
        database = sqlite_file(client.tracking_uri)
        try:
            client.create_experiment(
                name, (database.parent / "mlruns").as_uri() if database else None, TRAINING_VIEW
            )
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
    experiment = client.get_experiment_by_name(name)
    assert experiment
    if experiment.lifecycle_stage == "deleted":
        raise UserError(
            f"The MLflow experiment {name} was deleted. Name another with `--tracking.experiment`, "
            f"or run `mlflow experiments restore -x {experiment.experiment_id}`."
        )
    return experiment.experiment_id
