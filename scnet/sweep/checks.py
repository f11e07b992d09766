"""What is settled before any trial starts: paths, validation, and that each variant can run."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from scnet.config import Config, flatten
from scnet.console import say
from scnet.data.splits import retrieval
from scnet.data.store import Store
from scnet.errors import UserError
from scnet.sweep.spec import Changes, Sweep, blamed_on
from scnet.training import check_divides
from scnet.training.run import Run

SEARCH_HOLDOUT = 0.15
PATH_KEYS = ("data.store", "model.init", "model.teacher", "model.weights")


def absolute(changes: Changes) -> Changes:
    """Workers run in another directory."""

    def resolved(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [resolved(each) for each in value]
        return str(Path(value).absolute()) if Path(value).exists() else value

    return changes | {key: resolved(changes[key]) for key in PATH_KEYS if changes.get(key)}


def has_split(config: Config, prefix: str = "") -> bool:
    return any(retrieval(Store(path), prefix) for path in config.data.stores)


def settle(sweep: Sweep, ranks: int, out: Path) -> Sweep:
    """The sweep as its workers will get it."""
    shared = absolute(flatten(sweep.config))
    if sweep.search and not shared["data.holdout"] and not has_split(sweep.config, "val_"):
        say(f"trials are ranked on a data.holdout of {SEARCH_HOLDOUT}")
        shared["data.holdout"] = SEARCH_HOLDOUT
    variants = {name: absolute(changes) for name, changes in sweep.variants.items()}
    sweep = replace(sweep, config=sweep.changed(shared), variants=variants)

    starts = set()
    for name, changes in sweep.probes():
        with blamed_on(name):
            config = sweep.changed(changes | {"train.device": "cpu"})  # the driver may have no GPU
            check_divides(config, ranks)
            run = Run(config, out / "trials" / ".probe")
            if not (run.data.splits.val or (has_split(config) and not sweep.search)):
                raise UserError("There is nothing to score trials on. Set data.holdout.")
            start = str(
                (config.model, config.size, config.data.store, config.own_code, config.loss.cal > 0)
            )
            if start not in starts:
                starts.add(start)
                run.build_method()  # which downloads the weights once, and not in every trial
    return sweep
