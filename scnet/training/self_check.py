"""What a run checks before it trains, and the plain path that it takes if a check fails."""

from scnet.console import say, warn
from scnet.data.loading.check_decoder import decoder_failure
from scnet.distributed.ranks import Ranks
from scnet.errors import UserError
from scnet.training.check_step import compile_and_check
from scnet.training.data import TrainingData
from scnet.training.engine import Engine

COMPILED_ON = {"cuda"}


def check_decoder(data: TrainingData) -> str | None:
    """Gives DALI up if it decodes the first batch wrongly. Returns why, if so."""
    if data.loader.decoder != "dali":
        return None
    with data.ranks.sync_errors():
        failure = decoder_failure(data.loader, data.own_part(data.sampler[0]))
    if failure := data.ranks.first_message(failure):
        fall_back(
            failure, "data.decoder torchvision", data.config.data.decoder != "auto", data.ranks
        )
        data.use_pillow()
    return failure


def compile_step(engine: Engine, data: TrainingData) -> str | None:
    """Compiles the step where that is wanted, unless it goes wrong. Returns why, if so."""
    asked = data.config.train.compile
    if not (engine.device.type in COMPILED_ON if asked is None else asked):
        return None
    say("compiling the step, and checking it against the eager one")
    (batch,) = data.batches(0, 1)
    if failure := compile_and_check(engine, batch, data.ranks):
        fall_back(failure, "train.compile false", bool(asked), data.ranks)
    return failure


def fall_back(failure: str, option: str, asked_by_name: bool, ranks: Ranks) -> None:
    with ranks.sync_errors():
        if asked_by_name:
            raise UserError(f"Nothing was trained: {failure}. Give `--{option}`.")
    warn(f"{failure}. Going on as with `--{option}`, which is slower.")
