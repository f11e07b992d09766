import csv
import json
import sys
import time
from contextlib import suppress

import psutil
import pytest

from scnet.config import load_config
from scnet.storage.history import History
from scnet.tracking.client import connect
from scnet.training import train

GRID = """
variants:
  "=plain_&": {}
  diverges: {optimizer.lr: 10, train.precision: fp16, optimizer.warmup: 0}
  bnneck: {model.classifier: bnneck}
"""


@pytest.fixture
def sweep(tmp_path, tiny_file, confined):
    """Starts `scnet sweep` where it can reach nothing but loopback."""

    def start(text, *options, program=("-m", "scnet")):
        (tmp_path / "sweep.yaml").write_text(text)
        words = [*program, "sweep", "sweep.yaml", "--out=out", "--config", tiny_file()]
        with (tmp_path / "printed").open("w") as printed:
            return psutil.Popen(
                [*confined, sys.executable, *words, "--tracking.uri=auto", *options],
                cwd=tmp_path,
                stdout=printed,
                stderr=printed,
            )

    return start


def finish(job, folder, status=0):
    assert job.wait(600) == status, (folder / "printed").read_text()
    network = json.loads((folder / "net.json").read_text())
    assert network["outside"] == 0
    assert set(network["listening"]) <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    with (folder / "out/results.csv").open() as file:
        return list(csv.DictReader(file))


def kill_once(job, folder, over):
    """Kills the whole sweep once some trials are over and another has a checkpoint."""
    trials = folder / "out/trials"
    while True:
        ended = {path.parent for path in trials.glob("*/outcome.json")}
        begun = {path.parents[1] for path in trials.glob("*/checkpoints/step*")}
        if len(ended) >= over and begun - ended:
            break
        assert job.poll() is None, (folder / "printed").read_text()
        time.sleep(0.02)
    processes = job.children(recursive=True)
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    job.wait()
    ends = {path: path.read_text() for path in trials.glob("*/outcome.json")}
    return {
        p: (p.parent / "history.jsonl").read_text()
        for p, text in ends.items()
        if "failed" not in text
    }


def tracked(folder):
    """The parent's status, and each child's."""
    client = connect(f"sqlite:///{folder}/mlflow.db")
    runs = client.search_runs([client.get_experiment_by_name("scnet").experiment_id])
    (parent,) = (run for run in runs if "mlflow.parentRunId" not in run.data.tags)
    children = [
        run for run in runs if run.data.tags.get("mlflow.parentRunId") == parent.info.run_id
    ]
    return parent.info.status, [
        (r.info.run_name, r.info.status) for r in sorted(children, key=lambda r: r.info.run_name)
    ]


def test_a_killed_grid_ends_on_the_scores_of_plain_unbroken_runs(sweep, tiny, tmp_path):
    options = "--seeds=2", "--train.epochs=4", "--cpus=1"
    over = kill_once(sweep(GRID, *options), tmp_path, over=3)
    plain, diverges, bnneck = finish(sweep(GRID, *options), tmp_path, status=1)

    assert over and all(
        (path.parent / "history.jsonl").read_text() == text for path, text in over.items()
    )
    assert any(
        "resuming from step" in log.read_text() for log in tmp_path.glob("out/trials/*/log.txt")
    )
    assert (plain["variant"], plain["seeds"]) == ("'=plain_&", "2")
    assert (diverges["seeds"], diverges["general_map"]) == ("0", "")
    assert "diverges-seed1 failed: The" in (tmp_path / "printed").read_text()
    changes = {"model.classifier": "bnneck", "train.epochs": 4}
    first, second = (
        train(tiny(changes | {"train.seed": seed}), tmp_path / f"{seed}")["test"]["general"]["map"]
        for seed in (0, 1)
    )
    assert float(bnneck["general_map"]) == (first + second) / 2
    assert float(bnneck["general_map_std"]) == pytest.approx(abs(first - second) / 2**0.5)
    parent, children = tracked(tmp_path)
    assert parent == "FINISHED" and [s for _, s in children] == ["FINISHED"] * 4 + ["FAILED"] * 2


