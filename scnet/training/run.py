"""A whole run, as one rank sees it: check the inputs, train, choose the model and score it."""

import json
import signal
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from scnet.config import Config
from scnet.console import progress, say, warn
from scnet.data.ahead import map_ahead
from scnet.data.check_decoder import decoder_failure
from scnet.data.loader import Batch, Loader, pick_decoder
from scnet.data.plan import Plan
from scnet.data.seen import NOTHING, remarks
from scnet.data.splits import make_splits, require_masks
from scnet.data.store import Store
from scnet.device import device_name, explained, pick_device, training_dtype
from scnet.errors import UserError
from scnet.evaluation.evaluate import Evaluator
from scnet.evaluation.lineage import trained_on
from scnet.evaluation.ranking import Scores
from scnet.files import write_text
from scnet.history import History, Watcher
from scnet.model.backbone import ready_for_training
from scnet.model.network import SCNet
from scnet.model.objective import Objective
from scnet.model.saved import FILE_NAME, Model
from scnet.ranks import ALONE, Ranks
from scnet.tracking.locate import open_model
from scnet.tracking.runs import tracked
from scnet.training import folder
from scnet.training.agreement import check_agreement
from scnet.training.check_step import compile_and_check
from scnet.training.checkpoints import Checkpoint, Checkpoints
from scnet.training.cluster import last_words
from scnet.training.deepspeed_engine import DeepSpeedEngine
from scnet.training.engine import Engine
from scnet.training.loop import Loop
from scnet.training.monitor import Monitor
from scnet.training.schedule import Schedule
from scnet.training.selection import Selection, metric_names
from scnet.training.signals import StopRequest, handling
from scnet.training.start import first_network

ENGINES = {"ddp": Engine, "deepspeed": DeepSpeedEngine}
COMPILED_ON = {"cuda"}
SAVE_MEMORY = (
    "Give `--model.checkpointing true`, more ranks or, in a new run, a smaller batch or size."
)
OWN_STATISTICS_FROM = 32
"""With this many samples, a rank's own BatchNorm statistics are as good as the paper's."""
PLANNED_AHEAD = 16
"""Steps. Dealing an epoch of a large set takes as long as a few of them."""


