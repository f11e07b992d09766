import os
import socket
import sys

os.environ |= {"HF_HUB_OFFLINE": "1", "MLFLOW_DISABLE_TELEMETRY": "true", "OMP_NUM_THREADS": "1"}
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["PATH"] += os.pathsep + os.path.dirname(sys.executable)  # noqa: PTH120
os.environ.pop("MLFLOW_TRACKING_URI", None)

import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from urllib.request import urlopen

import pytest
import torch
from hypothesis import settings

from scnet.cli import main
from scnet.config import dump_config, load_config
from scnet.data.figures import draw_figures
from scnet.data.prepare import prepare
from scnet.training import train

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")


@pytest.fixture(scope="session")
def shared():
    folder = Path(os.environ.get("SCNET_SHARED_DIR", Path(__file__).parents[2] / "shared"))
    if not folder.is_dir():
        pytest.skip("needs the folder of outside data (SCNET_SHARED_DIR)")
    return folder.resolve()


@pytest.fixture(scope="session")
def figures(tmp_path_factory):
    """A manifest of 12 training and 6 test people, with 6 images each."""
    return draw_figures(tmp_path_factory.mktemp("figures"), 12, 6, outfits=2, size=(80, 40))


@pytest.fixture(scope="session")
def store(figures, tmp_path_factory):
    return prepare(figures, tmp_path_factory.mktemp("stores") / "figures")


@pytest.fixture(scope="session")
def tiny(store):
    """Makes the config of a run of 18 steps, 9 to an epoch."""

    def make(changes=None):
        overrides = {
            "data": {"store": str(store.path), "workers": 1},
            "batch": {"identities": 4, "instances": 2},
            "train": {"epochs": 2, "log_every": 3, "checkpoint_every": 6, "device": "cpu"},
            "tracking": {"uri": None},
        }
        return load_config("cpu", "demo", overrides=overrides | (changes or {}))

    return make


@pytest.fixture
def tiny_file(tiny, tmp_path):
    def write(changes=None):
        (tmp_path / "tiny.yaml").write_text(dump_config(tiny(changes)))
        return tmp_path / "tiny.yaml"

    return write


@pytest.fixture(scope="session")
def finished(tiny, tmp_path_factory):
    """The folder of an unbroken `tiny` run."""
    out = tmp_path_factory.mktemp("runs") / "finished"
    train(tiny(), out)
    return out


@pytest.fixture
def confined(tmp_path):
    """Words that run a command where it reaches only loopback, with a report in net.json."""
    unshare = ["unshare", "--net", "--map-root-user"]
    if sys.platform != "linux" or subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("needs a network namespace")
    return [
        *unshare,
        sys.executable,
        Path(__file__).with_name("loopback.py"),
        tmp_path / "net.json",
    ]


@pytest.fixture
def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture
def mlflow_server(free_port, tmp_path):
    """Starts an `mlflow` command that serves on loopback, and gives its address."""
    address, servers = f"http://127.0.0.1:{free_port}", []

    def start(*words, **env):
        command = [sys.executable, "-m", "mlflow", *words, f"--port={free_port}", "--workers=1"]
        env = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"} | env
        servers.append(subprocess.Popen(command, cwd=tmp_path, env=env, start_new_session=True))
        while servers[-1].poll() is None:
            with suppress(OSError), urlopen(f"{address}/health"):
                return address
            time.sleep(0.2)
        pytest.fail("the server did not start")

    yield start
    for server in servers:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()


@pytest.fixture
def scnet(capsys):
    """Runs the command line in this process."""

    def run(*words):
        capsys.readouterr()
        status = main([str(word) for word in words])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return run
