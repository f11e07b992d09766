from functools import partial
from pathlib import Path

import pytest
import torch

from scnet.config import OptimizerConfig
from scnet.distributed.launch import Placement, on_local_ranks
from scnet.distributed.process_group import join
from scnet.errors import UserError
from scnet.model.saved import load_model
from scnet.storage.tensors import snapshot
from scnet.training import train
from scnet.training.checkpoints import Checkpoints
from scnet.training.optimizer import check_optimizer, parameter_groups
from scnet.training.run import Run
from tests.builders import method_for

NAMES = "adam", "adamw", "sgd"
RECIPE = {"optimizer.weight_decay": 0.01, "optimizer.decay_norms": False, "train.precision": "fp32"}
ZERO = {"train.engine": "deepspeed", "train.zero_stage": 2}


def newest(run):
    return Checkpoints(run / "checkpoints").newest().tensors


@pytest.mark.parametrize("name", [*NAMES, "lamb", "adafactor"])
def test_each_resumes_to_the_bit(tiny, tmp_path, name):
    changes = RECIPE | {"optimizer.name": name, "optimizer.average": 0.9, "train.score_test": False}
    for run, steps in ("a", 9), ("b", 7), ("b", 9):
        train(tiny(changes | {"train.max_steps": steps}), tmp_path / run)
    torch.testing.assert_close(newest(tmp_path / "a"), newest(tmp_path / "b"), rtol=0, atol=0)
    saved = load_model(tmp_path / "b").encoder.backbone.bn1.weight
    assert torch.equal(saved, newest(tmp_path / "a")["average.backbone.bn1.weight"])


def relay(chains, placement):
    """For each chain of configs, the state after a step with each, from the one before's state."""
    ends = []
    with join(chains[-1][1].train, placement) as ranks:
        for chain in chains:
            state = None
            for step, config in enumerate(chain):
                run = Run(config, Path("unused"), ranks)
                engine, (batch,) = run.build_engine(), run.data.batches(step, step + 1)
                if state:
                    engine.load(state, batch)
                engine.step(batch, 1e-5)
                state = snapshot(engine.state())
            ends.append(state)
    return ends


def test_each_moves_between_ddp_and_zero_with_accumulation(tiny):
    recipes = [RECIPE | {"optimizer.name": name, "train.accumulate": 2} for name in NAMES]
    alone = relay([[tiny(recipe)] * 3 for recipe in recipes], Placement())
    chains = [[tiny(recipe), tiny(recipe | ZERO), tiny(recipe)] for recipe in recipes]
    for ours, expected in zip(on_local_ranks(2, partial(relay, chains)), alone, strict=True):
        assert ours.keys() == expected.keys()
        for name, values in expected.items():
            assert (ours[name] - values).float().norm() <= 0.02 * values.float().norm() + 1e-4, name


def test_accumulation_changes_nothing_without_batchnorm_and_mining(tiny):
    plain = {"model.backbone": "test_vit", "model.classifier": "linear", "loss.triplet": 0}
    configs = (
        tiny(RECIPE | plain | {"train.accumulate": n, "optimizer.name": "sgd"}) for n in (1, 2)
    )
    whole, split = relay([[config] * 2 for config in configs], Placement())
    torch.testing.assert_close(whole, split, rtol=1e-3, atol=1e-5)


def test_rates_fall_by_block_and_norms_are_not_decayed():
    changes = {"model.backbone": "test_vit", "optimizer.layer_decay": 0.5, "optimizer.lr": 1e-3}
    method = method_for(RECIPE | changes)
    parameters = dict(method.named_parameters())
    groups = parameter_groups(method, parameters, method.config)
    of = {id(p): (g["lr_scale"], g["weight_decay"]) for g in groups for p in g["params"]}
    found = {name: of[id(parameter)] for name, parameter in parameters.items()}
    assert found["attention.weight"] == (1, 0.01) and found["attention.bias"] == (1, 0)
    # Nobody named the backbone's rate, and it is a pretrained ViT.
    assert found["backbone.blocks.5.mlp.fc1.weight"] == (pytest.approx(0.05), 0.01)
    assert found["backbone.blocks.4.norm1.weight"] == (pytest.approx(0.025), 0)
    assert found["backbone.pos_embed"] == (pytest.approx(0.05 / 64), 0)


@pytest.mark.parametrize(
    ("name", "sharded", "message"),
    [("adamm", False, "Try adam"), ("adahessian", False, "cannot be used"), ("lamb", True, "ZeRO")],
)
def test_an_unusable_one_is_refused_before_training(name, sharded, message):
    with pytest.raises(UserError, match=message):
        check_optimizer(OptimizerConfig(name), sharded)
