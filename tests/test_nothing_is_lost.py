"""No command writes over what it was not asked to, or drops an input without a word."""

import json
import shutil
import subprocess
import sys

import numpy as np
import onnxruntime
import pyarrow as pa
import pytest
import timm
from PIL import Image
from safetensors.torch import save_file

import scnet as api
from scnet.data.loading.sampler import PKSampler
from scnet.data.prepare import prepare
from scnet.data.prepare.listing import list_images
from scnet.errors import UserError
from scnet.training import train


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def people(figures, tmp_path):
    """A folder for each person."""
    for photo in figures.parent.glob("images/*"):
        (tmp_path / "people" / photo.name[:4]).mkdir(parents=True, exist_ok=True)
        shutil.copy(photo, tmp_path / "people" / photo.name[:4])
    return tmp_path / "people"


@pytest.mark.parametrize(
    "command",
    [
        "search {model} {gallery} q.png --picture q.png",
        "search {model} {gallery} q.png --picture q.png --overwrite",
        "inspect {store} --sheet q.png",
        "embed {model} {store} q.png",
        "export {model} q.png",
        "report {model} --out q.png",
        "prepare {figures} .",
        "parse {figures} .",
        "demo --out .",
        "sweep losses --out .",
        "train --config cpu demo --data.store {store} --out .",
    ],
)
def test_a_users_files_stay(finished, store, figures, scnet, tmp_path, monkeypatch, command):
    api.load(finished, "cpu").embed_to_file(store.path, gallery := tmp_path / "g.parquet")
    Image.new("RGB", (8, 16)).save(tmp_path / "q.png")
    (tmp_path / "config.yaml").write_text("mine")
    monkeypatch.chdir(tmp_path)
    before, names = contents(tmp_path), {"model": finished, "store": store.path, "figures": figures}
    result = scnet(*command.format(gallery=gallery, **names).split())
    assert result.status == 2 and "Name a new" in result.err and contents(tmp_path) == before


def test_a_finished_run_with_no_checkpoints_keeps_its_model(tiny, finished, tmp_path):
    run = shutil.copytree(finished, tmp_path / "run", ignore=shutil.ignore_patterns("checkpoints"))
    assert train(tiny(), run) == json.loads((finished / "metrics.json").read_text())
    for name in "model.safetensors", "history.jsonl":
        assert (run / name).read_bytes() == (finished / name).read_bytes()
    train(tiny({"train.max_steps": 1}), early := tmp_path / "early")
    shutil.rmtree(early / "checkpoints")
    with pytest.raises(UserError, match=r"--model\.init"):
        train(tiny(), early)


def test_own_outputs_inside_a_data_folder_are_not_data(people, finished, store, scnet, tmp_path):
    expected = prepare(people, tmp_path / "before").fingerprint
    shutil.copytree(finished, people / "runs/mine")
    prepare(people, people / "store")
    scnet("inspect", store.path, "--sheet", people / "0001/sheet.png")
    api.load(finished, "cpu").embed_to_file(people, people / "gallery.parquet")
    for name in "report.html", "mlflow.db", "mlflow.db.lock", "model.onnx":
        (people / name).touch()
    assert prepare(people, tmp_path / "after").fingerprint == expected
    assert len(list_images(people)[1]) == 108


def test_photos_count_whatever_their_folder_is_called(people, tmp_path):
    for old, new in ("0000", "processed"), ("0001", "Masks"), ("0002", "Val"):
        (people / old).rename(people / new)
    assert len(list_images(people)[1]) == 108
    names = set(prepare(people, tmp_path / "store").index["identity"].to_pylist())
    assert {"processed", "Masks", "Val"} < names


def test_a_store_goes_into_the_current_folder(figures, store, scnet, tmp_path, monkeypatch):
    (tmp_path / "lost+found").mkdir()
    monkeypatch.chdir(tmp_path)
    inode = tmp_path.stat().st_ino
    for options in [], ["--overwrite"]:
        assert store.fingerprint in scnet("prepare", figures, ".", *options).out
    assert tmp_path.stat().st_ino == inode and len(list(tmp_path.iterdir())) == 4


def test_a_store_goes_into_a_mount_point(figures, store, confined, tmp_path):
    script = 'mount -t tmpfs none "$0" && "$@" "$0"'
    words = [sys.executable, "-m", "scnet", "prepare", figures]
    command = [*confined[:3], "--mount", "sh", "-c", script, tmp_path, *words]
    assert store.fingerprint in subprocess.check_output(command, text=True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda w: {f"{net}.{k}": v.clone() for k, v in w.items() for net in "ab"},
            "two backbones",
        ),
        (lambda w: {k: v for k, v in w.items() if "layer3" not in k}, "such as layer3"),
        (lambda w: w | {"layer1.5.conv1.weight": w["conv1.0.weight"].clone()}, "such as layer1.5"),
    ],
)
def test_weights_that_do_not_fill_the_backbone_are_refused(tiny, tmp_path, change, message):
    save_file(change(timm.create_model("test_resnet").state_dict()), tmp_path / "w.safetensors")
    named = {"model.weights": str(tmp_path / "w.safetensors")}
    with pytest.raises(UserError, match=message):
        train(tiny(named | {"model.pretrained": True}), tmp_path / "run")
    with pytest.raises(UserError, match="would not be used"):
        train(tiny(named), tmp_path / "run")


def test_an_image_with_no_pixels_gets_no_embedding(finished):
    with pytest.raises(UserError, match="image 0 has no pixels"):
        api.load(finished, "cpu").embed([Image.new("RGB", (0, 12))])


def test_a_skewed_set_gets_the_batch_shape_that_would_use_it(tiny):
    identity = np.repeat(np.arange(10), [600, 200, 40, 8, 5, 3, 2, 2, 1, 1])
    images = pa.table({"identity": identity, "row": np.arange(862)})
    advice = PKSampler(images, tiny({"batch": {"identities": 8, "instances": 4}})).advice()
    assert "of the 862" in advice and "--batch.identities 2 --batch.instances 16" in advice
    assert PKSampler(images, tiny({"batch": {"identities": 2, "instances": 16}})).advice() is None


def test_a_large_onnx_model_has_its_weights_in_plain_sight(finished, tmp_path, monkeypatch):
    monkeypatch.setattr("torch.onnx._internal.exporter._onnx_program._LARGE_MODEL_THRESHOLD", 0)
    api.load(finished, "cpu").export(tmp_path / "m.onnx")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m.onnx", "m.onnx.data"]
    images = np.zeros((1, 64, 32, 3), np.uint8)
    assert onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"images": images})[0].any()


@pytest.mark.parametrize("text", ["", "[]", '{"format": "scnet-sweep", "version": 1}'])
def test_a_damaged_sweep_header_is_named(scnet, tmp_path, text):
    (tmp_path / "sweep.json").write_text(text)
    result = scnet("sweep", "losses", "--out", tmp_path)
    assert result.status == 2 and "sweep.json is damaged" in result.err
