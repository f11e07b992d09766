"""The model registry: adding a run's model, fetching one, and moving aliases."""

import json
import re
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import mlflow.artifacts
from mlflow import MlflowClient
from mlflow.entities import LoggedModelOutput
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from scnet.config import flatten
from scnet.errors import ScnetError, UserError
from scnet.evaluation.ranking import deciding_settings
from scnet.model.saved import FILE_NAME, Model, load_model
from scnet.tracking.bundle import write_bundle
from scnet.tracking.client import reading, transferring

VERSION_URI = re.compile(r"models:/(?P<name>[^/@]+)(?:/(?P<number>\d+|latest)|@(?P<alias>.+))")
LOGGED_URI = re.compile(r"models:/(?P<id>m-[0-9a-f]+)")
RUN_URI = re.compile(r"runs:/(?P<id>[0-9a-f]+)(?:/.*)?")


def register(client: MlflowClient, run_id: str, name: str, files: list[Path]) -> ModelVersion:
    """`files` are a finished run's config, scores and model. One model gets one version."""
    config_file, metrics_file, model_file = files
    model, metrics = load_model(model_file), json.loads(metrics_file.read_bytes())
    digest = model.digest()
    for known in client.search_model_versions(f"run_id = '{run_id}'"):
        if (known.name, known.tags.get("scnet.model")) == (name, digest):
            return known

    facts = {"scnet.model": digest, "data.fingerprint": model.fingerprint}
    if "val" in metrics:
        facts |= {
            "val.fingerprint": str(model.validation),
            "val.setting": "+".join(deciding_settings(metrics["val"])),
        }
    tags = facts | {key: str(value) for key, value in flatten(metrics).items()}
    experiment = client.get_run(run_id).info.experiment_id
    with TemporaryDirectory() as scratch:
        folder = write_bundle(model, Path(scratch), facts | metrics, [config_file, metrics_file])
        entry = client.create_logged_model(experiment, "model", run_id, tags=facts)
        logged = entry.model_id
        with transferring():
            client.log_model_artifacts(logged, str(folder))
    client.finalize_logged_model(logged, "READY")
    client.log_outputs(run_id, [LoggedModelOutput(logged, model.step)])
    try:
        client.create_registered_model(name)
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
    return client.create_model_version(name, entry.artifact_location, run_id, tags, model_id=logged)


def find_version(client: MlflowClient, uri: str) -> ModelVersion:
    if match := RUN_URI.fullmatch(uri):
        versions = list(client.search_model_versions(f"run_id = '{match['id']}'"))
    elif (match := VERSION_URI.fullmatch(uri)) is None:
        raise UserError(f"{uri} is none of models:/NAME/VERSION, models:/NAME@ALIAS and runs:/ID.")
    elif match["alias"]:
        return client.get_model_version_by_alias(match["name"], match["alias"])
    elif match["number"] == "latest":
        versions = client.get_registered_model(match["name"]).latest_versions
    else:
        return client.get_model_version(match["name"], match["number"])
    if not versions:
        raise UserError(f"{uri} has no registered model. Train with `--tracking.register NAME`.")
    return max(versions, key=lambda version: version.creation_timestamp)


def weights_uri(client: MlflowClient, uri: str) -> str:
    if match := RUN_URI.fullmatch(uri):
        return f"{client.get_run(match['id']).info.artifact_uri}/{FILE_NAME}"
    if match := LOGGED_URI.fullmatch(uri):
        return f"{client.get_logged_model(match['id']).artifact_location}/artifacts/{FILE_NAME}"
    version = find_version(client, uri)
    # A version that MLflow's own tools made or copied can point at a run or at another model.
    source = client.get_model_version_download_uri(version.name, version.version)
    is_pointer = source.startswith(("runs:/", "models:/"))
    return weights_uri(client, source) if is_pointer else f"{source}/artifacts/{FILE_NAME}"


def fetch(uri: str, tracking_uri: str) -> Model:
    """Reads the weights alone. The code that a registered model carries is not run."""
    with reading(tracking_uri, uri) as client, TemporaryDirectory() as scratch:
        source = weights_uri(client, uri)
        with transferring():
            file = mlflow.artifacts.download_artifacts(
                source, dst_path=scratch, tracking_uri=client.tracking_uri
            )
        return load_model(file)


def validation_map(version: ModelVersion) -> float | None:
    if "val.setting" not in version.tags:
        return None
    settings = version.tags["val.setting"].split("+")
    return fmean(float(version.tags[f"val.{setting}.map"]) for setting in settings)


def described(version: ModelVersion) -> str:
    if (score := validation_map(version)) is None:
        return f"version {version.version} (no validation score)"
    return f"version {version.version} (validation {version.tags['val.setting']} mAP {score:.2%})"


def objection(candidate: ModelVersion, holder: ModelVersion) -> str | None:
    """Why the candidate may not take the holder's place, if there is a reason."""
    new, old = validation_map(candidate), validation_map(holder)
    if new is None or old is None:
        return "there is no validation score to go by (see data.holdout)"
    if candidate.tags["val.fingerprint"] != holder.tags["val.fingerprint"]:
        return "the two were validated on different data"
    return None if new > old else "it does not beat that score"


def promote(
    uri: str, alias: str = "champion", force: bool = False, tracking_uri: str = "auto"
) -> str:
    """What `scnet promote` does. Returns what happened, or raises why nothing did."""
    with reading(tracking_uri, uri) as client:
        candidate = find_version(client, uri)
        name, number = candidate.name, candidate.version
        held = client.get_registered_model(name).aliases.get(alias)
        if str(held) == str(number):
            return f"models:/{name}@{alias} is {described(candidate)} already"
        holder = client.get_model_version(name, held) if held else None
        if holder and not force and (why := objection(candidate, holder)):
            raise ScnetError(
                f"`{alias}` stays with {described(holder)}, and does not go to "
                f"{described(candidate)}: {why}. `--force` moves it all the same."
            )
        client.set_registered_model_alias(name, alias, number)
    before = f", and was {described(holder)}" if holder else ""
    return f"models:/{name}@{alias} is now {described(candidate)}{before}"
