import json

import numpy as np
import onnxruntime
import pytest
import timm
import torch
from safetensors.torch import save_file

import scnet as api
from scnet.config import load_config
from scnet.errors import UserError
from scnet.model.backbone import build_backbone, probe
from scnet.model.saved import load_model
from scnet.runtime.model_file import read_model
from scnet.runtime.pictures import pixels_of
from scnet.training import train
from scnet.training.run import Run

CAL = {
    "model.streams": ["raw"],
    "model.classifier": "bnneck",
    "model.pooling": "max+avg",
    "model.embedding": "normalised",
    "loss.cal": 1,
}


@pytest.mark.parametrize(
    "changes",
    [
        {
            "model.backbone": "test_convnext",
            "optimizer.backbone_share": 0.1,
            "model.pooling": "gem",
        },
        {"model.backbone": "test_vit", "model.pooling": "token", "model.stripes": 2},
        CAL,
    ],
)
def test_each_kind_of_model_trains_scores_exports_and_loads_from_the_registry(
    tiny, store, figures, scnet, tmp_path, changes
):
    uri = f"sqlite:///{tmp_path}/mlflow.db"
    metrics = train(
        tiny(changes | {"tracking.uri": uri, "tracking.register": "m"}), tmp_path / "run"
    )
    printed = scnet(
        "evaluate", "models:/m/1", store.path, "--json", "--device=cpu", "--tracking.uri", uri
    ).out
    assert json.loads(printed) == metrics["test"]

    photos = sorted(figures.parent.glob("images/*"))[:3]
    pixels = np.stack([pixels_of(photo, (64, 32)) for photo in photos])
    expected = load_model(tmp_path / "run").encoder(torch.from_numpy(pixels)).detach()
    api.load("models:/m/1", "cpu", uri).export(tmp_path / "m.onnx")
    (served,) = tmp_path.glob("mlruns/models/*/artifacts/artifacts/model.safetensors")
    exported = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"images": pixels})[0]
    for vectors in exported, read_model(served)[0].embed(photos):
        np.testing.assert_allclose(vectors, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "size", "cells"),
    [
        ("convnext_atto", (64, 32), (4, 2)),
        ("vit_small_patch14_reg4_dinov2", (56, 28), (4, 2)),
        ("eva02_tiny_patch14_224", (56, 28), (4, 2)),
        ("test_efficientnet", (64, 32), (2, 1)),
    ],
)
def test_a_backbone_gives_a_map_with_its_own_normalisation(tiny, tmp_path, name, size, cells):
    run = Run(
        tiny({"model.backbone": name, "data.height": size[0], "data.width": size[1]}), tmp_path
    )
    engine, (batch,) = run.build_engine(), run.data.batches(0, 1)
    assert engine.step(batch, 1e-4)["total"].isfinite() and dict(engine.state())
    assert engine.method.example_features.grid == cells
    assert (engine.method.inputs.mean / 255).tolist() == pytest.approx(
        timm.get_pretrained_cfg(name).mean
    )


def test_the_eva02_preset_has_the_published_size():
    config = load_config("eva02-l")
    with torch.device("meta"):
        features = probe(
            build_backbone(config.model, config.size, False), config.model, config.size
        )
    assert features.maps.shape == (1, 16, 16, 1024) and features.token is not None


@pytest.mark.parametrize(
    "changes",
    [
        CAL,
        {
            "model.backbone": "test_vit",
            "model.checkpointing": True,
            "augment.recolour": 1,
            "loss.cal": 1,
        },
    ],
)
def test_the_step_stays_one_graph(tiny, tmp_path, changes):
    run = Run(tiny(changes), tmp_path)
    objective, (batch,) = run.build_engine().method, run.data.batches(17, 18)
    torch.compiler.reset()
    losses = torch.compile(objective, fullgraph=True, backend="eager")(batch)
    assert losses["cal"] > 0 and losses["outfit"] > 0


def test_weights_come_from_a_file_and_the_backbone_at_its_own_rate(tiny, tmp_path):
    published = timm.create_model("test_vit").state_dict()
    save_file(published, tmp_path / "w.safetensors")
    changes = {
        "model.backbone": "test_vit",
        "model.pretrained": True,
        "model.weights": str(tmp_path / "w.safetensors"),
    }
    run = Run(tiny(changes | {"optimizer.backbone_share": 0.1}), tmp_path)
    engine = run.build_engine()
    network, attention = engine.method, engine.method.attention.bias.clone()
    engine.step(*run.data.batches(0, 1), 0.01)
    # Adam's first step moves each weight by its rate.
    assert (
        network.backbone.norm.bias - published["norm.bias"]
    ).abs().max().item() == pytest.approx(0.001, rel=0.01)
    assert (network.attention.bias - attention).abs().max().item() == pytest.approx(0.01, rel=0.01)
    assert torch.allclose(
        network.backbone.patch_embed.proj.weight, published["patch_embed.proj.weight"], atol=2e-3
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model.backbone": "resnet5O"}, "Try resnet50"),
        ({"model.backbone": "hf-hub:someone/model"}, "not one of timm's"),
        ({"model.backbone": "eva02_tiny_patch14_224"}, "--data.height 70 --data.width 28"),
        ({"model.backbone": "levit_128s"}, "levit_128s (gives no spatial map|cannot be built)"),
        ({"model.backbone": "test_efficientnet", "data.height": 32}, "no spatial map"),
        ({"model.pretrained": True, "model.weights": "w.pth"}, "no such file"),
    ],
)
def test_an_unsuitable_backbone_or_size_is_refused(tiny, tmp_path, changes, message):
    with pytest.raises(UserError, match=message):
        train(tiny(changes), tmp_path / "run")
    assert not (tmp_path / "run").exists()
