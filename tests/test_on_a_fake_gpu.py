import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import scnet as api
from scnet.errors import UserError
from scnet.runtime import encoder, hardware
from scnet.training import train
from tests.fake_gpu import CUDA, FakeGpu

pytestmark = pytest.mark.filterwarnings("ignore:.*CUDA is not available")


@pytest.fixture
def gpu(monkeypatch):
    card = SimpleNamespace(mode=FakeGpu(), free=8 << 30)
    for name, answer in {
        "is_available": True,
        "current_device": 0,
        "get_device_name": "a fake GPU",
        "get_device_capability": (9, 0),
        "get_arch_list": ["sm_90"],
        "is_bf16_supported": True,
    }.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (card.free, 8 << 30))
    monkeypatch.setattr("scnet.data.loading.loader.has_dali", lambda: False)
    with card.mode:
        yield card
    assert card.mode.calls_on_gpu


def test_the_fake_gpu_keeps_cudas_rules(gpu):
    there = torch.ones(3, device=CUDA)
    assert (there * torch.tensor(2))[torch.tensor([0])].cpu().numpy() == [2]
    for wrong in lambda: there + torch.ones(3), lambda: torch.ones(3)[there.long()]:
        with pytest.raises(RuntimeError, match="same device"):
            wrong()
    with pytest.raises(TypeError, match="numpy"):
        np.asarray(there)


@pytest.mark.parametrize("options", [[], ["--rerank"]])
def test_evaluation(finished, store, scnet, gpu, options):
    words = "evaluate", finished, store.path, "--json", *options
    ours, cpus = (json.loads(scnet(*words, f"--device={where}").out) for where in ("cuda", "cpu"))
    assert ours["general"]["map"] == pytest.approx(cpus["general"]["map"], abs=0.01)


def test_evaluation_on_masks(tiny, store, scnet, tmp_path, request):
    logged = train(tiny({"model.test_streams": ["head", "black"], "train.max_steps": 1}), tmp_path)
    request.getfixturevalue("gpu")
    scores = json.loads(scnet("evaluate", tmp_path, store.path, "--json").out)
    assert scores["general"]["map"] == pytest.approx(logged["test"]["general"]["map"], abs=0.01)


def test_embedding_and_search(finished, figures, store, gpu, tmp_path):
    model, photo = api.load(finished), figures.parent / "images/0003_0_1.jpg"
    assert model.encoder.inputs.mean.is_cuda
    for number, source in enumerate([figures, store.path]):
        assert model.embed_to_file(source, gallery := tmp_path / f"{number}.parquet") == 108
        assert model.search(gallery, [photo], top=2)[0][0].path == "images/0003_0_1.jpg"


def test_scoring_features(scnet, gpu, tmp_path):
    sides = {"features": np.eye(3, dtype=np.float32), "identity": np.arange(3)}
    np.savez(
        tmp_path / "f", **{f"{s}_{k}": v for k, v in sides.items() for s in ("query", "gallery")}
    )
    assert json.loads(scnet("score", tmp_path / "f.npz", "--json").out)["general"]["rank1"] == 1


def test_parsing(shared, figures, scnet, gpu, tmp_path):
    (tmp_path / "in").mkdir()
    shutil.copy(figures.parent / "images/0003_0_1.jpg", tmp_path / "in")
    result = scnet("parse", tmp_path / "in", tmp_path / "out", "--parser", shared / "data/parser")
    assert "on a fake GPU" in result.err and (tmp_path / "out/0003_0_1.png").exists()


def test_the_report(finished, scnet, gpu, tmp_path):
    assert scnet("report", finished, "--out", tmp_path / "r.html").status == 0


def test_a_batch_shrinks_with_the_free_memory(finished, store, scnet, gpu):
    lengths = []
    for gpu.free in 80 << 30, 40 << 30, 2 << 30, 1 << 20:
        lengths.append(hardware.batch_length((384, 192), CUDA))
    assert lengths == [135, 135, 16, 1]
    crowded, roomy = (
        json.loads(scnet("evaluate", finished, store.path, "--json", f"--device={where}").out)
        for where in ("cuda", "cpu")
    )
    assert crowded["general"]["map"] == pytest.approx(roomy["general"]["map"], abs=0.01)


def test_half_precision_that_overflows_is_done_again_in_fp32(finished, figures, gpu, monkeypatch):
    photos, model = [figures.parent / "images/0003_0_1.jpg"], api.load(finished)
    expected, real = model.embed(photos), encoder.run_backbone

    def overflowing(backbone, images, dtype):
        found = real(backbone, images, dtype)
        return found._replace(maps=found.maps * (1 if dtype == torch.float32 else torch.inf))

    monkeypatch.setattr(encoder, "run_backbone", overflowing)
    np.testing.assert_array_equal(model.embed(photos), expected)
    model.encoder.head.neck.fill_(torch.nan)
    with pytest.raises(UserError, match="NaN"):
        model.embed(photos)
