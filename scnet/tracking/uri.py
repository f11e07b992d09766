"""Where the tracking store is, and what reaches it. Imports no MLflow."""

import os
from pathlib import Path
from urllib.parse import unquote

from scnet.runtime.redaction import redacted

SQLITE = "sqlite:///"
SETTINGS = ("MLFLOW_", "DATABRICKS_", "AWS_", "AZURE_STORAGE_", "GOOGLE_APPLICATION_CREDENTIALS")
"""Prefixes of the environment variables by which MLflow reaches a server and its file storage."""


def resolve_uri(uri: str) -> str:
    if uri == "auto":
        uri = os.environ.get("MLFLOW_TRACKING_URI") or f"{SQLITE}mlflow.db"
    if (database := sqlite_file(uri)) is None:
        return uri
    return sqlite_uri(database.absolute()) + "".join(uri.partition("?")[1:])


def sqlite_uri(database: Path) -> str:
    return SQLITE + str(database).replace("%", "%25").replace("?", "%3F")


def sqlite_file(uri: str) -> Path | None:
    """`%20` is a space, as in any URI, unless a folder of that very name exists."""
    if not uri.startswith(SQLITE):
        return None
    path = uri.removeprefix(SQLITE).partition("?")[0]
    folder = Path(path).parent
    return Path(path if "%" in str(folder) and folder.is_dir() else unquote(path))


def describe(error: Exception, uri: str) -> str:
    """An error of the store at `uri`, in one line with no secret in it."""
    text = redacted(str(error), resolve_uri(uri))
    return redacted(text, os.environ.get("MLFLOW_REGISTRY_URI", "")).partition("\n")[0][:300]


def credentials() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.startswith(SETTINGS)}
