"""A whole run: check the inputs, train, choose the model, score it and record it."""

import json
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from scnet.config import Config
from scnet.console import progress, say
from scnet.data.loader import Loader, pick_decoder
from scnet.data.plan import Plan
from scnet.data.splits import make_splits, require_masks
from scnet.data.store import Store
from scnet.device import device_name, pick_device, pick_dtype
from scnet.errors import UserError
from scnet.evaluation.evaluate import Evaluator
from scnet.evaluation.ranking import Scores
from scnet.files import write_text
from scnet.history import History
from scnet.model.network import SCNet
from scnet.model.objective import Objective
from scnet.model.saved import FILE_NAME, Model
from scnet.tracking.runs import tracked
from scnet.training import folder
from scnet.training.checkpoints import Checkpoints
from scnet.training.engine import Engine
from scnet.training.loop import fit, restore
from scnet.training.monitor import Monitor
from scnet.training.schedule import Schedule
from scnet.training.selection import Selection, metric_names
from scnet.training.start import first_network


class Run:
    """Building one checks the config against the data, and writes nothing."""

    def __init__(self, config: Config, out: Path) -> None:
        data = config.data
        if data.store is None:
            raise UserError("Name the data with `--data.store STORE`, made by `scnet prepare`.")
        self.config, self.out, self.store = config, out, Store(data.store)
        self.splits = make_splits(self.store, data.holdout)
        self.plan = Plan(self.splits.train, config)
        self.schedule = Schedule(config, self.plan.steps_per_epoch)
        self.history = History(out / folder.HISTORY)
        self.checkpoints = Checkpoints(out / "checkpoints")

        self.device = pick_device(config.train.device)
        masks, decoder = config.model.trains_on_masks, pick_decoder(data.decoder)
        size = data.height, data.width
        self.loader = Loader(self.store, size, masks, self.device, decoder, data.workers)
        self.evaluator = Evaluator(replace(self.loader, masks=config.model.tests_on_masks))
        if masks:
            require_masks(self.splits.train, "SCNet trains on human-parsing masks")
        for split in filter(None, [self.splits.val, self.splits.test]):
            self.evaluator.require_inputs(split)
        folder.check_continues(out, config, self.store.fingerprint)

    def build_engine(self) -> Engine:
        config, identities = self.config, self.plan.identities
        if self.checkpoints.paths():
            network = SCNet(config.model, identities)
        else:
            network = first_network(config, identities, self.store.fingerprint)
        dtype = pick_dtype(self.device, config.train.precision)
        say(
            f"{len(self.splits.train):,} images of {identities:,} identities, "
            f"{self.schedule.steps_per_epoch:,} steps an epoch, on {device_name(self.device)} "
            f"in {str(dtype).removeprefix('torch.')}, decoded by {self.loader.decoder}"
        )
        return Engine(Objective(network, config.loss, dtype), config, self.device)

    def resume(self, engine: Engine, selection: Selection) -> int:
        """Loads the newest checkpoint, if there is one. Returns the steps already taken."""
        done = 0
        if checkpoint := self.checkpoints.newest():
            restore(checkpoint, engine, selection)
            done = checkpoint.step
            say(f"resuming from step {done}")
        self.history.rewind(done)
        return done

    def take_steps(self, engine: Engine, selection: Selection, done: int) -> None:
        last = self.schedule.last_step
        batches = self.loader.batches(self.plan[step] for step in range(done, last))
        with closing(batches), progress("training", last, done) as update_bar:
            monitor = Monitor(self.schedule, self.history, update_bar)
            fit(engine, batches, done, self.schedule, monitor, selection, self.checkpoints)

    def conclude(self, selection: Selection, step: int) -> dict[str, Scores]:
        """Saves and scores the best weights or, with no validation, the last."""
        network, metrics, chosen = selection.network, {}, step
        # No checkpoint holds this validation, so stopping early cannot sway a resumed run.
        if not self.schedule.validates(step) or not selection.best:
            selection.validate(step)
        if best := selection.best:
            network.load_state_dict(best.weights)
            metrics["val"], chosen = best.scores, best.step
            say(f"the model is that of step {chosen}")
        model = Model(
            network, self.loader.size, self.loader.decoder, self.store.fingerprint, chosen
        )
        (self.out / folder.METRICS).unlink(missing_ok=True)  # never beside another model
        model.save(self.out / FILE_NAME)
        if self.splits.test:
            metrics["test"] = self.evaluator(network, self.splits.test)
            self.history.add(step, metric_names("test", metrics["test"]))
        write_text(self.out / folder.METRICS, json.dumps(metrics, indent=2))
        return metrics


def train(config: Config, out: str | Path) -> dict[str, Scores]:
    """What `scnet train` does. Returns what it writes to metrics.json."""
    run = Run(config, Path(out))
    engine = run.build_engine()
    selection = Selection(engine.network, run.splits.val, run.evaluator, run.history)
    with folder.claim(run.out, config, run.store.fingerprint) as run_id:
        done = run.resume(engine, selection)
        files = [run.out / name for name in (folder.CONFIG, folder.METRICS, FILE_NAME)]
        with tracked(config, run_id, run.store.fingerprint, run.history, files):
            run.take_steps(engine, selection, done)
            return run.conclude(selection, max(done, run.schedule.last_step))