class Run:
    """Building one checks the config against the data, and writes nothing."""

    def __init__(self, config: Config, out: Path, ranks: Ranks = ALONE) -> None:
        self.config, self.out, self.ranks = config, out, ranks
        self.history = History(out / folder.HISTORY)
        self.checkpoints = Checkpoints(out / "checkpoints")
        self.parent: Model | None = None
        with ranks.together():
            if config.data.store is None:
                raise UserError("Name the data with `--data.store STORE`, made by `scnet prepare`.")
            self.store = Store(config.data.store)
            run_id = folder.check_continues(out, config, self.store.fingerprint)
            inherited = self.open_ancestors() if ranks.leads else NOTHING
        check_agreement(ranks, config, self.store.fingerprint, run_id)
        self.inherited = ranks.leaders(inherited)
        with ranks.together():
            self.open_data()

    def open_ancestors(self) -> np.ndarray:
        """What they trained on. A run that has begun has its own record: its parent may be gone."""
        if self.checkpoints.paths() or (self.out / FILE_NAME).exists():
            return folder.read_ancestors(self.out)
        if (source := self.config.model.init) is None:
            return NOTHING
        self.parent = open_model(source, self.config.tracking.uri)
        return trained_on(self.parent, self.store)

    def open_data(self) -> None:
        config, data = self.config, self.config.data
        self.splits = make_splits(self.store, data.holdout, self.inherited, config.train.score_test)
        self.plan = Plan(self.splits.train, config)
        self.schedule = Schedule(config, self.plan.steps_per_epoch)
        self.device = pick_device(config.train.device)
        masks, decoder = config.trains_on_masks, pick_decoder(data.decoder)
        self.loader = Loader(self.store, config.size, masks, self.device, decoder, data.workers)
        if masks:
            require_masks(self.splits.train, "SCNet and recolouring need human-parsing masks")
        for split in filter(None, [self.splits.val, self.splits.test]):
            self.evaluator.require_inputs(split)

    @property
    def evaluator(self) -> Evaluator:
        masks = self.config.model.tests_on_masks
        return Evaluator(replace(self.loader, masks=masks, like_pillow=True), self.ranks)

    def check_decoder(self) -> str | None:
        """Gives DALI up if it decodes the first batch wrongly. Returns why, if so."""
        if self.loader.decoder != "dali":
            return None
        with self.ranks.together():
            order = self.plan[0][self.ranks.part(self.config.batch.size)]
            failure = decoder_failure(self.loader, order)
        if failure := self.ranks.first(failure):
            self.fall_back(
                failure, "data.decoder", "torchvision", self.config.data.decoder != "auto"
            )
            self.loader = replace(self.loader, decoder="torchvision")
        return failure

    def compile(self, engine: Engine) -> str | None:
        """Compiles the step where that is wanted, unless it goes wrong. Returns why, if so."""
        asked = self.config.train.compile
        if not (self.device.type in COMPILED_ON if asked is None else asked):
            return None
        say("compiling the step, and checking it against the eager one")
        (batch,) = self.batches(0, 1)
        if failure := compile_and_check(engine, batch, self.ranks):
            self.fall_back(failure, "train.compile", "false", bool(asked))
        return failure

    def fall_back(self, failure: str, key: str, plain: str, asked_by_name: bool) -> None:
        with self.ranks.together():
            if asked_by_name:
                raise UserError(f"Nothing was trained: {failure}. Give `--{key} {plain}`.")
        warn(f"{failure}. Going on as with `--{key} {plain}`, which is slower.")

    def batches(self, first: int, end: int) -> Generator[Batch, None, None]:
        """This rank's slice of the batches that follow `first` steps."""
        mine = self.ranks.part(self.config.batch.size)
        with ThreadPoolExecutor(1) as planner:
            orders = map_ahead(planner, self.plan.__getitem__, range(first, end), PLANNED_AHEAD)
            yield from self.loader.batches(order[mine] for order in orders)

    def build_engine(self) -> Engine:
        config, identities, ranks = self.config, self.plan.identities, self.ranks
        with ranks.together():
            if ranks.leads and not self.checkpoints.paths():
                network = first_network(config, identities, self.store.fingerprint, self.parent)
            else:
                network = SCNet(config.model, identities, config.size)
            ready_for_training(network.backbone, config.model, config.size)
        if self.plan.outfit_owner is not None:
            network.add_outfits(torch.from_numpy(self.plan.outfit_owner))
        if ranks.size > 1:
            network.load_state_dict(ranks.leaders(network.state_dict()))

        dtype = training_dtype(self.device, config.train.precision)
        say(
            f"{len(self.splits.train):,} images of {identities:,} identities, "
            f"{self.schedule.steps_per_epoch:,} steps an epoch, on {device_name(self.device)} "
            f"in {str(dtype).removeprefix('torch.')}, decoded by {self.loader.decoder}"
        )
        for title, split in ("validation", self.splits.val), ("test", self.splits.test):
            for remark in remarks(split, title) if split else ():
                say(remark)
        if advice := self.plan.advice():
            warn(advice)
        if ranks.size > 1:
            each, wanted = config.batch.size // ranks.size, config.train.sync_batchnorm
            if shared := each < OWN_STATISTICS_FROM if wanted is None else wanted:
                network.share_statistics(ranks)
            scope = "over all ranks" if shared else "on each rank by itself"
            say(f"{ranks.size} {config.train.engine} ranks of {each} samples, BatchNorm {scope}")
        objective = Objective(network, config.loss, dtype, ranks)
        return ENGINES[config.train.engine](objective, config, self.device)

    def hold_folder(self, holding: ExitStack) -> Checkpoint | None:
        """Locks the folder and tracks it while `holding` lasts. Returns the newest checkpoint."""
        fingerprint = self.store.fingerprint
        run_id = holding.enter_context(folder.claim(self.out, self.config, fingerprint))
        if self.parent:
            folder.write_ancestors(self.out, self.inherited)
        checkpoint = self.checkpoints.newest()
        if not self.is_only_a_model():
            self.history.rewind(checkpoint.step if checkpoint else 0)
        files = folder.results(self.out)
        fail = holding.enter_context(tracked(self.config, run_id, fingerprint, self.history, files))
        last_words.append(fail)
        holding.callback(last_words.remove, fail)
        holding.callback(self.checkpoints.wait)
        return checkpoint

    def is_only_a_model(self) -> bool:
        """Whether the run has a model, and its checkpoints have been deleted."""
        return (self.out / FILE_NAME).exists() and not self.checkpoints.paths()

    def report_again(self) -> dict[str, Scores]:
        """For such a run: tracks it and gives its scores. Training would replace the model."""
        reached = max((record["step"] for record in self.history.read()[0]), default=0)
        if reached < self.schedule.last_step or not (self.out / folder.METRICS).exists():
            raise UserError(
                f"{self.out} has a model, and no checkpoint to go on from. To train it further, "
                f"give `--model.init {self.out}` and a new `--out`."
            )
        say("this run is finished")
        with ExitStack() as holding:
            self.hold_folder(holding)
            return json.loads((self.out / folder.METRICS).read_bytes())

    def resume(self, loop: Loop, holding: ExitStack) -> int:
        """Gives every rank the leader's newest checkpoint. Returns the steps already taken."""
        with self.ranks.together():
            checkpoint = self.hold_folder(holding) if self.ranks.leads else None
        if (checkpoint := self.ranks.leaders(checkpoint)) is None:
            return 0
        say(f"resuming from step {checkpoint.step}")
        loop.engine.load(checkpoint.tensors, *self.batches(0, 1))
        loop.selection.best = checkpoint.best
        if self.schedule.validates(checkpoint.step):  # it was saved before that validation
            loop.selection.validate(checkpoint.step)
        return checkpoint.step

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
        validation = self.splits.val_fingerprint()
        model = Model(network, self.store.fingerprint, chosen, validation, self.splits.trained_on)
        if self.ranks.leads:
            (self.out / folder.METRICS).unlink(missing_ok=True)  # never beside another model
            model.save(self.out / FILE_NAME)
        if self.splits.test:
            metrics["test"] = self.evaluator(network, self.splits.test)
            selection.record(step, metric_names("test", metrics["test"]))
        if self.ranks.leads:
            write_text(self.out / folder.METRICS, json.dumps(metrics, indent=2))
        return metrics

    @explained("Training", SAVE_MEMORY)
    def carry_out(self, stop: StopRequest, watch: Watcher | None = None) -> dict[str, Scores]:
        def record(step: int, values: dict[str, float]) -> None:
            if self.ranks.leads:
                self.history.add(step, values)
                if watch and watch(step, values):
                    stop.made = True

        with self.ranks.together():
            finished = self.report_again() if self.ranks.leads and self.is_only_a_model() else None
        if (finished := self.ranks.leaders(finished)) is not None:
            return finished

        self.check_decoder()
        engine, last = self.build_engine(), self.schedule.last_step
        self.compile(engine)
        selection = Selection(engine.network, self.splits.val, self.evaluator, record)
        loop = Loop(engine, self.schedule, selection, self.checkpoints, self.ranks, stop)
        with ExitStack() as holding:
            done = self.resume(loop, holding)
            with (
                closing(self.batches(done, last)) as batches,
                progress("training", last, done) as update_bar,
                handling(stop, signal.SIGINT),
            ):
                loop.fit(batches, done, Monitor(self.schedule, self.ranks, record, update_bar))
            if engine.compiled:
                engine.uncompile()  # the test set gets the memory that `scnet evaluate` would have
            return self.conclude(selection, max(done, last))
