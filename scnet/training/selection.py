"""Choosing the model by validation. The test set chooses nothing."""

from dataclasses import dataclass

from scnet.config import flatten
from scnet.console import say
from scnet.data.protocol import Retrieval
from scnet.device import explained
from scnet.evaluation.evaluate import Evaluator
from scnet.evaluation.ranking import Scores, deciding_setting
from scnet.history import Recorder
from scnet.model.network import SCNet
from scnet.tensors import snapshot
from scnet.training.checkpoints import Best

SAVE_MEMORY = (
    "The run is saved. Resume it with `--train.compile false`, which keeps no memory between steps."
)


def deciding_metric(record: dict[str, float]) -> str | None:
    """Its name in a record of the history, if that is a validation's."""
    maps = {
        key.split("/")[1]: key for key in record if key.startswith("val/") and key.endswith("/map")
    }
    return maps[deciding_setting(maps)] if maps else None


def metric_names(split: str, scores: Scores) -> dict[str, float]:
    return {key.replace(".", "/"): value for key, value in flatten({split: scores}).items()}


@dataclass
class Selection:
    network: SCNet
    split: Retrieval | None
    evaluator: Evaluator
    record: Recorder
    best: Best | None = None

    def validate(self, step: int) -> None:
        if self.split is None:
            return
        with explained("Validation", SAVE_MEMORY):
            scores = self.evaluator(self.network, self.split)
        self.record(step, metric_names("val", scores))
        setting = deciding_setting(scores)
        improved = not self.best or scores[setting]["map"] > self.best.scores[setting]["map"]
        if improved:
            self.best = Best(step, scores, snapshot(self.network.state_dict().items()))
        mark = ", the best so far" if improved else ""
        say(f"step {step}: validation {setting} mAP {scores[setting]['map']:.1%}{mark}")
