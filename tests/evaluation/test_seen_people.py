import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scnet.data.prepare import prepare
from scnet.data.prepare.assign import draw_test_people
from scnet.errors import UserError
from scnet.model.saved import load_model
from scnet.training import train
from scnet.training.run import Run


@pytest.fixture
def resplit(figures, tmp_path):
    """A store of the figures under other names, with each image's split given by a function."""

    def make(split_of):
        lines = ["path,identity,camera,outfit,split,mask"]
        for line in figures.read_text().splitlines()[1:]:
            path, person, camera, outfit, _, mask = line.split(",")
            for split in split_of(int(person), int(outfit)).split():
                cells = figures.parent / path, f"p{person}", camera, outfit, split
                lines.append(",".join(map(str, [*cells, figures.parent / mask])))
        (tmp_path / "m.csv").write_text("\n".join(lines))
        return prepare(tmp_path / "m.csv", tmp_path / "store", overwrite=True).path

    return make


@given(st.sets(st.text(min_size=1), min_size=3), st.sets(st.text(min_size=1)), st.floats(0, 1))
def test_adding_people_moves_nobody_from_training_to_test(people, added, share):
    assert draw_test_people(people | added, share) & people <= draw_test_people(people, share)


@pytest.mark.parametrize("count", [12, 40, 160, 1000])
def test_numbered_people_split_close_to_the_share(count):
    drawn = draw_test_people({f"person_{n:04d}" for n in range(count)}, 0.25)
    assert abs(len(drawn) - count / 4) <= 2


def test_test_people_whom_the_model_trained_on_are_left_out(finished, resplit, scnet, tmp_path):
    fair = json.loads(
        scnet("evaluate", finished, resplit(lambda p, _: "test" * (p >= 12)), "--json").out
    )
    store = resplit(lambda person, _: "test" if person >= 8 else "train")
    result = scnet("evaluate", finished, store, "--json")
    assert "4 test people are left out" in result.err
    assert json.loads(result.out) == {k: v | {"left_out_people": 4} for k, v in fair.items()}
    scnet("report", finished, "--data.store", store, "--out", tmp_path / "r.html")
    assert "4 test people are left out" in (tmp_path / "r.html").read_text()

    refused = scnet("evaluate", finished, resplit(lambda p, _: "test" if p < 12 else "train"))
    assert refused.status == 2 and "Nobody is left" in refused.err


def test_people_on_both_sides_of_the_datas_own_split_stay_and_are_counted(
    tiny, resplit, scnet, tmp_path
):
    store = resplit(
        lambda person, outfit: "test" if person >= 12 or (person < 3 and outfit) else "train"
    )
    logged = train(tiny({"data.store": str(store), "train.max_steps": 1}), tmp_path / "run")["test"]
    assert logged["general"]["seen_people"] == 3 and "left_out_people" not in logged["general"]
    assert (
        json.loads(scnet("evaluate", tmp_path / "run", store, "--json", "--device=cpu").out)
        == logged
    )
    assert "seen_people" in scnet("evaluate", tmp_path / "run", store).out


def test_validation_on_people_whom_an_ancestor_saw_is_refused(tiny, finished, tmp_path):
    with pytest.raises(UserError, match="Nobody is left to validate on"):
        train(tiny({"model.init": str(finished), "data.holdout": 0.2}), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_model_remembers_its_ancestors_once_they_are_gone(
    tiny, finished, resplit, store, scnet, tmp_path
):
    parent = shutil.copytree(finished, tmp_path / "parent")
    others = resplit(lambda person, _: "train" * (person >= 12))
    child = {"model.init": str(parent), "data.store": str(others)}
    train(tiny(child | {"train.max_steps": 1}), tmp_path / "child")
    shutil.rmtree(parent)
    train(tiny(child | {"train.max_steps": 2}), tmp_path / "child")
    assert len(load_model(tmp_path / "child").trained_on) == 108
    assert b"p12" not in (tmp_path / "child/model.safetensors").read_bytes()[:20_000]


def test_validation_keeps_only_new_people_and_no_test_image(tiny, finished, resplit, tmp_path):
    store = resplit(lambda p, _: "train" if p < 10 else "val" if p < 16 else "val test")
    run = Run(tiny({"model.init": str(finished), "data.store": str(store)}), tmp_path / "run")
    assert set(run.data.splits.val[""].query["identity"].to_pylist()) == {
        "p12",
        "p13",
        "p14",
        "p15",
    }
