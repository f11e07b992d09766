import json
import subprocess
import sys

import pytest

from scnet.cli import COMMANDS, build_parser
from scnet.cli.options import overrides_from
from scnet.config import load_config


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help(scnet, capsys, command):
    with pytest.raises(SystemExit, match="0"):
        scnet(command, "--help")
    assert f"scnet {command}" in capsys.readouterr().out


def test_a_config_mistake_is_reported_without_importing_torch():
    words = ["-X", "importtime", "-m", "scnet", "train", "--out", "x", "--train.epochs", "0"]
    result = subprocess.run([sys.executable, *words], capture_output=True, text=True)
    assert result.returncode == 2 and "error: train.epochs is 0" in result.stderr
    assert "torch" not in result.stderr and "Traceback" not in result.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train --out run", "--data.store"),
        ("train --out run --config ltc", "neither a file nor a preset"),
        ("train --out run --train.epoch 3", "Did you mean train.epochs?"),
        ("train --out run --data.store nowhere", "not a store"),
        ("inspect [red]x", "[red]x is not a store"),
        ("score nothing.npz", "nothing.npz"),
        ("prepare nowhere store", "nowhere"),
    ],
)
def test_a_mistake_ends_in_its_cause_and_writes_nothing(
    scnet, tmp_path, monkeypatch, words, message
):
    monkeypatch.chdir(tmp_path)
    result = scnet(*words.split())
    assert (result.status, result.out) == (2, "") and message in result.err
    assert not list(tmp_path.iterdir())


def test_embedding_starts_without_torchs_compiler(finished, figures, tmp_path):
    words = ["embed", finished, figures, tmp_path / "gallery.parquet", "--device=cpu"]
    command = [sys.executable, "-X", "importtime", "-m", "scnet", *words]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0 and "timm.models" in result.stderr
    assert "torch._dynamo" not in result.stderr


def test_training_needs_few_libraries_when_it_is_not_tracked(tiny_file, tmp_path):
    absent = "mlflow scipy matplotlib deepspeed ray psutil transformers onnx nvidia.dali"
    code = f"import runpy, sys; sys.modules.update(dict.fromkeys({absent.split()}))"
    code += "; runpy.run_module('scnet', run_name='__main__')"
    words = ["-c", code, "train", "--config", tiny_file(), "--out", tmp_path / "run"]
    result = subprocess.run([sys.executable, *words], capture_output=True, text=True)
    assert result.returncode == 0 and "decoded by torchvision" in result.stderr, result.stderr
    assert "leaked" not in result.stderr


def test_options_override_configs_wherever_they_stand(scnet, tiny_file, tmp_path):
    result = scnet("train", "--train.epochs", 1, "--config", tiny_file(), "--out", tmp_path / "run")
    assert "step 9/9" in result.err and "cloth_changing" in result.out


@pytest.mark.parametrize(
    "words", [["raw", "head"], ["raw,head"], ["[raw,head]"], ["[raw,", "head]"]]
)
def test_a_list_option_may_be_written_in_any_usual_way(words):
    argv = ["train", "--model.streams", *words, "--optimizer.milestones=[]", "--out=run"]
    config = load_config(overrides=overrides_from(build_parser(argv).parse_args(argv)))
    assert (config.model.streams, config.optimizer.milestones) == (("raw", "head"), ())


def test_inspect_counts_each_split(scnet, store):
    splits = json.loads(scnet("inspect", store.path, "--json").out)["splits"]
    counts = {name: (split["images"], split["identities"]) for name, split in splits.items()}
    assert counts == {"train": (72, 12), "query": (12, 6), "gallery": (24, 6)}


def test_the_demo_learns_to_see_past_clothes(scnet, tmp_path):
    result = scnet("demo", "--out", tmp_path)
    rows = [line.split() for line in result.out.splitlines() if line.startswith("cloth_changing")]
    before, after = (float(row[5].rstrip("%")) for row in rows)
    assert before < 20 and after > 60
    assert (tmp_path / "report.html").exists()
    (advised,) = (
        line.split()[1:] for line in result.out.splitlines() if "scnet evaluate models:/" in line
    )
    assert rows[1] in [line.split() for line in scnet(*advised).out.splitlines()]
