"""The GPU's defaults on a CPU: compiled and in bf16, held against the same run taken eagerly."""

from functools import partial
from itertools import combinations, product
from unittest.mock import patch

import pytest
import torch

from scnet.config import flatten
from scnet.config.sources import read_yaml
from scnet.distributed.launch import Placement, on_local_ranks
from scnet.distributed.process_group import join
from scnet.distributed.signals import StopRequest
from scnet.runtime.tensors import section
from scnet.training.checkpoints import Checkpoints
from scnet.training.run import Run
from tests.builders import EVERYTHING, EXAMPLES, PARTS

pytestmark = pytest.mark.rehearsal

STEPS = 6
RECIPES = {
    "scnet": {},
    "baseline": flatten(read_yaml("baseline")),
    "plus": flatten(read_yaml("plus")) | {"train.epochs": 2, "train.accumulate": 2},
    "cal": flatten(read_yaml("cal")) | {"loss.cal_from": 0.003},  # from the fourth step
    "vit": EVERYTHING,
}
ENGINES = {"ddp": {}} | {
    f"zero{stage}": {"train.engine": "deepspeed", "train.zero_stage": stage} for stage in range(3)
}
GPU_DEFAULTS = {"train.precision": "bf16", "train.compile": True}
SHORT = {
    "batch.identities": 4,
    "batch.instances": 2,
    "train.max_steps": STEPS,
    "train.score_test": False,
    # Adam's first step is the sign of the gradient, which would blow rounding up.
    "optimizer.lr": 1e-9,
}
SWITCHES = [(1, False, False), (1, True, True), (2, False, True), (2, True, False)]
"""Ranks, checkpointing and resuming: each pair of their values occurs once."""
CASES = [
    (recipe, engine, *SWITCHES[(row + column) % 4])
    for (row, recipe), (column, engine) in product(enumerate(RECIPES), enumerate(ENGINES))
]


def test_the_cases_cover_each_pair_of_choices():
    choices = [set(values) for values in zip(*CASES, strict=True)]
    for a, b in combinations(range(len(choices)), 2):
        assert {(case[a], case[b]) for case in CASES} == set(product(choices[a], choices[b]))


def train_in_turn(jobs, backend, placement):
    compiler = patch.object(torch, "compile", partial(torch.compile, backend=backend))
    with compiler, join(jobs[-1][0].train, placement) as ranks:
        for config, out in jobs:
            Run(config, out, ranks).run(StopRequest())


def rehearse(tiny, folder, recipe, engine, ranks, checkpointing, resume, backend):
    """The states that the eager and the compiled run end in."""
    plain = recipe | SHORT | GPU_DEFAULTS | {"train.compile": False}
    tuned = plain | GPU_DEFAULTS | ENGINES[engine] | {"model.checkpointing": checkpointing}
    jobs = [(tiny(plain), folder / "eager")]
    if resume:
        jobs.append(
            (tiny(tuned | {"train.max_steps": 1, "train.compile": False}), folder / "compiled")
        )
    jobs.append((tiny(tuned), folder / "compiled"))
    work = partial(train_in_turn, jobs, backend)
    on_local_ranks(ranks, work) if ranks > 1 else work(Placement())
    ends = [Checkpoints(folder / name / "checkpoints").newest() for name in ("eager", "compiled")]
    assert [end.step for end in ends] == [STEPS, STEPS]
    return [end.tensors for end in ends]


def assert_agree(eager, compiled, tolerance):
    assert eager.keys() == compiled.keys()
    # Adam's first moment is a weighted sum of all the steps' gradients, as the engine gave them.
    kinds = ".exp_avg", ".momentum_buffer"  # the second is SGD's
    moments = {n: t for n, t in section(eager, "optimizer.").items() if n.endswith(kinds)}
    floor = 1e-3 * max(moment.norm() for moment in moments.values())
    for name, moment in moments.items():
        assert compiled[f"optimizer.{name}"].dist(moment) <= tolerance * moment.norm() + floor, name
    for name in (name for name in eager if name.endswith("running_var")):
        assert compiled[name].dist(eager[name]) <= 0.02 * eager[name].norm(), name


@pytest.mark.parametrize("case", CASES, ids=lambda case: "-".join(map(str, case)))
def test_the_traced_step_trains_as_the_eager_one(tiny, tmp_path, case):
    ends = rehearse(tiny, tmp_path, RECIPES[case[0]], *case[1:], backend="aot_eager")
    assert_agree(*ends, tolerance=0.1)


@pytest.mark.parametrize("engine", ["ddp", "zero2"])
@pytest.mark.parametrize("name", ["distill", "own-code", "eva02-l"])
def test_the_other_methods_train_as_eagerly_on_both_engines(tiny, finished, tmp_path, name, engine):
    small = {"data.height": 64, "data.width": 32}
    student = {"model.backbone": "test_resnet", "model.teacher": str(finished)}
    plain_vit = {"model.backbone": "test_vit", "train.engine": "ddp", "train.zero_stage": 1}
    recipe = {
        "distill": flatten(read_yaml("distill")) | small | student,
        "own-code": PARTS | EXAMPLES,
        "eva02-l": flatten(read_yaml("eva02-l")) | small | plain_vit,
    }[name]
    ends = rehearse(tiny, tmp_path, recipe, engine, 2, False, True, backend="aot_eager")
    assert_agree(*ends, tolerance=0.1)


@pytest.mark.parametrize(
    "case",
    [("plus", "ddp", 2, False, False), ("vit", "zero2", 1, True, True)],
    ids=lambda case: "-".join(map(str, case)),
)
def test_inductors_kernels_train_as_the_eager_step(tiny, tmp_path, case):
    ends = rehearse(tiny, tmp_path, RECIPES[case[0]], *case[1:], backend="inductor")
    assert_agree(*ends, tolerance=0.4)
