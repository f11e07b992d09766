import json
import os
import shutil
import subprocess
from functools import partial
from pathlib import Path

import pytest
import torch

from scnet.distributed.launch import Placement, on_local_ranks
from scnet.distributed.process_group import join
from scnet.distributed.signals import StopRequest
from scnet.errors import UserError
from scnet.model.saved import load_model
from scnet.runtime.tensors import section
from scnet.storage.history import History
from scnet.storage.tensors import snapshot
from scnet.training import train
from scnet.training.run import Run

DEEPSPEED = {"train.engine": "deepspeed"}
ENGINES = {
    "ddp": {},
    "zero0": DEEPSPEED | {"train.zero_stage": 0},
    "zero1": DEEPSPEED | {"train.zero_stage": 1},
    "zero2": DEEPSPEED | {"train.zero_stage": 2},
    "offload": DEEPSPEED | {"train.zero_stage": 2, "train.offload": True},
}
FP32 = {"train.precision": "fp32"}  # where rounding is too small to hide a fault
EVERYTHING = FP32 | {
    "loss.cal": 1,
    "loss.cal_from": 0,
    "augment.recolour": 0.5,
    "optimizer.backbone_share": 0.5,
}
RANKS = int(os.environ.get("SCNET_TEST_RANKS", 2))


def states(configs, loaded, placement):
    """For each config, the state after one step from the start, and after one from `loaded`."""
    found = {}
    with join(next(iter(configs.values())).train, placement) as ranks:
        for name, config in configs.items():
            run = Run(config, Path("unused"), ranks)
            engine, (batch,) = run.build_engine(), run.data.batches(0, 1)
            engine.step(batch, 1e-3)
            fresh = snapshot(engine.state())
            engine.load(loaded, batch)
            engine.step(batch, 1e-3)
            found[name] = fresh, snapshot(engine.state())
    return found


@pytest.fixture(scope="module")
def trained_state(tiny):
    run = Run(tiny(EVERYTHING), Path("unused"))
    engine = run.build_engine()
    for batch in run.data.batches(0, 12):
        engine.step(batch, 1e-3)
    return snapshot(engine.state())


def assert_same_to_rounding(ours, theirs, prefix):
    ours, theirs = section(ours, prefix), section(theirs, prefix)
    assert ours.keys() == theirs.keys()
    for name, expected in theirs.items():
        if not name.endswith("num_batches_tracked"):
            assert (ours[name] - expected).norm() <= 2e-3 * expected.norm() + 1e-7, name


def test_gradients_and_updates_are_the_same_on_any_ranks_and_engine(tiny, trained_state):
    alone = states({"ddp": tiny(EVERYTHING)}, trained_state, Placement())["ddp"]
    configs = {name: tiny(EVERYTHING | changes) for name, changes in ENGINES.items()}
    together = on_local_ranks(RANKS, partial(states, configs, trained_state))
    assert together.keys() == ENGINES.keys()
    for fresh, resumed in together.values():
        # After one step, Adam's first moment is a tenth of the gradient.
        assert_same_to_rounding(fresh, alone[0], "optimizer.")
        assert_same_to_rounding(resumed, alone[1], "")
        assert resumed["optimizer.attention.weight.step"] == 13


@pytest.fixture
def launch(confined):
    """Launchers listen on every interface, and ask the name server who has called."""

    def run(script, *words, **env):
        env = os.environ | {"GLOO_SOCKET_IFNAME": "lo"} | env
        script = Path(__file__).parents[2] / "launchers" / script
        return subprocess.run([*confined, script, *words], env=env, capture_output=True, text=True)

    return run


