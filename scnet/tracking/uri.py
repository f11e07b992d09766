"""Where the tracking store is, and what reaches it. Imports no MLflow."""

import os
from pathlib import Path

SQLITE = "sqlite:///"
SETTINGS = ("MLFLOW_", "DATABRICKS_", "AWS_", "AZURE_STORAGE_", "GOOGLE_APPLICATION_CREDENTIALS")
"""Prefixes of the environment variables by which MLflow reaches a server and its file storage."""


def resolve_uri(uri: str) -> str:
    if uri == "auto":
        uri = os.environ.get("MLFLOW_TRACKING_URI") or f"{SQLITE}mlflow.db"
    return f"{SQLITE}{database.absolute()}" if (database := sqlite_file(uri)) else uri


def sqlite_file(uri: str) -> Path | None:
    return Path(uri.removeprefix(SQLITE)) if uri.startswith(SQLITE) else None


def credentials() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.startswith(SETTINGS)}
