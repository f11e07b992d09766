import json
import shutil
import subprocess
import sys
import time

import pytest
import torch

from benchmarks.models import new_method
from scnet.data.figures import draw_figures
from scnet.data.prepare import prepare
from scnet.errors import ScnetError, UserError
from scnet.model.saved import load_model
from scnet.storage.history import History
from scnet.training import train
from scnet.training.build import inherit
from scnet.training.checkpoints import Checkpoints
from scnet.training.engine import Engine
from scnet.training.folder import claim
from scnet.training.run import Run
from scnet.training.self_check import compile_step


def model_bytes(run):
    return (run / "model.safetensors").read_bytes()


def curve(run, key):
    return {r["step"]: r[key] for r in History(run / "history.jsonl").read()[0] if key in r}


def test_a_run_learns_and_leaves_its_files(finished, tiny, store):
    losses = curve(finished, "loss/total")
    assert list(losses) == [3, 6, 9, 12, 15, 18] and losses[18] < losses[3]
    first = Run(tiny(), finished / "unused").build_method().state_dict()
    assert not torch.equal(load_model(finished).attention().weight, first["attention.weight"])
    assert [p.name[:14] for p in sorted(finished.glob("checkpoints/*"))] == [
        "step-000000012",
        "step-000000018",
    ]


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"data.decoder": "torchvision"},
        {"model.test_streams": ["head", "black"], "data.holdout": 0.25},
    ],
)
def test_a_saved_model_scores_what_its_run_logged(tiny, store, scnet, tmp_path, changes):
    train(tiny({"train.max_steps": 4} | changes), tmp_path)
    printed = scnet("evaluate", tmp_path, store.path, "--json", "--device", "cpu").out
    assert json.loads(printed) == json.loads((tmp_path / "metrics.json").read_text())["test"]


def test_a_killed_and_resumed_run_ends_on_the_same_bits(tiny, tiny_file, scnet, tmp_path):
    longer = {"train.epochs": 8, "train.checkpoint_every": 5}
    train(tiny(longer), tmp_path / "unbroken")
    words = ["train", "--config", tiny_file(longer), "--out", tmp_path / "killed"]
    with subprocess.Popen([sys.executable, "-m", "scnet", *words]) as job:
        while job.poll() is None and not Checkpoints(tmp_path / "killed/checkpoints").paths():
            time.sleep(0.01)
        job.kill()
    assert not (tmp_path / "killed/model.safetensors").exists()
    assert "resuming from step" in scnet(*words).err
    assert model_bytes(tmp_path / "killed") == model_bytes(tmp_path / "unbroken")
    assert curve(tmp_path / "killed", "loss/total") == curve(tmp_path / "unbroken", "loss/total")


def test_keys_that_leave_the_mathematics_alone_may_change(tiny, finished, store, tmp_path):
    train(tiny({"train.max_steps": 7}), tmp_path / "run")
    moved = shutil.copytree(store.path, tmp_path / "moved")
    train(
        tiny({"data.store": str(moved), "data.workers": 2, "train.log_every": 5}), tmp_path / "run"
    )
    assert model_bytes(tmp_path / "run") == model_bytes(finished)


def test_another_config_or_other_data_is_refused_and_nothing_changes(tiny, finished, tmp_path):
    other = prepare(draw_figures(tmp_path, 5, 0, outfits=1), tmp_path / "store")
    before = (finished / "config.yaml").read_text()
    with pytest.raises(UserError, match=r"loss.margin: 0.3 there, 0.5 now\n.*contents differ"):
        train(tiny({"loss.margin": 0.5, "data.store": str(other.path)}), finished)
    assert (finished / "config.yaml").read_text() == before


def test_files_that_are_not_a_runs_are_not_overwritten(tiny, tmp_path):
    (tmp_path / "model.safetensors").write_text("mine")
    with pytest.raises(UserError, match="could overwrite"):
        train(tiny(), tmp_path)


def test_two_jobs_cannot_write_one_folder(tiny, store, tmp_path):
    with claim(tmp_path, tiny(), store.fingerprint), pytest.raises(UserError, match="Another job"):
        train(tiny(), tmp_path)


