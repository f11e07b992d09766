import json

import numpy as np
import pyarrow as pa
import pytest
import torch

from scnet.data.protocol import Protocol, Retrieval
from scnet.errors import UserError
from scnet.evaluation.open_set import OpenSet
from scnet.evaluation.ranking import compare
from scnet.training import train


def people(count, rng):
    """Two views of each."""
    views = rng.normal(size=(count, 16)) + 0.5 * rng.normal(size=(2, count, 16))
    return torch.nn.functional.normalize(torch.from_numpy(views).float(), dim=2)


def open_set(count, rng):
    labels = pa.table({"identity": np.arange(count)})
    return OpenSet.of(compare(*people(count, rng)), Retrieval(labels, labels, Protocol()))


@pytest.mark.parametrize("gallery", [20, 199, 500])
def test_the_stated_interval_holds_the_false_alarms_of_other_people(gallery):
    rng, inside = np.random.default_rng(gallery), 0
    for _ in range(20):
        found = open_set(200, rng).calibrate(0.1, gallery)
        alarms = (
            ((people(2000, rng)[0] @ people(gallery, rng)[1].T).amax(1) >= found["min_score"])
            .float()
            .mean()
        )
        low, high = found["false_alarms_interval"]
        inside += low <= alarms <= high
        assert found["false_alarms"] <= 0.1 and high < 0.35
    assert inside >= 18


def test_a_rate_that_the_data_cannot_show_is_refused():
    scores = open_set(100, np.random.default_rng(0))
    for rate, gallery in (0.01, None), (0.05, 1000):
        with pytest.raises(UserError, match="too few to show"):
            scores.calibrate(rate, gallery)
    assert scores.calibrate(0.05, 10)["min_score"] < scores.calibrate(0.05, 99)["min_score"]


def test_calibrating_takes_only_people_whom_the_model_has_not_seen(
    tiny, finished, store, scnet, tmp_path
):
    assert "Test people are never used" in scnet("calibrate", finished, store.path).err
    train(tiny({"data.holdout": 0.6, "train.max_steps": 2}), tmp_path)
    found = json.loads(scnet("calibrate", tmp_path, store.path, "--false-alarms=0.5", "--json").out)
    assert found["validation_people"] == 7
    assert "--min-score 0." in scnet("calibrate", tmp_path, store.path, "--false-alarms=0.5").out


def test_evaluate_writes_each_querys_result_and_the_open_set_curve(
    finished, store, scnet, tmp_path
):
    files = "--queries", tmp_path / "q.jsonl", "--open-set", tmp_path / "o.json"
    scores = json.loads(scnet("evaluate", finished, store.path, "--json", *files).out)
    lines = [json.loads(line) for line in (tmp_path / "q.jsonl").read_text().splitlines()]
    for setting, found in scores.items():
        assert np.mean([q["ap"] for q in lines if q["setting"] == setting]) == pytest.approx(
            found["map"]
        )
    for line in (line for line in lines if line["first_match"] <= 20):
        assert [entry["match"] for entry in line["ranked"]].index(True) + 1 == line["first_match"]
    curve = json.loads((tmp_path / "o.json").read_text())["curve"]
    assert (
        curve["found"] == sorted(curve["found"])
        and curve["found"][-1] <= scores["cloth_changing"]["rank1"]
    )
    assert "--overwrite" in scnet("evaluate", finished, store.path, *files).err
