"""What release 0.1.0 stored opens, resumes and scores the same. That release itself writes it."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import scnet as api
from scnet.data.store import Store
from scnet.model.saved import load_model
from tests.schp import schp_graph

RELEASE = "7b97ad2"
OPTIONS = (
    "--config cpu demo --data.store store --data.holdout 0.25 --data.workers 1 --train.epochs 2 "
    "--batch.identities 4 --batch.instances 2 --train.eval_every 1 --train.device cpu"
)
SWEEPS = {
    "grid": "variants: {plain: {}, bnneck: {model.classifier: bnneck}}",
    "search": "trials: 1\nsearch: {optimizer.lr: {low: 1e-4, high: 1e-2}, loss.margin: [0.2, 0.3]}",
}
COMMANDS = f"""
prepare figures store
parse figures/images masks --parser parser.onnx
train {OPTIONS} --out finished --tracking.register people
train {OPTIONS} --out unfinished --tracking.uri null --train.max_steps 8
train {OPTIONS} --config cal --out cal --tracking.uri null
train {OPTIONS} --config cal --out cal-unfinished --tracking.uri null --train.max_steps 8
embed finished figures/images gallery.parquet --device cpu
sweep grid.yaml {OPTIONS} --out grid --seeds 1 --cpus 2 --train.max_steps 2 --tracking.uri null
sweep search.yaml {OPTIONS} --out search --train.max_steps 2 --tracking.uri null
"""
SCRIPT = f"""
from pathlib import Path
import scnet
from scnet.cli import main
from scnet.data.figures import draw_figures

assert "release" in scnet.__file__
draw_figures(Path("figures"), 12, 6, outfits=2, size=(80, 40))
for line in {COMMANDS!r}.strip().splitlines():
    assert main(line.split()) == 0, line
"""


def same_weights(ours, theirs):
    states = (load_model(run).encoder.state_dict() for run in (ours, theirs))
    torch.testing.assert_close(*states, rtol=0, atol=0)


def scores(run):
    return json.loads(Path(run, "metrics.json").read_text())


def test_what_the_release_stored_opens_resumes_and_scores_the_same(
    confined, scnet, tmp_path, monkeypatch
):
    """One test, since the release takes a minute to write all this."""
    archive = subprocess.run(
        ["git", "archive", RELEASE], cwd=Path(__file__).parents[1], capture_output=True
    )
    if archive.returncode:
        pytest.skip("needs the repository's history")
    monkeypatch.chdir(tmp_path)
    Path("release.tar").write_bytes(archive.stdout)
    shutil.unpack_archive("release.tar", "release")
    schp_graph(tmp_path / "parser.onnx", "input.1", ["coarse", "fused"], 18, [1, 3, 32, 32])
    for name, text in SWEEPS.items():
        Path(f"{name}.yaml").write_text(text)
    env = os.environ | {"PYTHONPATH": str(tmp_path / "release")}
    subprocess.run([*confined, sys.executable, "-c", SCRIPT], env=env, check=True)
    logged, again = scores("finished"), COMMANDS.strip().splitlines()

    assert scnet("prepare", "figures", "new").status == scnet("inspect", "store").status == 0
    assert Store("new").fingerprint == Store("store").fingerprint
    assert "108 masks are in masks already" in scnet(*again[1].split()).err
    for model in "finished", "models:/people/1":
        result = scnet("evaluate", model, "store", "--json", "--device=cpu")
        assert json.loads(result.out) == logged["test"] and not result.err
    (best,) = api.load("finished", "cpu").search(
        "gallery.parquet", ["figures/images/0003_0_1.jpg"], 1
    )[0]
    assert best.path == "0003_0_1.jpg" and np.isclose(best.score, 1)

    for line, run, unbroken in (
        (again[3], "unfinished", "finished"),
        (again[5], "cal-unfinished", "cal"),
    ):
        assert "resuming from step 8" in scnet(*line.split()[:-2]).err
        same_weights(run, unbroken)
        assert scores(run) == scores(unbroken)

    tuning = scnet(*again[3].split(), "--model.init=finished", "--out=tuned", "--data.holdout=0.17")
    assert tuning.status == 0 and "val" in scores("tuned")
    assert "version 1" in scnet("promote", "models:/people/1").out
    assert "models:/people/1" in scnet(*again[2].split()).err and scores("finished") == logged

    for line, folder in zip(again[-2:], SWEEPS, strict=True):
        before = Path(folder, "results.csv").read_text()
        assert scnet(*line.split()).status == 0
        assert Path(folder, "results.csv").read_text() == before