def test_a_killed_search_repeats_no_trial_and_tests_its_winner_alone(sweep, tmp_path):
    text = "search: {optimizer.lr: {low: 1e-5, high: 1e-2, log: true}, batch.instances: [2, 3]}"
    options = "--trials=7", "--train.epochs=3", "--train.eval_every=1", "--cpus=1"
    over = kill_once(sweep(text, *options), tmp_path, over=2)
    rows = finish(sweep(text, *options), tmp_path)

    # The winner validates its last step again, before it is tested.
    for path, old in over.items():
        assert (path.parent / "history.jsonl").read_text().startswith(old.rpartition("\n{")[0])
    assert len({row["optimizer.lr"] for row in rows}) == len(rows) == 7
    (best,) = (row for row in rows if row["status"] == "best")
    assert float(best["validation"]) == max(
        float(r["validation"]) for r in rows if r["status"] != "pruned"
    )
    tested = [
        path.parent.name
        for path in tmp_path.glob("out/trials/*/history.jsonl")
        for record in History(path).read()[0]
        if "test/general/map" in record
    ]
    assert tested == [best["variant"]] and best["general_map"]
    assert load_config(tmp_path / "out/best.yaml").optimizer.lr == float(best["optimizer.lr"])
    expected = [(r["variant"], "KILLED" if r["status"] == "pruned" else "FINISHED") for r in rows]
    assert tracked(tmp_path) == ("FINISHED", expected) and "KILLED" in dict(expected).values()


def test_one_process_can_run_two_sweeps(sweep, tmp_path):
    twice = "import sys, scnet.cli as c; sys.exit(c.main([*sys.argv[1:], '--seeds=1']) or c.main())"
    (row,) = finish(sweep("variants: {plain: {}}", "--seeds=2", program=("-c", twice)), tmp_path)
    assert row["seeds"] == "2" and "2 in all, 1 finished" in (tmp_path / "printed").read_text()


def test_a_trial_spans_two_workers(sweep, tmp_path):
    job = sweep("grid: {train.engine: [deepspeed]}", "--seeds=1", "--nproc=2")
    (row,) = finish(job, tmp_path)
    (log,) = tmp_path.glob("out/trials/*/log.txt")
    assert row["seeds"] == "1" and "2 deepspeed ranks of 4 samples" in log.read_text()


ON_A_CLUSTER = """
import os, sys
from scnet.cli import main
from scnet.sweep.ray_session import LOCAL, private_home

os.environ |= LOCAL
from ray.cluster_utils import Cluster

node = {"num_cpus": 1, "num_gpus": 1, "include_dashboard": False}
with private_home():
    cluster = Cluster(True, head_node_args=node)
    # Only now, so that the cluster's workers cannot have inherited it.
    os.environ["MLFLOW_TRACKING_PASSWORD"] = "pass" + "word-of-the-test"
    status = main([*sys.argv[1:], "--address", cluster.address])
    cluster.shutdown()
sys.exit(status)
"""


def test_on_a_cluster_no_gpus_means_the_cpu_and_the_driver_alone_writes_sqlite(sweep, tmp_path):
    options = "--seeds=1", "--gpus=0", "--train.device=auto", "--train.max_steps=2"
    finish(sweep("variants: {plain: {}}", *options, program=("-c", ON_A_CLUSTER)), tmp_path)
    config = load_config(tmp_path / "out/trials/plain-seed0/config.yaml")
    assert (config.train.device, config.tracking.uri) == ("cpu", None)
    assert tracked(tmp_path) == ("FINISHED", [("plain-seed0", "FINISHED")])
    files = (path for path in tmp_path.rglob("*") if path.is_file())
    assert not any(b"password-of-the-test" in path.read_bytes() for path in files)
