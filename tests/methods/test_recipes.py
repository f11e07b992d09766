"""The parts of the modern recipes, alone and with SCNet's streams."""

import math
import shutil
from functools import partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.models import noise_batch
from scnet.config import load_config
from scnet.data.labels import Label
from scnet.data.prepare import prepare
from scnet.distributed.launch import Placement, on_local_ranks
from scnet.errors import UserError
from scnet.model.losses import contrastive_loss, margin_logits, soft_triplet_loss
from scnet.model.saved import load_model
from scnet.runtime.pooling import Features, pool_stripes
from scnet.training import train
from scnet.training.run import Run
from tests.builders import EVERYTHING, VIT, gradients, method_for


@given(st.integers(0, 99))
def test_the_losses_are_their_formulas(seed):
    x = torch.randn(6, 4, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)
    y, rows = torch.tensor([0, 0, 1, 1, 1, 2]), range(6)
    cos = torch.cosine_similarity(x[:, None], x, dim=2)
    terms, gaps = [], []
    for i in rows:
        own, total = (
            [j for j in rows if y[j] == y[i] and j != i],
            sum(math.exp(cos[i, j] / 0.5) for j in rows if j != i),
        )
        terms.append(-sum(cos[i, j] / 0.5 - math.log(total) for j in own) / max(len(own), 1))
        far = max((x[i].dist(x[j]) for j in own), default=0)
        gaps.append(math.log1p(math.exp(far - min(x[i].dist(x[j]) for j in rows if y[j] != y[i]))))
    assert contrastive_loss(x, y, 0.5).item() == pytest.approx(float(sum(terms)) / 6)
    assert soft_triplet_loss(x, y).item() == pytest.approx(sum(gaps) / 6, abs=1e-5)
    torch.testing.assert_close(margin_logits(x, x, torch.arange(6), 0.2), cos - 0.2 * torch.eye(6))


def test_a_stripe_is_the_mean_of_the_patches_that_it_has_left():
    maps = torch.arange(8.0).view(1, 4, 2, 1)
    assert [s.item() for s in pool_stripes(Features(maps, None, (4, 2)), 2)] == [1.5, 5.5]
    cells = torch.tensor([[7, 0, 3]])
    kept = Features(cells.float().view(1, 3, 1, 1), None, (4, 2), cells)
    assert [s.item() for s in pool_stripes(kept, 2)] == [1.5, 7]


@pytest.mark.parametrize(
    ("backbone", "size"), [("test_vit", (64, 32)), ("eva02_tiny_patch14_224", (56, 28))]
)
def test_patch_dropout_keeps_the_head_and_each_patchs_place(backbone, size):
    method = method_for({"model.backbone": backbone, "model.patch_dropout": 0.75}, size=size)
    batch = noise_batch(method, 4)
    batch.masks.zero_()[:, : size[0] // 4] = Label.HEAD
    assert method.kept_patches(batch).sort().values.tolist() == [[0, 1]] * 4
    shuffled = torch.randperm(8).expand(4, -1)
    (whole,), (mixed,) = (method.features(batch, [batch.images], c) for c in (None, shuffled))
    torch.testing.assert_close(
        mixed.maps[:, :, 0], whole.maps.flatten(1, 2)[:, shuffled[0]], atol=1e-4, rtol=0
    )


def test_all_parts_together_are_one_graph_and_freeze_the_first_blocks():
    method = method_for(EVERYTHING | {"model.checkpointing": True})
    torch.compiler.reset()
    torch.compile(method, fullgraph=True, backend="aot_eager")(noise_batch(method, 4))[
        "total"
    ].backward()
    trained = {n for n, p in method.backbone.named_parameters() if p.grad is not None}
    assert {name.split(".")[1] for name in trained} == {"3", "4", "5", "weight", "bias"}
    assert all(p.grad.isfinite().all() for p in method.parameters() if p.requires_grad)


def test_all_parts_together_have_the_same_gradients_on_two_ranks(tiny):
    work = partial(gradients, tiny(EVERYTHING | {"train.precision": "fp32"}))
    alone, together = work(Placement()), on_local_ranks(2, work)
    for name, expected in alone.items():
        assert together[name].dist(expected) <= 5e-3 * expected.norm() + 1e-6, name


def test_they_resume_to_the_bit_and_fine_tune_at_another_size(tiny, tmp_path):
    for run, steps in ("a", 9), ("b", 4), ("b", 9):
        train(tiny(EVERYTHING | {"train.max_steps": steps}), tmp_path / run)
    assert load_model(tmp_path / "a").digest() == load_model(tmp_path / "b").digest()
    larger = {"model.init": str(tmp_path / "a"), "data.height": 128, "train.max_steps": 1}
    train(tiny(VIT | larger), tmp_path / "c")
    old, new = (load_model(tmp_path / run).encoder.backbone.pos_embed for run in "ac")
    assert new.shape[1] == 17 and torch.equal(new[:, 0], old[:, 0])


@pytest.mark.parametrize(
    ("dropped", "remark"),
    [(None, "is on"), ("outfit", "no labels show a change"), ("mask", "it needs masks")],
)
def test_the_data_decides_on_recolouring(tiny, figures, tmp_path, capsys, dropped, remark):
    header, *rows = (line.split(",") for line in figures.read_text().splitlines())
    kept = [n for n, name in enumerate(header) if name != dropped]
    shutil.copytree(
        figures.parent, tmp_path / "in", ignore=lambda *_: ["masks"] * (dropped == "mask")
    )
    (tmp_path / "in/manifest.csv").write_text(
        "\n".join(",".join(r[n] for n in kept) for r in [header, *rows])
    )
    store = prepare(tmp_path / "in", tmp_path / "store")
    run = Run(tiny(VIT | {"data.store": str(store.path)}), tmp_path / "run")
    engine, (batch,) = run.build_engine(), run.data.batches(0, 1)
    assert remark in capsys.readouterr().err and ("recolour" in batch.draws) == (dropped is None)
    assert engine.step(batch, 1e-3)["total"].isfinite()


def test_a_schedules_length_can_be_a_share_or_a_number_of_steps():
    assert load_config("cpu", {"train.epochs": "30%"}).train.epochs == 3
    assert load_config("cpu", {"train.steps": 100}).schedule_length(30) == 100
    assert load_config("vit-cpu", {"train.epochs": 2}).schedule_length(30) == 60


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model.pooling": "token"}, "no class token"),
        ({"model.patch_dropout": 0.5}, "Only a plain ViT"),
        ({"model.stripes": 9}, "more than the 4 rows"),
    ],
)
def test_a_part_that_the_backbone_lacks_is_refused(changes, message):
    with pytest.raises(UserError, match=message):
        method_for(changes)
