"""What is settled before any trial starts: paths, validation, and that each variant can run."""

from dataclasses import replace
from pathlib import Path

from scnet.config import flatten
from scnet.console import say
from scnet.data.splits import retrieval
from scnet.data.store import Store
from scnet.errors import UserError
from scnet.model.backbone import ready_for_training
from scnet.sweep.spec import Changes, Sweep, blamed_on
from scnet.training import check_divides
from scnet.training.run import Run
from scnet.training.start import first_network

SEARCH_HOLDOUT = 0.15
PATH_KEYS = ("data.store", "model.init", "model.weights")


def absolute(changes: Changes) -> Changes:
    """Workers run in another directory."""
    paths = {key: Path(changes[key]) for key in PATH_KEYS if changes.get(key)}
    return changes | {key: str(path.absolute()) for key, path in paths.items() if path.exists()}


def settle(sweep: Sweep, ranks: int, out: Path) -> Sweep:
    """The sweep as its workers will get it."""
    shared = absolute(flatten(sweep.config))
    store, holdout = shared["data.store"], shared["data.holdout"]
    if sweep.search and store and not holdout and retrieval(Store(store), "val_") is None:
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
            if not (run.splits.val or (retrieval(run.store) and not sweep.search)):
                raise UserError("There is nothing to score trials on. Set data.holdout.")
            model = config.model
            start = model.backbone, model.pretrained, model.weights, model.init, config.size
            if start not in starts:
                starts.add(start)
                # This also downloads the weights once, and not in every trial at the same time.
                network = first_network(
                    config, run.plan.identities, run.store.fingerprint, run.parent
                )
                ready_for_training(network.backbone, model, config.size)
    return sweep
