"""Code from outside the package: the examples, and the mistakes that authors make."""

import json
import shutil
import sys
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from torch import nn

import scnet as api
from scnet.config import dump_config, load_config
from scnet.data.prepare import prepare
from scnet.distributed.launch import Placement, on_local_ranks
from scnet.distributed.ranks import Ranks
from scnet.errors import UserError
from scnet.extend import Method, SingleView, triplet_loss
from scnet.model.batchnorm import share_statistics
from scnet.model.saved import load_model
from scnet.runtime.model_file import FORMAT
from scnet.runtime.pictures import pixels_of
from scnet.runtime.tensors import read_tensors
from scnet.storage.history import History
from scnet.storage.tensors import write_tensors
from scnet.training import train
from scnet.training.checkpoints import Checkpoints
from scnet.training.run import Run
from tests.builders import CENTRE, EXAMPLES, PARTS, gradients

HERE = "tests.test_own_code"


class Pairs(nn.Module):
    """A loss between samples, with a BatchNorm and a weight that it never uses."""

    def __init__(self, features, identities):
        super().__init__()
        self.norm, self.unused = nn.BatchNorm1d(features), nn.Parameter(torch.ones(3))

    def forward(self, outputs, batch):
        return triplet_loss(self.norm(outputs.features.maps.mean((1, 2))), batch.identity, 1.0)


class Taught(SingleView):
    def __init__(self, setup):
        super().__init__(setup)
        self.teacher = nn.Sequential(nn.Linear(96, 4), nn.BatchNorm1d(4)).requires_grad_(False)
        self.student = nn.Sequential(nn.Dropout(0.5), nn.Linear(96, 4))

    def losses(self, outputs, batch):
        gap = self.student(outputs.pooled) - self.teacher(outputs.pooled)
        return super().losses(outputs, batch) | {"taught": gap.square().mean()}


class Branching(Method):
    def losses(self, outputs, batch):
        return {"odd": outputs.pooled.mean() if outputs.pooled.sum() > 0 else outputs.pooled.sum()}


class Unreduced(Method):
    def losses(self, outputs, batch):
        return {"each": outputs.pooled.sum(1)}


def newest(run):
    return Checkpoints(run / "checkpoints").newest().tensors


@pytest.mark.parametrize(
    "changes", [EXAMPLES, {"model.method": f"{HERE}.Taught", "model.streams": ["raw"]}]
)
def test_own_code_trains_and_resumes_to_the_bit(tiny, tmp_path, changes):
    first = Run(tiny(changes), tmp_path / "a").build_method().state_dict(prefix="model.")
    train(tiny(changes | {"train.max_steps": 6}), tmp_path / "a")
    for steps in 3, 6:
        train(tiny(changes | {"train.max_steps": steps}), tmp_path / "b")
    torch.testing.assert_close(
        last := newest(tmp_path / "a"), newest(tmp_path / "b"), rtol=0, atol=0
    )
    own = [name for name in first if name.split(".")[1] in ("extra", "student", "teacher")]
    assert own and all(torch.equal(first[n], last[n]) == ("teacher" in n) for n in own)
    assert not any("teacher" in name for name in load_model(tmp_path / "a").heads)
    logged = History(tmp_path / "a/history.jsonl").read()[0][0]
    assert logged.keys() & {"loss/centre", "loss/taught"}


def test_own_code_has_the_same_gradients_on_two_ranks(tiny):
    pairs = {"loss.extra.pairs": f"{HERE}.Pairs", "train.precision": "fp32"}
    work = partial(gradients, tiny(PARTS | EXAMPLES | pairs))
    alone, together = work(Placement()), on_local_ranks(2, work)
    assert alone.keys() == together.keys() and any("extra" in name for name in alone)
    for name, expected in alone.items():
        assert together[name].dist(expected) <= 5e-3 * expected.norm() + 1e-6, name


