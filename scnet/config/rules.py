"""The values that keys may take, alone and together."""

import re
from dataclasses import fields
from math import inf
from types import NoneType
from typing import get_args

from scnet.config.schema import Config
from scnet.errors import UserError

BOUNDS: dict[tuple[float, float], str] = {
    (16, 2048): "data.height data.width",
    (0, 0.9): "data.holdout",
    (0, 1): "augment.flip augment.crop augment.erase augment.recolour loss.smoothing loss.cal_from "
    "optimizer.backbone_share",
    (1, 256): "data.workers",
    (2, 65536): "batch.identities",
    (1, 1024): "batch.instances",
    (1e-12, 10): "optimizer.lr",
    (1, 86400): "train.timeout",
    (0, 2**32): "train.seed",
    (0, 1e6): "loss.triplet loss.margin loss.part loss.consistency loss.cal "
    "optimizer.weight_decay optimizer.warmup",
    (1, inf): "optimizer.span train.epochs train.max_steps train.eval_every "
    "train.checkpoint_every train.log_every",
}


def check(config: Config) -> Config:
    for rule in check_nulls, check_bounds, check_model, check_run:
        rule(config)
    return config


def check_nulls(config: Config) -> None:
    for name, section in vars(config).items():
        for key in fields(section):
            if getattr(section, key.name) is None and NoneType not in get_args(key.type):
                raise UserError(f"{name}.{key.name} cannot be null. Give it a value.")


def check_bounds(config: Config) -> None:
    for (low, high), keys in BOUNDS.items():
        for key in keys.split():
            section, name = key.split(".")
            value = getattr(getattr(config, section), name)
            if value is not None and not low <= value <= high:
                allowed = f"{low} or more" if high == inf else f"between {low} and {high}"
                raise UserError(f"{key} is {value}, but must be {allowed}.")


def check_model(config: Config) -> None:
    model, loss = config.model, config.loss
    for key, streams in ("streams", model.streams), ("test_streams", model.test_streams):
        if not streams or len(set(streams)) < len(streams):
            raise UserError(f"model.{key} must name one stream or more, each once.")
    if untrained := [name for name in model.test_streams if name not in model.streams]:
        raise UserError(
            f"model.test_streams has {untrained[0]}, which model.streams does not train. "
            f"Set model.test_streams to some of [{', '.join(model.streams)}]."
        )
    if model.concatenate and len(model.streams) > 1 and loss.consistency:
        raise UserError(
            "The consistency loss needs a classifier for each stream. "
            "Set loss.consistency to 0, or model.concatenate to false."
        )
    if model.pooling != "avg" and (model.classifier, model.streams) != ("bnneck", ("raw",)):
        raise UserError("model.pooling max+avg is for the raw stream alone, with a bnneck.")
    if loss.cal and "raw" not in model.streams:
        raise UserError("loss.cal works on the raw stream, which model.streams lacks.")
    if model.concatenate and (loss.cal or model.embedding == "normalised"):
        raise UserError("loss.cal and a normalised model.embedding rule out model.concatenate.")
    if loss.triplet and config.batch.instances < 2:
        raise UserError(
            "The triplet loss needs two images of each identity. "
            "Raise batch.instances, or set loss.triplet to 0."
        )


def check_run(config: Config) -> None:
    if config.train.offload and not (
        config.train.engine == "deepspeed" and config.train.zero_stage
    ):
        raise UserError("train.offload needs train.engine deepspeed, and train.zero_stage 1 or 2.")
    if config.tracking.register is not None:
        if not re.fullmatch(r"\w[\w. -]*", config.tracking.register):
            raise UserError("tracking.register may hold letters, digits, spaces and . - _ alone.")
        if config.tracking.uri is None or config.model.test_streams != ("raw",):
            raise UserError("tracking.register needs a tracking.uri, and model.test_streams [raw].")
    if not all(epoch > 0 for epoch in config.optimizer.milestones):
        raise UserError("optimizer.milestones must all be above 0.")
