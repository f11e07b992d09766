import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from urllib.request import urlopen

import pytest

from scnet.errors import UserError
from scnet.tracking.client import connect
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
    tiny, tmp_path, free_port, capsys
):
    uri = f"http://127.0.0.1:{free_port}"
    train(tiny({"tracking.uri": uri}), tmp_path / "run")
    assert "Nothing is lost" in capsys.readouterr().err

    words = ["-m", "mlflow", "server", f"--port={free_port}", "--workers=1"]
    env = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    server = subprocess.Popen(
        [sys.executable, *words], cwd=tmp_path, env=env, start_new_session=True
    )
    try:
        while server.poll() is None:
            with suppress(OSError), urlopen(f"{uri}/health"):
                break
            time.sleep(0.2)
        train(tiny({"tracking.uri": uri}), tmp_path / "run")
        client = connect(uri)
        (run,) = client.search_runs([client.get_experiment_by_name("scnet").experiment_id])
        assert run.info.status == "FINISHED"
        assert len(client.get_metric_history(run.info.run_id, "loss/total")) == 6
        assert len(list(tmp_path.glob("mlartifacts/**/model.safetensors"))) == 1
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()
