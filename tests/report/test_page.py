import json
import re
import shutil

import numpy as np
import pytest
import torch

from scnet.data.prepare import prepare
from scnet.data.splits import retrieval
from scnet.data.stores import Stores
from scnet.model.saved import load_model
from scnet.report.analysis import Analysis, bootstrap
from scnet.training import train

CPU = torch.device("cpu")


def test_an_interval_counts_people_and_not_queries():
    values = np.random.default_rng(0).normal(size=(100, 1))
    once = bootstrap(values, np.arange(100))
    assert once[0, 2] - once[0, 1] == pytest.approx(2 * 1.96 * values.std() / 10, rel=0.1)
    np.testing.assert_allclose(bootstrap(values.repeat(9, 0), np.arange(100).repeat(9)), once)


def test_the_reports_scores_and_lists_are_those_of_the_run(finished, store):
    run = Analysis(load_model(finished), Stores([store.path]), retrieval(store), CPU)
    for setting, scores in json.loads((finished / "metrics.json").read_text())["test"].items():
        assert run.intervals(setting)[:, 0].tolist() == pytest.approx(list(scores.values())[:6])
        for query, first, _, _ in run.outcomes[setting]:
            assert run.ranking(setting, int(query))[1].argmax() + 1 == first
        assert sum(count for count, _, _ in run.by_camera(setting).values()) == scores["queries"]


def test_even_activation_puts_the_areas_share_on_clothes(finished, store):
    model = load_model(finished)
    for parameter in model.encoder.backbone.parameters():
        parameter.data.fill_(0 if parameter.dim() > 1 else 1)
    on_clothes, area = Analysis(model, Stores([store.path]), retrieval(store), CPU).clothes_share(
        np.arange(20)
    )
    np.testing.assert_allclose(on_clothes, area, atol=1e-5)
    assert 0.15 < area[0] < 0.4


def test_the_page_stands_alone_hides_heads_and_keeps_labels_as_text(
    figures, tiny, finished, scnet, tmp_path
):
    source = shutil.copytree(figures.parent, tmp_path / "source")
    labels = re.sub(r"\.jpg,(\d+),(\d)", r".jpg,'><script>\1,<i>\2", figures.read_text())
    (source / "manifest.csv").write_text(labels)
    store = prepare(source, tmp_path / "store")
    baseline = tmp_path / "<b>$^$"
    train(
        tiny({"data.store": str(store.path), "model.streams": ["raw"], "train.max_steps": 9}),
        baseline,
    )
    assert "different data" in scnet("report", finished, baseline, "--out", tmp_path / "r.html").err

    pages = []
    for options in [], ["--show-faces", "--overwrite"]:
        words = finished, baseline, "--data.store", store.path, "--out", tmp_path / "r.html"
        assert scnet("report", *words, *options).status == 0
        pages.append((tmp_path / "r.html").read_text())
    assert "<script" not in pages[0] and "<i>" not in pages[0] and "&lt;b&gt;$^$" in pages[0]
    assert all(
        address.startswith("data:") for address in re.findall(r'(?:src|href)="(.*?)"', pages[0])
    )
    hidden, shown = (set(re.findall(r'data:image/jpeg[^"]*', page)) for page in pages)
    assert len(hidden) > 20 and not hidden & shown
    assert "<td>model.streams</td>" in pages[0] and "stopped early</b>, at step 9 of 18" in pages[0]
    assert pages[0].count("learned parts") == 1 and "Activation on clothes" in pages[0]
