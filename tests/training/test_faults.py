import multiprocessing
import random
import resource
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from functools import partial

import psutil
import pytest

from scnet.distributed import process_group
from scnet.distributed.launch import on_local_ranks
from scnet.errors import ScnetError, UserError
from scnet.training import train
from scnet.training.checkpoints import Checkpoints

LONG = {"train.epochs": 10, "train.checkpoint_every": 4, "train.timeout": 5}


def newest_step(run):
    paths = Checkpoints(run / "checkpoints").paths()
    return int(paths[0].stem.removeprefix("step-")) if paths else 0


@contextmanager
def under_way(config, run, nproc):
    """A job that has written a checkpoint of its own, and the processes that are its ranks."""
    words = ["-m", "scnet", "train", "--config", config, "--out", run, f"--nproc={nproc}"]
    before, ranks = newest_step(run), []
    job = psutil.Popen([sys.executable, *words], stderr=subprocess.PIPE, text=True)
    try:
        while newest_step(run) == before:
            assert job.poll() is None, job.stderr.read()
            time.sleep(0.01)
        ranks = [child for child in job.children() if "spawn_main" in " ".join(child.cmdline())]
        yield job, ranks
    finally:
        for process in job, *ranks:
            with suppress(psutil.NoSuchProcess):
                process.kill()


def ending(job):
    errors = job.communicate(timeout=120)[1]
    assert "Traceback" not in errors, errors
    return job.returncode, errors


def test_two_ranks_come_through_every_kind_of_end_on_the_same_bits(tiny, tiny_file, tmp_path):
    config, run = tiny_file(LONG), tmp_path / "run"

    with under_way(config, run, 2) as (job, ranks):
        ranks[1].send_signal(signal.SIGUSR1)  # one rank's warning stops both
        status, errors = ending(job)
        assert status == 75 and f"Stopped at step {newest_step(run)}." in errors

    for harm in psutil.Process.kill, psutil.Process.suspend:
        with under_way(config, run, 2) as (job, ranks):
            harm(ranks[1])
            status, errors = ending(job)
            assert status == 1 and "same command resumes" in errors

    with under_way(config, run, 2) as (job, ranks):
        job.kill()
        ending(job)  # returns once the ranks, which share its stderr, are gone too

    assert newest_step(run) < 90
    for folder in run, tmp_path / "unbroken":
        train(tiny(LONG), folder, nproc=2)
    assert (run / "model.safetensors").read_bytes() == (
        tmp_path / "unbroken/model.safetensors"
    ).read_bytes()


def test_twenty_kills_at_random_moments_end_on_the_bits_of_an_unbroken_run(tiny, tmp_path):
    config, run = tiny({"train.epochs": 14, "train.checkpoint_every": 1}), tmp_path / "run"
    processes, chance, cut_saves = multiprocessing.get_context("forkserver"), random.Random(0), 0
    processes.set_forkserver_preload(["scnet.training.run", "nvidia.dali"])  # for quick restarts
    for kill in range(20):
        before, job = newest_step(run), processes.Process(target=train, args=(config, run))
        job.start()
        while job.is_alive() and newest_step(run) == before:
            time.sleep(0.001)
        time.sleep(chance.uniform(0, 0.05))
        while kill % 2 and job.is_alive() and not any(run.glob("checkpoints/.*")):
            pass
        job.kill()
        job.join()
        assert job.exitcode == -signal.SIGKILL
        cut_saves += any(run.glob("checkpoints/.*"))
    assert cut_saves >= 3
    for folder in run, tmp_path / "unbroken":
        train(config, folder)
    assert (run / "model.safetensors").read_bytes() == (
        tmp_path / "unbroken/model.safetensors"
    ).read_bytes()
    assert len(list(run.glob("checkpoints/*"))) == 2


def wait_for_a_straggler(config, placement):
    process_group.LEAST_PATIENCE = 15
    with process_group.join(config.train, placement) as ranks:
        time.sleep(0 if ranks.is_main else 600)
        ranks.any(False)


def test_a_rank_that_lives_but_never_arrives_ends_the_job(tiny):
    with pytest.raises(ScnetError, match="has not caught up in 15 s"):
        on_local_ranks(2, partial(wait_for_a_straggler, tiny({"train.timeout": 3})))


@pytest.mark.parametrize(
    ("number", "nproc"), [(signal.SIGTERM, 1), (signal.SIGINT, 1), (signal.SIGINT, 2)]
)
def test_a_signal_saves_the_very_step_and_leaves(tiny_file, tmp_path, number, nproc):
    with under_way(tiny_file(LONG), tmp_path / "run", nproc) as (job, ranks):
        for process in job, *ranks:  # as a terminal sends Ctrl-C
            process.send_signal(number)
        status, errors = ending(job)
    assert status == 75 and f"Stopped at step {newest_step(tmp_path / 'run')}." in errors


@pytest.mark.parametrize("harm", [lambda data: data[:-9], lambda data: data[:-9] + b"corrupted"])
def test_a_damaged_checkpoint_falls_back_to_the_one_before(tiny, finished, tmp_path, capsys, harm):
    run = shutil.copytree(finished, tmp_path / "run")
    newest = run / "checkpoints/step-000000018.safetensors"
    newest.write_bytes(harm(newest.read_bytes()))
    train(tiny(), run)
    errors = capsys.readouterr().err
    assert f"{newest} is damaged" in errors and "resuming from step 12" in errors
    assert (run / "model.safetensors").read_bytes() == (finished / "model.safetensors").read_bytes()
    assert Checkpoints(newest.parent).newest().step == 18


def test_a_run_whose_checkpoints_are_all_damaged_is_not_started_over(tiny, finished, tmp_path):
    run = shutil.copytree(finished, tmp_path / "run")
    for path in run.glob("checkpoints/*"):
        path.write_bytes(b"")
    with pytest.raises(UserError, match="Every checkpoint"):
        train(tiny(), run)


def test_a_disk_that_fills_keeps_the_last_good_checkpoint(tiny, tmp_path):
    train(tiny({"train.max_steps": 6}), tmp_path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, limits[1]))
    try:
        with pytest.raises(ScnetError, match=r"Step 12 could not be saved.*step-000000006"):
            train(tiny(), tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.name for path in (tmp_path / "checkpoints").iterdir()] == [
        "step-000000006.safetensors"
    ]
    assert Checkpoints(tmp_path / "checkpoints").newest().step == 6
