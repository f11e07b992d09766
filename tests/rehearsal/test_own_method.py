import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from scnet.model.saved import load_model
from scnet.training.checkpoints import Checkpoints
from tests.builders import EXAMPLES, PARTS


@pytest.mark.rehearsal
def test_an_own_method_trains_compiled_on_two_ranks_through_a_kill(tiny_file, tmp_path):
    shutil.copytree(Path(__file__).parents[2] / "examples", tmp_path / "examples")
    changes = {"train.compile": True, "train.precision": "bf16", "train.epochs": 6}
    words = ["scnet", "train", "--config", tiny_file(PARTS | EXAMPLES | changes), "--nproc=2"]
    command = [Path(sys.executable).with_name("scnet"), *words[1:], "--out=run"]
    with subprocess.Popen(command, cwd=tmp_path) as job:
        while job.poll() is None and not Checkpoints(tmp_path / "run/checkpoints").paths():
            time.sleep(0.01)
        job.kill()
    time.sleep(1)  # the ranks end with their parent
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0 and "resuming from step" in result.stderr, result.stderr
    assert load_model(tmp_path / "run").step == 54
