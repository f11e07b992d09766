"""Optuna's TPE sampler and ASHA pruner, with the study in a journal that outlives any process."""

import warnings
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import optuna
from optuna.storages.journal import JournalFileBackend
from optuna.trial import TrialState

from scnet.config import Config
from scnet.storage.history import History
from scnet.sweep.spec import Changes, Range, Sweep
from scnet.sweep.trial import Trial
from scnet.training.folder import HISTORY
from scnet.training.selection import validation_map

JOURNAL = "study.jsonl"
REDUCTION = 3
"""ASHA keeps the best third at the first validation, the third, the ninth..."""


@dataclass(frozen=True)
class Search:
    sweep: Sweep
    out: Path

    def study(self, seed: int = 0) -> optuna.Study:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        return optuna.create_study(
            storage=optuna.storages.JournalStorage(JournalFileBackend(str(self.out / JOURNAL))),
            sampler=optuna.samplers.TPESampler(seed=(self.sweep.config.train.seed + seed) % 2**32),
            pruner=optuna.pruners.SuccessiveHalvingPruner(1, REDUCTION),
            study_name="search",
            direction="maximize",
            load_if_exists=True,
        )

    def open(self, number: int) -> optuna.Trial:
        # A journal with one study numbers its trials as it identifies them.
        return optuna.Trial(self.study(seed=number), number)

    def draw(self, number: int) -> Changes:
        """Draws a trial's values, in the light of the trials so far, or gives those once drawn."""
        trial, changes = self.open(number), dict[str, Any]()
        for key, space in self.sweep.search.items():
            if not isinstance(space, Range):
                names = [str(choice) for choice in space]
                changes[key] = space[names.index(trial.suggest_categorical(key, names))]
            elif isinstance(space.low, int):
                changes[key] = trial.suggest_int(key, space.low, int(space.high), log=space.log)
            else:
                changes[key] = trial.suggest_float(key, space.low, space.high, log=space.log)
        return changes

    def trial(self, number: int, score_test: bool = False) -> Trial:
        config = self.sweep.changed(self.draw(number) | {"train.score_test": score_test})
        return replace(self.place(number), config=config, watch=Pruner(self, number, config))

    def place(self, number: int) -> Trial:
        """A trial's name and folder, with nothing drawn."""
        name = f"trial-{number:03d}"
        return Trial(name, self.sweep.config, self.out / "trials" / name)

    def value(self, number: int) -> float | None:
        """The best validation score that a trial has had."""
        records = History(self.place(number).folder / HISTORY).read()[0]
        return max((v for v in map(validation_map, records) if v is not None), default=None)

    def winner(self, count: int) -> int | None:
        ends = {number: self.place(number).outcome() for number in range(count)}
        finished = [number for number, end in ends.items() if end and end.status == "finished"]
        return max(finished, key=lambda number: self.value(number) or 0, default=None)

    def enrol(self, count: int) -> None:
        """Makes room in the study for `count` trials, and tells it of all that are over."""
        study = self.study()
        for _ in range(count - len(study.trials)):
            study.ask()
        for number in range(count):
            self.report(study, number)

    def report(self, study: optuna.Study, number: int) -> None:
        """A failed trial stays open, so that the next command tries it again."""
        place = self.place(number)
        if (outcome := place.outcome()) and outcome.status == "finished":
            study.tell(number, self.value(number), skip_if_finished=True)
        elif outcome and outcome.status == "pruned":
            study.tell(number, state=TrialState.PRUNED, skip_if_finished=True)


@dataclass
class Pruner:
    """Watches a trial's history, and says when ASHA gives up on it."""

    search: Search
    number: int
    config: Config
    epoch: float = field(default=0, init=False)

    def __call__(self, step: int, values: dict[str, float]) -> bool:
        self.epoch, train = values.get("epoch", self.epoch), self.config.train
        last = not self.epoch or step == train.max_steps
        last = last or step == self.config.schedule_length(round(step / self.epoch))
        if last or (value := validation_map(values)) is None:
            return False
        trial = self.search.open(self.number)
        with warnings.catch_warnings(action="ignore"):  # a resumed trial may report a step again
            trial.report(value, round(self.epoch / train.eval_every))
        return trial.should_prune()
