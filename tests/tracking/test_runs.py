import json

import pytest

from scnet.errors import UserError
from scnet.tracking.client import connect
from scnet.tracking.locate import open_model
from scnet.training import train


def test_mlflow_gets_the_whole_run_once_across_a_resume(tiny, store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    train(tiny({"tracking.uri": "auto", "train.max_steps": 6}), "run")
    metrics = train(tiny({"tracking.uri": "auto"}), "run")

    client = connect(f"sqlite:///{tmp_path}/mlflow.db")
    (run,) = client.search_runs([client.get_experiment_by_name("scnet").experiment_id])
    assert run.info.status == "FINISHED"
    assert run.data.params["model.backbone"] == "test_resnet"
    assert run.data.tags["data.fingerprint"] == store.fingerprint
    assert run.data.metrics["test/cloth_changing/map"] == metrics["test"]["cloth_changing"]["map"]
    for key in "loss/part", "loss/triplet_head", "lr", "samples_per_second":
        steps = [metric.step for metric in client.get_metric_history(run.info.run_id, key)]
        assert sorted(steps) == [3, 6, 9, 12, 15, 18]
    (kept,) = tmp_path.glob("mlruns/*/artifacts")
    assert (kept / "model.safetensors").read_bytes() == (
        tmp_path / "run/model.safetensors"
    ).read_bytes()
    assert json.loads((kept / "metrics.json").read_text()) == metrics


def test_an_unusable_uri_is_refused_before_training(tiny, tmp_path):
    with pytest.raises(UserError, match=r"tracking\.uri"):
        train(tiny({"tracking.uri": "nonsense://here"}), tmp_path)
    assert not (tmp_path / "checkpoints").exists()


def test_a_server_that_is_down_stops_nothing_and_later_gets_everything(
    tiny, tmp_path, free_port, mlflow_server, capsys
):
    uri = f"http://127.0.0.1:{free_port}"
    train(tiny({"tracking.uri": uri}), tmp_path / "run")
    assert "Nothing is lost" in capsys.readouterr().err

    mlflow_server("server")
    train(tiny({"tracking.uri": uri, "tracking.register": "late"}), tmp_path / "run")
    client = connect(uri)
    (run,) = client.search_runs([client.get_experiment_by_name("scnet").experiment_id])
    assert run.info.status == "FINISHED"
    assert len(client.get_metric_history(run.info.run_id, "loss/total")) == 6
    for source in f"runs:/{run.info.run_id}", "models:/late/1":
        assert open_model(source, uri).identity() == open_model(tmp_path / "run").identity()
