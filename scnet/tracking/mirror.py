"""Copying a run folder into MLflow. Any call may fail and be made again, and nothing doubles."""

from pathlib import Path

from mlflow.entities import Metric, Param, Run, RunTag

from scnet.config import Config, flatten
from scnet.config.sources import public_config
from scnet.console import say
from scnet.storage.history import History
from scnet.tracking.client import connect, experiment_id, transferring
from scnet.tracking.ownership import new_job, owns
from scnet.version import __version__

ID_TAG, PARENT_TAG = "scnet.run", "mlflow.parentRunId"


class Mirror:
    def __init__(self, config: Config, run_id: str, fingerprint: str, history: History) -> None:
        assert config.tracking.uri
        self.client = connect(config.tracking.uri)
        self.config, self.history = config, history
        self.tags = {ID_TAG: run_id, "scnet.version": __version__, "data.fingerprint": fingerprint}
        self.mlflow_id: str | None = None
        self._offset = 0
        self._sent_up_to: dict[str, int] = {}

    def attach(self) -> str:
        """Finds the folder's MLflow run, or creates it, and learns what it holds already."""
        client = self.client
        experiment = experiment_id(client, self.config.tracking.experiment)
        found = client.search_runs([experiment], f"tags.`{ID_TAG}` = '{self.tags[ID_TAG]}'")
        folder = self.history.path.resolve().parent
        run = next((run for run in found if owns(folder, run.data.tags)), None)
        job = new_job(folder)
        run = run or client.create_run(experiment, tags=self.tags | job, run_name=folder.name)
        run_id, logged = run.info.run_id, run.data.params
        values = {key: str(value) for key, value in flatten(public_config(self.config)).items()}
        # MLflow lets no parameter change, so a resume's new values become tags.
        changed = {f"resumed.{k}": v for k, v in values.items() if logged.get(k, v) != v}
        client.log_batch(
            run_id,
            params=[Param(key, value) for key, value in values.items() if key not in logged],
            tags=[RunTag(*tag) for tag in (changed | job).items()],
        )
        if parent := self.config.tracking.parent:
            client.set_tag(run_id, PARENT_TAG, parent)
        client.update_run(run_id, "RUNNING")
        self._sent_up_to = {
            key: max(metric.step for metric in client.get_metric_history(run_id, key))
            for key in run.data.metrics
        }
        return run_id

    def send_history(self) -> str:
        run_id = self.mlflow_id = self.mlflow_id or self.attach()
        records, offset = self.history.read(self._offset)
        metrics = {
            (key, record["step"]): Metric(key, value, int(record["time"] * 1000), record["step"])
            for record in records
            for key, value in record.items()
            if key not in ("step", "time") and record["step"] > self._sent_up_to.get(key, -1)
        }
        if metrics:
            self.client.log_batch(run_id, list(metrics.values()))
        self._offset = offset
        return run_id

    def close(self, status: str, files: list[Path]) -> None:
        run_id = self.send_history()
        with transferring():
            for path in files:
                self.client.log_artifact(run_id, str(path))
        self.client.set_terminated(run_id, status)
        if status == "FINISHED" and (name := self.config.tracking.register):
            from scnet.tracking.registry import register

            say(
                f"registered as models:/{name}/{register(self.client, run_id, name, files).version}"
            )

    def children(self) -> list[Run]:
        experiment = experiment_id(self.client, self.config.tracking.experiment)
        query = f"tags.`{PARENT_TAG}` = '{self.mlflow_id}'"
        return self.client.search_runs([experiment], query, max_results=50_000)

    def end_children(self, status: str) -> None:
        for run in self.children():
            if run.info.status == "RUNNING":
                self.client.set_terminated(run.info.run_id, status)
