import os
import subprocess
import sys
from functools import partial

import pytest
import torch

from scnet.data.loading import dali_decoder
from scnet.distributed.launch import Placement
from scnet.distributed.process_group import join
from scnet.errors import UserError
from scnet.evaluation.evaluate import Evaluator
from scnet.methods import base
from scnet.model.saved import load_model
from scnet.storage.history import History
from scnet.storage.tensors import snapshot
from scnet.training import self_check, train
from scnet.training.run import Run
from scnet.training.self_check import check_decoder, compile_step


@pytest.fixture
def compiled_by_default(monkeypatch):
    """As on a GPU, but by the backend that only traces."""
    monkeypatch.setattr(self_check, "COMPILED_ON", {"cpu"})
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="aot_eager"))


def model_bytes(run):
    return (run / "model.safetensors").read_bytes()


@pytest.mark.parametrize(("precision", "factor"), [("fp32", 0.5), ("bf16", 0), ("bf16", -1)])
def test_a_wrong_gradient_stops_a_run_that_asked_to_be_compiled(
    tiny, tmp_path, compiled_by_default, monkeypatch, precision, factor
):
    real = base.run_backbone

    def miscompiled(*inputs):
        maps = (features := real(*inputs)).maps
        wrong = maps.detach() + factor * (maps - maps.detach())
        return features._replace(maps=wrong) if torch.compiler.is_compiling() else features

    monkeypatch.setattr(base, "run_backbone", miscompiled)
    with pytest.raises(UserError, match=r"gradient.* of backbone.*--train.compile false"):
        train(tiny({"train.compile": True, "train.precision": precision}), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_step_that_does_not_compile_trains_eagerly_to_the_same_bits(
    tiny, finished, tmp_path, compiled_by_default, monkeypatch, capsys
):
    real = base.run_backbone

    def untraceable(*inputs):
        torch._dynamo.graph_break()
        return real(*inputs)

    monkeypatch.setattr(base, "run_backbone", untraceable)
    train(tiny(), tmp_path)
    assert "warning: the step does not compile" in capsys.readouterr().err
    assert model_bytes(tmp_path) == model_bytes(finished)


def test_a_check_that_passes_changes_nothing(tiny, tmp_path, compiled_by_default):
    run = Run(tiny(), tmp_path)
    engine = run.build_engine()
    before = snapshot(engine.method.state_dict().items()), torch.get_rng_state()
    assert compile_step(engine, run.data) is None and engine.compiled
    after = snapshot(engine.method.state_dict().items()), torch.get_rng_state()
    torch.testing.assert_close(after, before, rtol=0, atol=0)
    assert all(weight.grad is None for weight in engine.parameters.values())


def test_ranks_with_no_compiler_say_so(tiny_file, tmp_path):
    words = ["doctor", "--config", tiny_file(), "--train.compile=true", "--nproc=2"]
    env = os.environ | {"CXX": "absent", "TORCHINDUCTOR_CACHE_DIR": str(tmp_path)}
    result = subprocess.run(
        [sys.executable, "-m", "scnet", *words], env=env, capture_output=True, text=True
    )
    assert result.returncode == 1 and "C++ compiler, such as g++" in result.stdout
    assert "Traceback" not in result.stderr


def spoil_one_image(images, masks):
    return torch.cat([images[:1].roll(16, 1), images[1:]]), masks


@pytest.mark.parametrize(
    "fault",
    [
        spoil_one_image,
        lambda images, masks: (images.flip(3), masks),
        lambda images, masks: (images, masks.roll(6, 1)),
        lambda images, masks: 1 / 0,
    ],
)
def test_a_decoder_fault_is_caught(tiny, tmp_path, monkeypatch, capsys, fault):
    real, short = dali_decoder.decode, {"train.max_steps": 2}
    monkeypatch.setattr(dali_decoder, "decode", lambda *a: (fault(*pair) for pair in real(*a)))
    with pytest.raises(UserError, match=r"DALI.*--data.decoder torchvision"):
        train(tiny(short | {"data.decoder": "dali"}), tmp_path / "named")
    train(tiny(short), tmp_path / "default")
    assert "warning: DALI" in capsys.readouterr().err
    train(tiny(short | {"data.decoder": "torchvision"}), tmp_path / "plain")
    assert model_bytes(tmp_path / "default") == model_bytes(tmp_path / "plain")


@pytest.mark.parametrize("size", [(16, 16), (40, 20), (64, 32), (384, 192)])
def test_a_sound_decoder_raises_no_alarm(tiny, tmp_path, size):
    for seed in range(5):
        config = tiny({"data.height": size[0], "data.width": size[1], "train.seed": seed})
        assert check_decoder(Run(config, tmp_path).data) is None


def test_a_validation_that_runs_out_of_memory_costs_no_training(tiny, tmp_path, monkeypatch):
    config = tiny({"data.holdout": 0.3, "train.eval_every": 1, "train.checkpoint_every": 100})

    def full(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    with monkeypatch.context() as patch, pytest.raises(UserError, match=r"memory.*is saved"):
        patch.setattr(Evaluator, "embed", full)
        train(config, tmp_path / "a")
    assert (tmp_path / "a/checkpoints/step-000000006.safetensors").exists()
    assert train(config, tmp_path / "a") == train(config, tmp_path / "b")
    train(config, tmp_path / "a")
    records = History(tmp_path / "a/history.jsonl").read()[0]
    assert [record["step"] for record in records if "val/general/map" in record] == [6, 12]


def test_checkpointing_changes_no_weight_and_no_statistic(tiny, finished, tmp_path):
    train(tiny({"model.checkpointing": True}), tmp_path)
    ours, plain = (load_model(run).encoder.state_dict() for run in (tmp_path, finished))
    torch.testing.assert_close(ours, plain, rtol=0, atol=0)


def test_deepspeed_aligns_its_weights_and_reads_nothing_back(tiny, tmp_path):
    config = tiny({"train.engine": "deepspeed", "train.zero_stage": 2, "data.holdout": 0.25})
    with join(config.train, Placement()):
        runtime = (engine := Run(config, tmp_path).build_engine()).runtime
    assert all(weight.data_ptr() % 16 == 0 for weight in engine.parameters.values())
    zero = runtime.optimizer
    assert not (runtime.tput_timer.config.enabled or zero.overlap_comm or zero.check_grad_overflow)
    assert engine.deepspeed.ops.__compatible_ops__ == {"deepspeed_shm_comm": False}
