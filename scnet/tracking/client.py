"""Reaching a tracking store: a server, or an SQLite file."""

from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from scnet.config.sources import without_password
from scnet.errors import UserError
from scnet.tracking.uri import resolve_uri, sqlite_file

TRAINING_VIEW = {"mlflow.experimentKind": "custom_model_development"}
"""Has MLflow's pages open on runs, and not on traces."""


def connect(uri: str) -> MlflowClient:
    """Creates an SQLite store if need be. A server is not contacted yet."""
    uri = resolve_uri(uri)
    try:
        if (database := sqlite_file(uri)) is None:
            return MlflowClient(uri, uri)
        database.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{database}.lock"):  # two processes that create the tables at once both fail
            return MlflowClient(uri, uri)
    except Exception as error:  # SQLAlchemy's errors come through unwrapped
        raise UserError(
            without_password(f"tracking.uri {uri} cannot be used: {error}\n")
            + "Give sqlite:///FILE, an MLflow server's http(s) address, or null."
        ) from None


@contextmanager
def reading(uri: str, wanted: str) -> Iterator[MlflowClient]:
    """A client of a store that must exist. MLflow's refusals become the user's error."""
    uri = resolve_uri(uri)
    hint = "Name the store with `--tracking.uri` or MLFLOW_TRACKING_URI."
    if (database := sqlite_file(uri)) and not database.exists():
        raise UserError(f"{wanted} needs an MLflow store, and there is none at {database}. {hint}")
    try:
        yield connect(uri)
    except MlflowException as error:
        raise UserError(without_password(f"{wanted}, in {uri}: {error.message}")) from None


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
    return experiment.experiment_id
