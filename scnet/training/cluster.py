"""Joining the other ranks of a job, under any launcher, and noticing when one is gone."""

import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from threading import Event, Thread, Timer
from typing import Any

import torch
import torch.distributed as dist

from scnet.config import TrainConfig
from scnet.console import console
from scnet.device import pick_device
from scnet.errors import LostRankError, ScnetError, UserError
from scnet.ranks import ALONE, Ranks
from scnet.training.interface import pick_interface
from scnet.training.launch import LOOPBACK, Placement
from scnet.training.signals import handling

BEAT = 0.25
GRACE = 5
"""Once a rank is lost, the seconds that the others get to stop, and again for their last words."""
PATIENCE = 5
"""Ranks that are alive are waited for this many times `train.timeout`: they may be compiling."""
LEAST_PATIENCE = 60

last_words: list[Callable[[], None]] = []
"""Called before a rank that is stuck in a collective is ended by force."""


@dataclass
class Pulse:
    """A collective of its own, several times a second, on a thread of its own.

    The step's collectives cannot tell a slow rank from a dead one, and inside a CUDA graph they
    have no timeout at all.
    """

    group: Any
    timeout: float
    done: bool = False
    failed: bool = False

    def __post_init__(self) -> None:
        self.lost, self.left = Event(), Event()
        self.thread = Thread(target=self.beat, daemon=True)
        self.thread.start()

    def error(self) -> LostRankError:
        return LostRankError(
            f"Another rank has failed, died or been out of reach for {self.timeout:g} s "
            "(train.timeout). The same command resumes from the last checkpoint."
        )

    def beat(self) -> None:
        with suppress(RuntimeError):
            while True:
                votes = torch.tensor([not self.done, self.failed], dtype=torch.int32)
                dist.all_reduce(votes, group=self.group)
                working, failed = votes.tolist()
                if not working:
                    return
                if failed:
                    break
                time.sleep(BEAT)
        self.lost.set()
        if not self.left.wait(GRACE):
            print(f"error: {self.error()}", file=sys.stderr, flush=True)
            Timer(GRACE, os._exit, [LostRankError.status]).start()
            for speak in last_words:
                speak()
            os._exit(LostRankError.status)

    def leave(self, failed: bool) -> None:
        """Returns once all ranks have left, or one is known to be lost."""
        self.done, self.failed = True, failed
        self.left.set()
        self.thread.join()


def take_gpu(placement: Placement) -> None:
    # Slurm can show each task just its own GPU.
    count = torch.cuda.device_count()
    if placement.local_rank >= count and not (count == 1 and "SLURM_LOCALID" in os.environ):
        raise UserError(
            f"This node has {count} GPUs, too few for its ranks. Start one for each GPU."
        )
    torch.cuda.set_device(placement.local_rank % count)


def meet(backend: str, placement: Placement, timeout: timedelta) -> None:
    rank, size = placement.rank, placement.size
    store, *_ = next(dist.rendezvous(placement.meeting, rank, size, timeout=timeout))
    store.set_timeout(timeout)
    os.environ.setdefault("GLOO_SOCKET_IFNAME", pick_interface(store, placement))
    store = dist.PrefixStore("scnet", store)
    dist.init_process_group(backend, timeout=timeout, world_size=size, rank=rank, store=store)


@contextmanager
def join(config: TrainConfig, placement: Placement) -> Iterator[Ranks]:
    gpu = pick_device(config.device).type == "cuda"
    backend = "nccl" if gpu else "gloo"
    if placement.size == 1 and config.engine == "ddp":
        yield ALONE
        return
    if gpu:
        take_gpu(placement)
    if placement.size == 1:  # DeepSpeed wants a process group all the same
        os.environ.setdefault("GLOO_SOCKET_IFNAME", LOOPBACK)
        os.environ.setdefault("NCCL_SOCKET_IFNAME", LOOPBACK)
        dist.init_process_group(backend, store=dist.HashStore(), rank=0, world_size=1)
        try:
            yield ALONE
        finally:
            dist.destroy_process_group()
        return

    timeout = timedelta(seconds=config.timeout)
    patience = max(PATIENCE * timeout, timedelta(seconds=LEAST_PATIENCE))
    try:
        # Python runs no handler while torch waits for the others, and nothing needs saving yet.
        with handling(signal.SIG_DFL, signal.SIGTERM, signal.SIGINT):
            meet(backend, placement, patience)
            ranks = Ranks(placement.rank, placement.size, dist.new_group(None, patience, "gloo"))
            pulse = Pulse(dist.new_group(None, timeout, "gloo"), config.timeout)
    except (RuntimeError, ValueError, OSError) as error:
        raise ScnetError(
            f"The {placement.size} ranks could not meet: {str(error).splitlines()[0]}\n"
            "Check MASTER_ADDR, MASTER_PORT and GLOO_SOCKET_IFNAME, and that all ranks started."
        ) from None

    console.quiet, failed = not ranks.leads, True
    try:
        yield ranks
        failed = False
    except ScnetError as error:
        failed = not error.on_all_ranks
        raise
    except RuntimeError as error:
        if pulse.lost.wait(GRACE / 2):
            raise pulse.error() from None
        if "Timed out waiting" in str(error):  # gloo's words
            raise ScnetError(
                f"Another rank lives, but has not caught up in {patience.total_seconds():g} s. "
                "Raise train.timeout if it is only slow. The same command resumes."
            ) from None
        raise
    finally:
        console.quiet = False
        pulse.leave(failed)
        if not pulse.lost.is_set():
            torch.compiler.reset()  # NCCL cannot shut down while a CUDA graph holds its calls
            dist.destroy_process_group()
