"""A whole run, as one rank sees it: check the inputs, train, choose the model and score it."""

import json
import signal
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

from scnet.config import Config
from scnet.console import progress, say, warn
from scnet.data.seen import NOTHING
from scnet.data.stores import Stores
from scnet.device import device_name, explained, pick_device, training_dtype
from scnet.distributed.heartbeat import abort_hooks
from scnet.distributed.ranks import SINGLE_RANK, Ranks
from scnet.distributed.signals import StopRequest, handling
from scnet.errors import UserError
from scnet.evaluation.lineage import trained_on
from scnet.evaluation.ranking import Scores
from scnet.methods.base import Method
from scnet.model.saved import FILE_NAME, Model
from scnet.runtime.cpu import keep_freed_memory
from scnet.storage.files import write_text
from scnet.storage.history import History, Watcher
from scnet.tracking.locate import open_model
from scnet.tracking.runs import tracked
from scnet.training import folder
from scnet.training.agreement import check_agreement
from scnet.training.build import Ancestors, build_method, head_weights, spread_over_ranks
from scnet.training.checkpoints import Checkpoint, Checkpoints
from scnet.training.data import TrainingData
from scnet.training.deepspeed_engine import DeepSpeedEngine
from scnet.training.engine import Engine
from scnet.training.loop import Loop
from scnet.training.monitor import Monitor
from scnet.training.optimizer import backbone_share, check_optimizer
from scnet.training.schedule import Schedule
from scnet.training.selection import Selection, metric_names
from scnet.training.self_check import check_decoder, compile_step

ENGINES = {"ddp": Engine, "deepspeed": DeepSpeedEngine}
SAVE_MEMORY = (
    "Give `--model.checkpointing true`, more ranks or, in a new run, `--train.accumulate 2`."
)


