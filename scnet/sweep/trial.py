"""One trial, as a Ray worker runs it: the same `train_rank` as `scnet train`, and its outcome."""

import hashlib
import json
import os
import re
import traceback
from contextlib import redirect_stderr
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

from scnet.config import Config
from scnet.distributed.launch import Placement
from scnet.errors import StoppedError, first_line
from scnet.storage.files import write_text
from scnet.storage.history import Watcher
from scnet.training import Metrics, train_rank

OUTCOME, LOG = "outcome.json", "log.txt"


@dataclass(frozen=True)
class Outcome:
    status: Literal["finished", "pruned", "failed"]
    max_steps: int | None = None
    metrics: Metrics = field(default_factory=dict)
    error: str = ""


def folder_name(variant: str) -> str:
    """Safe on any file system, and different for different variants."""
    plain = re.sub(r"[^a-z0-9+=._-]+", "_", variant.lower()).lstrip(".")[:80]
    mark = hashlib.sha256(variant.encode()).hexdigest()[:6]
    return plain if plain == variant else f"{plain}-{mark}"


@dataclass(frozen=True)
class Trial:
    variant: str
    config: Config
    folder: Path
    watch: Watcher | None = None
    environment: dict[str, str] = field(default_factory=dict, repr=False)
    """Variables for the worker, where it has none of that name."""

    def outcome(self) -> Outcome | None:
        """None until it has ended, at the step where this config ends."""
        try:
            outcome = Outcome(**json.loads((self.folder / OUTCOME).read_bytes()))
        except (
            FileNotFoundError,
            ValueError,
            TypeError,
        ):  # running it again rewrites a damaged one
            return None
        return outcome if outcome.max_steps == self.config.train.max_steps else None

    def is_over(self) -> bool:
        """A trial that failed is tried again by the next command."""
        return (outcome := self.outcome()) is not None and outcome.status != "failed"

    def end(self, outcome: Outcome) -> None:
        fields = asdict(outcome) | {"max_steps": self.config.train.max_steps}
        write_text(self.folder / OUTCOME, json.dumps(fields, indent=2))

    def run(self, placement: Placement) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        os.environ |= self.environment | os.environ
        pruned = False

        def watch(step: int, values: dict[str, float]) -> bool:
            nonlocal pruned
            pruned = pruned or bool(self.watch and self.watch(step, values))
            return pruned

        with (
            (self.folder / LOG).open("a", buffering=1, encoding="utf-8") as log,
            redirect_stderr(log),
        ):
            try:
                outcome = Outcome(
                    "finished", metrics=train_rank(self.config, self.folder, placement, watch)
                )
            except StoppedError:
                if placement.rank == 0 and not pruned:
                    raise
                outcome = Outcome("pruned")
            except Exception as error:
                traceback.print_exc()
                if placement.rank == 0:
                    self.end(Outcome("failed", error=first_line(error)))
                raise
        if placement.rank == 0:
            self.end(outcome)
