import json
import shutil

import pytest

from scnet.errors import UserError
from scnet.tracking.client import connect, experiment_id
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
    with_login = uri.replace("//", "//ada@example.com:s3cret@")
    train(tiny({"tracking.uri": with_login, "tracking.register": "late"}), tmp_path / "run")
    assert "s3cret" not in capsys.readouterr().err
    assert not any(b"s3cret" in p.read_bytes() for p in tmp_path.rglob("*") if p.is_file())
    client = connect(uri)
    (run,) = client.search_runs([client.get_experiment_by_name("scnet").experiment_id])
    assert run.info.status == "FINISHED"
    assert len(client.get_metric_history(run.info.run_id, "loss/total")) == 6
    for source in f"runs:/{run.info.run_id}", "models:/late/1":
        assert open_model(source, uri).digest() == open_model(tmp_path / "run").digest()


def runs_in(uri):
    client = connect(uri)
    return client.search_runs([client.get_experiment_by_name("scnet").experiment_id])


def test_a_copied_folder_gets_its_own_run_and_a_moved_one_keeps_it(tiny, tmp_path):
    folder = tmp_path / "my%20data"
    folder.mkdir()
    uri = f"sqlite:///{folder}/mlflow.db"

    def go_on(name, steps):
        train(tiny({"tracking.uri": uri, "train.max_steps": steps}), folder / name)
        return {run.info.run_name: round(run.data.metrics["epoch"] * 9) for run in runs_in(uri)}

    go_on("first", 2)
    shutil.copytree(folder / "first", folder / "copy")
    assert go_on("copy", 3) == {"first": 2, "copy": 3}
    (folder / "first").rename(folder / "moved")
    assert go_on("moved", 4) == {"first": 4, "copy": 3}
    assert go_on("copy", 5) == {"first": 4, "copy": 5}
    assert (
        list(tmp_path.iterdir()) == [folder] and len(list(folder.glob("mlruns/*/artifacts"))) == 2
    )


def test_ctrl_c_while_the_database_is_made_leaves_none(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("alembic.op.add_column", interrupt)
        connect(uri := f"sqlite:///{tmp_path}/mlflow.db")
    assert not (tmp_path / "mlflow.db").exists()
    assert connect(uri).search_experiments()


def test_a_deleted_experiment_is_refused_before_training(tiny, tmp_path):
    client = connect(uri := f"sqlite:///{tmp_path}/mlflow.db")
    client.delete_experiment(experiment_id(client, "scnet"))
    with pytest.raises(UserError, match="was deleted"):
        train(tiny({"tracking.uri": uri}), tmp_path / "run")
    assert not (tmp_path / "run/checkpoints").exists()


def test_a_failed_registration_is_an_error_that_shows_no_password(
    tiny_file, scnet, free_port, tmp_path
):
    uri = f"http://ada@example.com:s3cret@127.0.0.1:{free_port}"
    words = "--config", tiny_file({"train.max_steps": 1}), "--tracking.uri", uri
    result = scnet("train", *words, "--tracking.register=m", "--out", tmp_path / "run")
    assert result.status == 1 and "saved, but not registered" in result.err
    assert "s3cret" not in result.err + scnet("promote", "models:/m/1", "--tracking.uri", uri).err
    assert not any(b"s3cret" in path.read_bytes() for path in tmp_path.glob("run/*.*"))


def test_the_registry_may_be_another_store(tiny, tmp_path, monkeypatch):
    uri, registry = (f"sqlite:///{tmp_path}/{name}.db" for name in ("runs", "models"))
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", registry)
    train(
        tiny({"tracking.uri": uri, "tracking.register": "m", "train.max_steps": 1}),
        tmp_path / "run",
    )
    assert open_model("models:/m/1", uri).step == 1
    monkeypatch.delenv("MLFLOW_REGISTRY_URI")
    assert connect(registry).search_model_versions() and not connect(uri).search_model_versions()