def test_validation_chooses_the_model_also_across_a_resume(tiny, tmp_path):
    changes = {"data.holdout": 0.3, "train.epochs": 6, "train.eval_every": 1}
    metrics = train(tiny(changes), tmp_path / "a")
    maps = curve(tmp_path / "a", "val/cloth_changing/map")
    assert len(maps) == 6 and metrics["val"]["cloth_changing"]["map"] == max(maps.values())
    assert load_model(tmp_path / "a").step == max(maps, key=maps.get)
    train(tiny(changes | {"train.max_steps": 27}), tmp_path / "b")
    assert train(tiny(changes), tmp_path / "b") == metrics
    assert model_bytes(tmp_path / "a") == model_bytes(tmp_path / "b")


def test_a_loss_that_is_not_finite_stops_the_run_at_its_step(tiny, tmp_path, monkeypatch):
    real_step, rates = Engine.step, []

    def poisoned(engine, batch, rate):
        rates.append(rate)
        return real_step(engine, batch, float("inf") if len(rates) == 7 else rate)

    monkeypatch.setattr(Engine, "step", poisoned)
    with pytest.raises(ScnetError, match=r"not finite at step 8;.*step-000000006"):
        train(tiny(), tmp_path)
    assert Checkpoints(tmp_path / "checkpoints").newest().step == 6
    assert not (tmp_path / "model.safetensors").exists()


def test_fine_tuning_keeps_the_classifiers_only_for_the_same_people(tiny, finished, store):
    config, model = tiny({"model.init": str(finished)}), load_model(finished)
    parent = model.encoder.state_dict() | model.heads
    for fingerprint, kept in (store.fingerprint, True), ("other people", False):
        inherit(method := new_method(config, 12), model, (fingerprint, 12))
        weights = method.state_dict()
        assert torch.equal(weights["backbone.bn1.weight"], parent["backbone.bn1.weight"])
        assert torch.equal(weights["attention.weight"], parent["attention.weight"])
        assert (
            torch.equal(weights["classifiers.raw.scale"], parent["classifiers.raw.scale"]) == kept
        )
    with pytest.raises(UserError, match=r"--model\.backbone test_resnet"):
        inherit(new_method(tiny({"model.backbone": "resnet18"}), 12), model, ("", 12))


def test_fp16_resumes_with_its_loss_scale(tiny, tmp_path):
    run = Run(tiny({"train.precision": "fp16"}), tmp_path)
    engine, fresh = run.build_engine(), run.build_engine()
    for batch in run.data.batches(0, 3):
        engine.step(batch, 1e-3)
    fresh.load(dict(engine.state()), batch)
    torch.testing.assert_close(dict(fresh.state()), dict(engine.state()), rtol=0, atol=0)
    assert fresh.scaler.is_enabled() and fresh.scaler.state_dict() == engine.scaler.state_dict()


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["auto", "fp16"])
def test_the_tuned_step_never_makes_the_host_wait(tiny, tmp_path, precision):
    run = Run(tiny({"train.device": "cuda", "train.precision": precision}), tmp_path)
    engine, totals = run.build_engine(), []
    assert compile_step(engine, run.data) is None and engine.compiled
    try:
        for step, batch in enumerate(
            run.data.loader.batches(run.data.sampler[0] for _ in range(30))
        ):
            torch.cuda.set_sync_debug_mode("error" if step > 4 else "default")
            totals.append(engine.step(batch, 1e-3)["total"].detach().clone())
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert totals[-1] < totals[0]


@pytest.mark.gpu
def test_a_deterministic_resume_on_a_gpu_is_exact(tiny, tmp_path):
    changes = {"train.device": "cuda", "train.deterministic": True}
    train(tiny(changes), tmp_path / "a")
    train(tiny(changes | {"train.max_steps": 7}), tmp_path / "b")
    train(tiny(changes), tmp_path / "b")
    assert model_bytes(tmp_path / "a") == model_bytes(tmp_path / "b")
