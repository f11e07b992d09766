"""Choosing the model by validation. The test set chooses nothing."""

from dataclasses import dataclass

from scnet.config import flatten
from scnet.console import say
from scnet.data.protocol import Retrieval
from scnet.device import explained
from scnet.evaluation.evaluate import Evaluator
from scnet.evaluation.ranking import Scores, deciding_map, deciding_settings
from scnet.methods.base import Method
from scnet.storage.history import Recorder
from scnet.storage.tensors import snapshot
from scnet.training.checkpoints import Best
from scnet.training.engine import Engine

SAVE_MEMORY = (
    "The run is saved. Resume it with `--train.compile false`, which keeps no memory between steps."
)


def validation_map(record: dict[str, float]) -> float | None:
    """The mAP that models are chosen by, if this record of the history is a validation's."""
    keys = (key for key in record if key.startswith("val/") and key.endswith("/map"))
    scores = {key[len("val/") : -len("/map")]: {"map": record[key]} for key in keys}
    return deciding_map(scores) if scores else None


def metric_names(split: str, scores: Scores) -> dict[str, float]:
    return {key.replace(".", "/"): value for key, value in flatten({split: scores}).items()}


@dataclass
class Selection:
    engine: Engine
    splits: dict[str, Retrieval]
    evaluator: Evaluator
    record: Recorder
    best: Best | None = None

    def validate(self, step: int) -> None:
        if not self.splits:
            return
        method = self.engine.method
        with self.engine.average.applied(), explained("Validation", SAVE_MEMORY):
            scores = self.evaluator(method.encoder(), self.splits)
            if improved := not self.best or deciding_map(scores) > deciding_map(self.best.scores):
                self.best = Best(step, scores, snapshot(method.state_dict().items()))
        self.record(step, metric_names("val", scores))
        settings, mark = " and ".join(deciding_settings(scores)), ", the best so far" * improved
        say(f"step {step}: validation {settings} mAP {deciding_map(scores):.1%}{mark}")

    def chosen_method(self) -> Method:
        """With the best weights, or else the last ones or their average. Training is over."""
        weights = self.best.weights if self.best else self.engine.average.means
        self.engine.method.load_state_dict(weights, strict=False)
        return self.engine.method