def test_a_run_moves_between_launchers_ranks_and_engines(
    tiny_file, finished, launch, scnet, tmp_path
):
    words = ["train", "--config", tiny_file(), "--out", tmp_path / "run"]
    (tmp_path / "hosts").write_text("localhost slots=2\n")
    assert scnet(*words, "--train.max_steps=2").status == 0
    second = launch(
        "deepspeed.sh",
        *[*words, "--train.engine=deepspeed", "--train.zero_stage=2", "--train.max_steps=6"],
        HOSTFILE=str(tmp_path / "hosts"),
        NODE_RANK="0",
        MASTER_ADDR="127.0.0.1",
    )
    assert second.returncode == 0 and "resuming from step 2" in second.stderr, second.stderr
    assert "2 deepspeed ranks of 4 samples, BatchNorm over all ranks" in second.stderr
    assert "resuming from step 6" in scnet(*words, "--train.engine=deepspeed").err

    ours, unbroken = (
        {r["step"]: r["loss/total"] for r in History(run / "history.jsonl").read()[0] if "lr" in r}
        for run in (tmp_path / "run", finished)
    )
    assert ours[6] == pytest.approx(unbroken[6], rel=1e-2) and max(ours) == 18


def test_a_model_from_two_ranks_scores_on_one_what_its_log_said(tiny, store, scnet, tmp_path):
    # The harder case: each rank has BatchNorm statistics of its own.
    config = tiny({"train.sync_batchnorm": False, "data.holdout": 0.25, "train.eval_every": 1})
    metrics = train(config, tmp_path, nproc=2)
    assert metrics == json.loads((tmp_path / "metrics.json").read_text())
    assert (
        json.loads(scnet("evaluate", tmp_path, store.path, "--json", "--device=cpu").out)
        == metrics["test"]
    )
    run = Run(config, tmp_path)
    assert run.data.evaluator(load_model(tmp_path).encoder, run.data.splits.val) == metrics["val"]


def test_a_batch_that_does_not_divide_is_refused_with_the_nearest_that_do(tiny, tmp_path):
    with pytest.raises(UserError, match="identities to 3 or 6, or use 2 or 4 ranks"):
        train(tiny(), tmp_path, nproc=3)


def outcomes(cases, placement):
    """What each case ends in, with each rank taking its own config and folder."""
    found = []
    with join(cases[0][0][0].train, placement) as ranks:
        for case in cases:
            try:
                Run(*case[ranks.rank], ranks).run(StopRequest())
                found.append("finished")
            except UserError as error:
                found.append(str(error))
    return found


def test_nodes_need_no_shared_file_system_but_must_agree(tiny, store, finished, tmp_path):
    here, there = tmp_path / "here", tmp_path / "there"
    copy = {"data.store": str(shutil.copytree(store.path, tmp_path / "copy"))}
    short = {"train.max_steps": 2}
    cases = {
        "rank 1: nowhere is not a store": [
            (tiny(), here),
            (tiny({"data.store": "nowhere"}), there),
        ],
        "rank 1: train.seed is 1 here": [(tiny(), here), (tiny({"train.seed": 1}), there)],
        "rank 1: This node has the run's folder": [(tiny(), here), (tiny(), finished)],
        "finish": [(tiny(short), here), (tiny(short | copy), there)],
        "finished": [(tiny(), here), (tiny(copy), there)],
    }
    found = on_local_ranks(2, partial(outcomes, list(cases.values())))
    assert all(map(str.startswith, found, cases)), found
    assert load_model(here).step == 18 and not there.exists()


def test_doctor_under_torchrun_sees_the_ranks_and_the_store(store, launch):
    result = launch(
        "torchrun.sh", "doctor", "--data.store", store.path, NPROC="2", CUDA_VISIBLE_DEVICES=""
    )
    assert result.returncode == 0, result.stderr
    assert "2 of 2 reach each other" in result.stdout and store.fingerprint in result.stdout
    assert "dali decodes on the CPU" in result.stdout and "samples/s" in result.stdout


def test_doctor_fails_on_a_store_that_is_not_there(scnet):
    result = scnet("doctor", "--data.store", "nowhere")
    assert result.status == 1 and "FAILED: nowhere is not a store" in result.out


@pytest.mark.gpu
@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
@pytest.mark.parametrize("engine", ENGINES)
def test_the_tuned_step_learns_over_nccl(tiny, tmp_path, engine):
    train(tiny(ENGINES[engine] | {"train.device": "cuda"}), tmp_path, nproc=2)
    first, *_, last = (
        r["loss/total"] for r in History(tmp_path / "history.jsonl").read()[0] if "lr" in r
    )
    assert last < first
