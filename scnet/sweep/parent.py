"""The MLflow run of a sweep, whose children are its trials."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from scnet.config import Config, load_config
from scnet.console import warn
from scnet.data.stores import Stores
from scnet.errors import UserError
from scnet.storage.folders import RUN
from scnet.storage.history import History
from scnet.sweep.spec import Changes
from scnet.sweep.trial import Trial
from scnet.tracking.uri import describe, sqlite_file
from scnet.training import folder

STATUS = {"finished": "FINISHED", "pruned": "KILLED", "failed": "FAILED"}


class Parent:
    def __init__(self, config: Config, sweep_id: str, out: Path) -> None:
        self.config, self.sweep_id, self.mirror = config, sweep_id, None
        self.fingerprint = Stores(config.data.stores).fingerprint if config.data.store else ""
        if config.tracking.uri:
            from scnet.tracking.mirror import Mirror

            # This also creates an SQLite store, before the trials race to.
            self.mirror = Mirror(config, sweep_id, self.fingerprint, History(out / folder.HISTORY))

    @contextmanager
    def forgiving(self) -> Iterator[None]:
        try:
            yield
        except UserError:
            raise
        except Exception as error:
            cause = describe(error, str(self.config.tracking.uri))
            warn(f"tracking failed: {cause}\nThe same command again sends what is missing.")

    def __enter__(self) -> "Parent":
        if self.mirror:
            with self.forgiving():
                self.mirror.send_history()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if self.mirror and kind:
            with self.forgiving():
                self.mirror.close("KILLED" if kind is KeyboardInterrupt else "FAILED", [])
                self.mirror.end_children("KILLED")

    def for_children(self, remote: bool) -> Changes:
        """Several nodes cannot safely write one SQLite file, so `conclude` sends their trials."""
        if not self.mirror or (remote and sqlite_file(self.mirror.client.tracking_uri)):
            return {"tracking.uri": None}
        return {
            "tracking.uri": self.mirror.client.tracking_uri,
            "tracking.parent": self.mirror.mlflow_id,
        }

    def conclude(self, trials: list[Trial], files: list[Path]) -> None:
        """Also speaks for the trials that could not: those that crashed, or found no server."""
        if not self.mirror:
            return
        from scnet.tracking.mirror import Mirror

        with self.forgiving():
            parent = self.mirror.send_history()
            known = {run.info.run_name: run.info.status for run in self.mirror.children()}
            statuses = [
                STATUS[o.status] if (o := trial.outcome()) else "KILLED" for trial in trials
            ]
            for trial, status in zip(trials, statuses, strict=True):
                if known.get(trial.folder.name) != status:
                    header = RUN.read(trial.folder)
                    config = load_config(trial.folder / folder.CONFIG) if header else trial.config
                    config = replace(config, tracking=replace(self.config.tracking, parent=parent))
                    run_id = header["id"] if header else f"{self.sweep_id}-{trial.folder.name}"
                    child = Mirror(
                        config, run_id, self.fingerprint, History(trial.folder / folder.HISTORY)
                    )
                    child.close(
                        status, folder.results(trial.folder) if status == "FINISHED" else []
                    )
            self.mirror.close("FINISHED" if "FINISHED" in statuses else "FAILED", files)
