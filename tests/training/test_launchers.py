import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import yaml

ROOT = Path(__file__).parents[2]


@pytest.mark.skipif(not shutil.which("ip"), reason="needs iproute2")
def test_two_nodes_with_stock_hosts_files_meet(confined, tiny_file, tmp_path):
    nodes = [*confined[:3], "--mount", ROOT / "tests/two_nodes.sh"]
    words = ["train", "--config", tiny_file({"train.max_steps": 2}), "--out", tmp_path / "run"]
    result = subprocess.run(
        [*nodes, ROOT / "launchers/torchrun.sh", *words],
        env=os.environ | {"NODES": "2", "NPROC": "1"},
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert result.returncode == 0 and "2 ddp ranks" in result.stderr, result.stderr


def test_a_rank_that_waits_for_the_others_heeds_sigterm(confined, tiny_file, tmp_path):
    env = {"RANK": "0", "WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29500"}
    words = [sys.executable, "-m", "scnet", "train", "--config", tiny_file(), "--out", tmp_path]
    with psutil.Popen([*confined, *words], env=os.environ | env) as job:
        while f":{29500:X} " not in Path(f"/proc/{job.pid}/net/tcp6").read_text():
            assert job.poll() is None
            time.sleep(0.1)
        job.children()[0].terminate()
        assert job.wait(20) != 0


def test_a_ray_job_gets_mlflows_settings_and_its_command_line_does_not(tmp_path):
    (tmp_path / "ray").write_text('#!/bin/sh\necho "$@" >&2; cat "$4"')
    (tmp_path / "ray").chmod(0o755)
    settings = {"MLFLOW_TRACKING_URI": "http://mlflow", "MLFLOW_TRACKING_PASSWORD": "se'c\"ret"}
    env = os.environ | settings | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    result = subprocess.run(
        [ROOT / "launchers/ray-job.sh", "losses"], env=env, capture_output=True, text=True
    )
    assert settings.items() <= json.loads(result.stdout)["env_vars"].items()
    assert "ret" not in result.stderr and "scnet sweep losses --address auto" in result.stderr


@pytest.mark.parametrize("name", ["job.yaml", "rayjob.yaml"])
def test_pods_share_a_volume_that_allows_it_and_no_sqlite_file(name):
    claim = yaml.safe_load((ROOT / "infra/volume.yaml").read_text())
    manifest = str(list(yaml.safe_load_all((ROOT / "infra" / name).read_text())))
    assert claim["spec"]["accessModes"] == ["ReadWriteMany"]
    assert f"'claimName': '{claim['metadata']['name']}'" in manifest and "sqlite" not in manifest