class Run:
    """Building one checks the config against the data, and writes nothing."""

    def __init__(self, config: Config, out: Path, ranks: Ranks = SINGLE_RANK) -> None:
        self.config, self.out, self.ranks = config, out, ranks
        self.history = History(out / folder.HISTORY)
        self.checkpoints = Checkpoints(out / "checkpoints")
        with ranks.sync_errors():
            stores = Stores(config.data.stores)
            header = folder.check_continues(out, config, stores.fingerprint)
            inherited = self.open_ancestors(stores)
        check_agreement(ranks, config, stores, header.get("id"))
        header, self.inherited = ranks.broadcast_object((header, inherited))
        self.config = config = folder.continuing(config, header.get("config", {}))
        with ranks.sync_errors():
            self.device, flags = pick_device(config.train.device), header.get("cloth_changing")
            self.data = TrainingData(config, stores, self.inherited, self.device, ranks, flags)
            check_optimizer(
                config.optimizer, config.train.engine == "deepspeed" and config.train.zero_stage > 0
            )
        self.schedule = Schedule(config, self.data.sampler.steps_per_epoch)

    def open_ancestors(self, stores: Stores) -> np.ndarray:
        """What they trained on. A run that has begun has its own record: its parent may be gone."""
        recipe, uri = self.config.model, self.config.tracking.uri
        self.is_new = not (self.checkpoints.paths() or (self.out / FILE_NAME).exists())
        self.ancestors = Ancestors(
            open_model(recipe.init, uri)
            if recipe.init and self.is_new and self.ranks.is_main
            else None,
            open_model(recipe.teacher, uri).encoder_only() if recipe.teacher else None,
        )
        if not self.is_new:
            return folder.read_ancestors(self.out)
        models = filter(None, [self.ancestors.parent, self.ancestors.teacher])
        return np.concatenate([NOTHING, *(trained_on(model, stores) for model in models)])

    def build_method(self) -> Method:
        dtype = training_dtype(self.device, self.config.train.precision)
        first_weights = self.ranks.is_main and not self.checkpoints.paths()
        method = build_method(self.data, self.ancestors, dtype, first_weights)
        encoder = method.encoder()  # a head that cannot be saved is refused now, not after training
        for split in *self.data.splits.val.values(), *self.data.splits.test.values():
            self.data.evaluator.require_inputs(encoder, split)
        return method

    def build_engine(self) -> Engine:
        config, data = self.config, self.data
        with self.ranks.sync_errors():
            method = self.build_method()
        say(
            f"{len(data.splits.train):,} images of {data.sampler.identities:,} identities, "
            f"{self.schedule.length:,} steps at {self.schedule.steps_per_epoch:,} an epoch, on "
            f"{device_name(self.device)} in {str(method.dtype).removeprefix('torch.')}, "
            f"decoded by {data.loader.decoder}"
        )
        for remark in data.remarks():
            say(remark)
        if (
            config.optimizer.backbone_share is None
            and (share := backbone_share(config, method.backbone)) < 1
        ):
            say(f"a pretrained ViT needs a low rate, so its own is {share * config.optimizer.lr:g}")
        if advice := data.sampler.advice():
            warn(advice)
        if self.ranks.size > 1:
            spread_over_ranks(method, config, self.ranks)
        return ENGINES[config.train.engine](method, config, self.device)

    def hold_folder(self, holding: ExitStack) -> Checkpoint | None:
        """Locks the folder and tracks it while `holding` lasts. Returns the newest checkpoint."""
        fingerprint = self.data.stores.fingerprint
        claim = folder.claim(
            self.out, self.config, fingerprint, cloth_changing=self.data.cloth_changing
        )
        run_id = holding.enter_context(claim)
        if self.is_new and len(self.inherited):
            folder.write_ancestors(self.out, self.inherited)
        checkpoint = self.checkpoints.newest()
        if not self.is_only_a_model():
            self.history.rewind(checkpoint.step if checkpoint else 0)
        files = folder.results(self.out)
        fail = holding.enter_context(tracked(self.config, run_id, fingerprint, self.history, files))
        abort_hooks.append(fail)
        holding.callback(abort_hooks.remove, fail)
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
        """Gives every rank rank 0's newest checkpoint. Returns the steps already taken."""
        with self.ranks.sync_errors():
            checkpoint = self.hold_folder(holding) if self.ranks.is_main else None
        if (checkpoint := self.ranks.broadcast_object(checkpoint)) is None:
            return 0
        say(f"resuming from step {checkpoint.step}")
        loop.engine.load(checkpoint.tensors, *self.data.batches(0, 1))
        loop.selection.best = checkpoint.best
        if self.schedule.validates(checkpoint.step):  # it was saved before that validation
            loop.selection.validate(checkpoint.step)
        return checkpoint.step

    def conclude(self, selection: Selection, step: int) -> dict[str, Scores]:
        """Saves and scores the best weights or, with no validation, the last."""
        # No checkpoint holds this validation, so stopping early cannot sway a resumed run.
        if not self.schedule.validates(step) or not selection.best:
            selection.validate(step)
        method, splits, best = selection.chosen_method(), self.data.splits, selection.best
        metrics = {"val": best.scores} if best else {}
        if best:
            say(f"the model is that of step {best.step}")
        model = Model(
            method.encoder(),
            self.config.model.backbone,
            head_weights(method),
            self.data.sampler.identities,
            self.data.stores.fingerprint,
            best.step if best else step,
            splits.val_fingerprint(),
            splits.trained_on,
        )
        if self.ranks.is_main:
            (self.out / folder.METRICS).unlink(missing_ok=True)  # never beside another model
            model.save(self.out / FILE_NAME)
        if splits.test:
            metrics["test"] = self.data.evaluator(model.encoder, splits.test)
            selection.record(step, metric_names("test", metrics["test"]))
        if self.ranks.is_main:
            write_text(self.out / folder.METRICS, json.dumps(metrics, indent=2))
        return metrics

    @explained("Training", SAVE_MEMORY)
    @keep_freed_memory(all_of_it=True)
    def run(self, stop: StopRequest, watch: Watcher | None = None) -> dict[str, Scores]:
        def record(step: int, values: dict[str, float]) -> None:
            if self.ranks.is_main:
                self.history.add(step, values)
                if watch and watch(step, values):
                    stop.made = True

        with self.ranks.sync_errors():
            finished = (
                self.report_again() if self.ranks.is_main and self.is_only_a_model() else None
            )
        if (finished := self.ranks.broadcast_object(finished)) is not None:
            return finished

        check_decoder(self.data)
        engine, last = self.build_engine(), self.schedule.last_step
        compile_step(engine, self.data)
        selection = Selection(engine, self.data.splits.val, self.data.evaluator, record)
        loop = Loop(engine, self.schedule, selection, self.checkpoints, self.ranks, stop)
        with ExitStack() as holding:
            done = self.resume(loop, holding)
            with (
                closing(self.data.batches(done, last)) as batches,
                progress("training", last, done) as update_bar,
                handling(stop, signal.SIGINT),
            ):
                loop.fit(batches, done, Monitor(self.schedule, self.ranks, record, update_bar))
            if engine.compiled:
                engine.uncompile()  # the test set gets the memory that `scnet evaluate` would have
            return self.conclude(selection, max(done, last))
