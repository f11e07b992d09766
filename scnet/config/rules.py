"""The values that keys may take together."""

import re
from dataclasses import fields
from types import NoneType
from typing import get_args

from scnet.config.schema import Config
from scnet.errors import UserError


def check(config: Config) -> Config:
    for rule in check_nulls, check_model, check_batch, check_run:
        rule(config)
    return config


def check_nulls(config: Config) -> None:
    for name, section in vars(config).items():
        for key in fields(section):
            if getattr(section, key.name) is None and NoneType not in get_args(key.type):
                raise UserError(f"{name}.{key.name} cannot be null. Give it a value.")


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
    if model.stripes and model.test_streams[0] != "raw":
        raise UserError("model.stripes are the raw stream's. Put raw first in model.test_streams.")
    if model.teacher and not model.method and (model.streams != ("raw",) or loss.cal):
        raise UserError("model.teacher trains the raw stream alone. Give `--config distill`.")
    if model.black_patches < 1 and model.concatenate:
        raise UserError("model.concatenate needs all of the black stream: model.black_patches 1.")
    if loss.cal and "raw" not in model.streams:
        raise UserError("loss.cal works on the raw stream, which model.streams lacks.")
    if model.concatenate and (loss.cal or model.embedding == "normalised"):
        raise UserError("loss.cal and a normalised model.embedding rule out model.concatenate.")


def check_batch(config: Config) -> None:
    batch, parts = config.batch, config.train.accumulate
    if (config.loss.triplet or config.loss.contrastive) and batch.instances < 2:
        raise UserError(
            "The triplet and contrastive losses need two images of each identity. "
            "Raise batch.instances, or set loss.triplet and loss.contrastive to 0."
        )
    if batch.identities % parts or batch.identities < 2 * parts:
        raise UserError(
            f"train.accumulate is {parts}, and must split the {batch.identities} identities of a "
            "batch evenly, with two or more in each micro-batch."
        )


def check_run(config: Config) -> None:
    if not (config.train.epochs or config.train.steps):
        raise UserError("train.epochs is null, so give train.steps.")
    if config.optimizer.average == 1:
        raise UserError("optimizer.average must be below 1, such as 0.99.")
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
