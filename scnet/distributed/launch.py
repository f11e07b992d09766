"""Which rank this process is, and starting several on this machine. Imports no torch."""

import multiprocessing
import os
import signal
import sys
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from itertools import chain, repeat
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event, Thread, Timer
from typing import cast

from scnet.distributed.signals import handling
from scnet.errors import LostRankError, StoppedError, UserError

LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"
LAST_WAIT = 15
"""Seconds that the other ranks get to end, once one has failed."""
LAUNCHERS = (
    ("RANK", "WORLD_SIZE", "LOCAL_RANK"),  # torchrun, deepspeed
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID"),
)


@dataclass(frozen=True)
class Placement:
    rank: int = 0
    size: int = 1
    local_rank: int = 0
    rendezvous: str = "env://"
    host: str = "127.0.0.1"
    """An address on the network over which the ranks talk."""

    @classmethod
    def from_launcher(cls) -> "Placement":
        for rank, size, local_rank in LAUNCHERS:
            if rank in os.environ and size in os.environ:
                return cls(
                    int(os.environ[rank]),
                    int(os.environ[size]),
                    int(os.environ.get(local_rank, 0)),
                    host=os.environ.get("MASTER_ADDR", cls.host),
                )
        return cls()


def start_rank(threads: int) -> None:
    os.environ.setdefault("OMP_NUM_THREADS", str(threads))
    os.environ |= {"GLOO_SOCKET_IFNAME": LOOPBACK, "NCCL_SOCKET_IFNAME": LOOPBACK}
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent passes Ctrl-C on
    Thread(target=end_with_parent, daemon=True).start()


def end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)


def on_local_ranks[Result](count: int, work: Callable[[Placement], Result]) -> Result:
    """Calls `work` in `count` new processes that meet over loopback. Returns rank 0's result."""
    if Placement.from_launcher().size > 1:
        raise UserError("A launcher has started the ranks already. Leave `--nproc` out.")
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    spawn, others = multiprocessing.get_context("spawn"), set(multiprocessing.active_children())
    answers = chain([signal.SIGTERM], repeat(signal.SIGKILL))
    signalled = Event()

    def send(number: int) -> None:
        for rank in set(multiprocessing.active_children()) - others:
            os.kill(cast(int, rank.pid), number)

    def pass_on(number: int, frame: object) -> None:
        signalled.set()
        send(next(answers) if number == signal.SIGINT else signal.SIGTERM)

    # A rank that is frozen, or waits to meet one that has failed, would never end by itself.
    deadline = Timer(LAST_WAIT, send, [signal.SIGKILL])
    with (
        TemporaryDirectory() as folder,
        handling(pass_on, signal.SIGINT, signal.SIGTERM, signal.SIGUSR1),
        ProcessPoolExecutor(count, spawn, start_rank, (max(1, cores // count),)) as pool,
    ):
        meeting = Path(folder, "meeting").as_uri()
        jobs = [pool.submit(work, Placement(rank, count, rank, meeting)) for rank in range(count)]
        wait(jobs, return_when=FIRST_EXCEPTION)
        deadline.start()
    deadline.cancel()
    errors = [error for job in jobs if (error := job.exception())]
    if causes := [e for e in errors if not isinstance(e, LostRankError | BrokenProcessPool)]:
        raise causes[0]
    if errors and signalled.is_set():
        raise StoppedError("Stopped. The same command resumes from the last checkpoint.")
    if errors:
        raise LostRankError("A rank has died. The same command resumes from the last checkpoint.")
    return jobs[0].result()
