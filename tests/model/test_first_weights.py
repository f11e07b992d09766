import numpy as np
import pytest
import timm
import torch

import scnet as api
from benchmarks.models import noise_batch
from scnet.config import ModelConfig, flatten, load_config
from scnet.config.sources import read_yaml
from scnet.data.prepare import prepare
from scnet.errors import UserError
from scnet.methods.base import Setup
from scnet.methods.distill import Distillation
from scnet.model import backbone as backbones
from scnet.model.saved import load_model
from scnet.training import train

NUMBERS = {"conv1": 0, "bn1": 1, "layer1": 4, "layer2": 5, "layer3": 6, "layer4": 7}


def simple_ccreid(key):
    first, _, rest = key.partition(".")
    return f"base.{NUMBERS[first]}.{rest}"


@pytest.fixture(scope="module")
def weights():
    return timm.create_model("resnet18", num_classes=0).state_dict()


def loaded(file):
    return backbones.build_backbone(
        ModelConfig("resnet18", weights=str(file)), (64, 32), True
    ).state_dict()


@pytest.mark.parametrize(
    ("wrapper", "rename"),
    [
        ("model", "backbone.{}".format),
        ("state_dict", "module.{}".format),
        ("model_state_dict", simple_ccreid),
    ],
)
def test_other_programs_checkpoints_fill_the_whole_backbone_or_are_refused(
    weights, tmp_path, wrapper, rename
):
    theirs = {rename(key): value for key, value in weights.items()} | {
        "heads.weight": torch.ones(9, 512)
    }
    torch.save({wrapper: theirs, "epoch": 60, "rank1": np.float32(0.9)}, tmp_path / "m.pth")
    torch.testing.assert_close(loaded(tmp_path / "m.pth"), weights, rtol=0, atol=0)
    del theirs[rename("layer3.0.conv1.weight")]
    torch.save({wrapper: theirs}, tmp_path / "m.pth")
    with pytest.raises(UserError, match=r"lacks 1 weights, such as layer3\.0"):
        loaded(tmp_path / "m.pth")


def test_a_checkpoint_with_python_objects_is_refused(weights, tmp_path):
    torch.save({"model": weights, "config": ModelConfig()}, tmp_path / "m.pth")
    with pytest.raises(UserError, match="holds Python objects"):
        loaded(tmp_path / "m.pth")


def test_a_published_backbone_is_a_model(store, figures, scnet, tmp_path, monkeypatch):
    real = timm.create_model

    def seeded(name, pretrained, **options):
        """The tests download nothing."""
        torch.manual_seed(0)
        return real(name, **options)

    monkeypatch.setattr(timm, "create_model", seeded)
    model, size = "timm:test_vit", "--size=70x30"
    assert api.load(model, size=(70, 30)).encoder.size == (64, 32)
    assert "cloth_changing" in scnet("evaluate", model, store.path, size).out
    assert scnet("embed", model, figures, tmp_path / "g.parquet", size).status == 0
    photo = figures.parent / "images/0003_0_1.jpg"
    assert (
        "1.0000  images/0003_0_1.jpg"
        in scnet("search", model, tmp_path / "g.parquet", photo, size).out
    )
    assert (
        scnet(
            "report", model, "--data.store", store.path, size, "--out", tmp_path / "r.html"
        ).status
        == 0
    )
    assert "not one of timm's" in scnet("evaluate", "timm:hf-hub:a/b", store.path).err


def test_a_student_learns_from_unlabelled_crops_and_inherits_whom_its_teacher_saw(
    tiny, finished, figures, tmp_path
):
    crops = prepare(figures.parent / "images", tmp_path / "crops", layout="unlabelled")
    small = {
        "model.backbone": "test_resnet",
        "data.height": 48,
        "data.width": 32,
        "train.steps": 54,
        "optimizer.lr": 5e-3,
    }
    recipe = flatten(read_yaml("distill")) | small | {"data.store": str(crops.path)}
    train(tiny(recipe | {"model.teacher": str(finished)}), tmp_path / "run")
    photos = sorted(figures.parent.glob("images/*"))
    student, teacher = (api.load(run, "cpu").embed(photos) for run in (tmp_path / "run", finished))
    assert (student * teacher).sum(1).min() > 0.15  # an untrained one gives about 0
    assert np.isin(load_model(finished).trained_on, load_model(tmp_path / "run").trained_on).all()
    with pytest.raises(UserError, match=r"--model\.teacher"):
        train(tiny(recipe), tmp_path / "other")
    with pytest.raises(UserError, match="has no identities"):
        train(tiny({"data.store": str(crops.path)}), tmp_path / "other")


def test_distillation_is_one_graph_in_bf16_and_shifts_a_persons_hues_alike(finished):
    config = load_config("distill", {"model.backbone": "test_resnet"})
    backbone, teacher = (
        backbones.build_backbone(config.model, config.size, False),
        load_model(finished).encoder,
    )
    method = Distillation(Setup(config, backbone, 4, teacher=teacher, dtype=torch.bfloat16))
    torch.compiler.reset()
    torch.compile(method, fullgraph=True, backend="aot_eager")(batch := noise_batch(method, 8))[
        "total"
    ].backward()
    assert all((p.grad is None) == n.startswith("teacher.") for n, p in method.named_parameters())
    assert torch.equal(batch.draws["hues"][::2], batch.draws["hues"][1::2])