def test_a_model_with_its_own_head_is_used_without_its_code(
    tiny, store, figures, scnet, tmp_path, monkeypatch
):
    source = (Path(__file__).parents[1] / "examples/part_based.py").read_text()
    (tmp_path / "my_parts.py").write_text(source)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("c.yaml").write_text(dump_config(tiny({"tracking.uri": "auto", "tracking.register": "m"})))
    options = "--model.method", "my_parts.PartBased", "--model.method.init_args.length=16"
    assert scnet("train", "--config=c.yaml", "--out=run", *options).status == 0
    method = Run(load_config("run/config.yaml"), tmp_path / "run").build_method().eval()
    method.load_state_dict(load_model("run").heads, strict=False)
    del sys.modules["my_parts"]
    Path("my_parts.py").write_text("raise SystemExit('imported')")

    logged = json.loads(Path("run/metrics.json").read_text())["test"]
    assert json.loads(scnet("evaluate", "models:/m/1", store.path, "--json").out) == logged
    for words in (
        ("embed", "run", figures, "g.parquet"),
        ("export", "run", "m.onnx"),
        ("report", "run"),
    ):
        assert scnet(*words).status == 0
    photos = sorted(figures.parent.glob("images/*"))[:3]
    pixels, model = (
        torch.stack([pixels_of(photo, (64, 32)) for photo in photos]),
        api.load("run", "cpu"),
    )
    (exported,) = onnxruntime.InferenceSession("m.onnx").run(None, {"images": pixels.numpy()})
    np.testing.assert_allclose(exported, model.embed(photos), atol=1e-4)
    features = model.encoder.features(pixels, torch.float32)
    torch.testing.assert_close(model.encoder.head(features), method.parts(features))
    assert exported.shape == (3, 32) and "my_parts" not in sys.modules

    tensors, header = read_tensors(Path("run/model.safetensors"), FORMAT)
    header["head"]["steps"][0][1] = "aten.from_file.default"
    write_tensors(Path("altered.safetensors"), FORMAT, tensors, header)
    with pytest.raises(UserError, match="not one of torch's core operators"):
        api.load("altered.safetensors")


def test_an_own_layout(figures, tmp_path):
    for number, image in enumerate(sorted(figures.parent.glob("images/*"))):
        shutil.copy(image, tmp_path / f"{number}.jpg")
        person, _, camera = image.stem.split("_")
        (tmp_path / f"{number}.json").write_text(json.dumps({"person": person, "camera": camera}))
    store = prepare(tmp_path, tmp_path / "store", layout="examples.sidecar_layout.LAYOUT")
    assert len(store.index) == 108 and len(set(store.index["identity"].to_pylist())) == 18


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model.method": "nowhere.Method"}, "cannot be imported"),
        ({"model.method": "torch.nn.Linear"}, "must subclass scnet.extend.Method"),
        ({"augment.extra.a": "torch.nn.Identity"}, "must subclass scnet.extend.Augmentation"),
        ({"loss.extra.a": CENTRE | {"init_args": {"sprad": 1}}}, "cannot be built.*sprad"),
        ({"loss.extra.a": {"weight": 1}}, "loss.extra.a must be as in"),
        ({"model.method": f"{HERE}.Unreduced"}, "`each` must be a scalar"),
        (
            {"model.method": f"{HERE}.Branching", "train.compile": True},
            r"compile at .*own_code.py, line",
        ),
    ],
)
def test_an_authors_mistake_is_named(tiny, tmp_path, changes, message):
    with pytest.raises(UserError, match=message):
        train(tiny(changes), tmp_path / "run")


def test_a_batchnorm_that_cannot_be_shared_is_refused():
    class Odd(nn.BatchNorm1d):
        def forward(self, input):
            return -super().forward(input)

    with pytest.raises(UserError, match="Odd, whose statistics cannot be shared"):
        share_statistics(nn.Sequential(Odd(3)).named_modules(), Ranks())


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: nn.BatchNorm1d(3), (5, 3)),
        (lambda: nn.BatchNorm1d(3, momentum=None, affine=False), (5, 3, 2)),
        (lambda: nn.BatchNorm3d(3, track_running_stats=False), (5, 3, 2, 2, 2)),
    ],
)
def test_a_shared_batchnorm_equals_torchs(make, shape):
    plain, shared, values = make(), make(), torch.randn(shape)
    share_statistics([("", shared)], Ranks())
    for mode in True, True, False:
        torch.testing.assert_close(shared.train(mode)(values), plain.train(mode)(values))
    torch.testing.assert_close(shared.state_dict(), plain.state_dict())
