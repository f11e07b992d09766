"""Joining the other ranks of a job, under any launcher."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import torch
import torch.distributed as dist

from scnet.config import TrainConfig
from scnet.console import console
from scnet.device import pick_device
from scnet.distributed.heartbeat import GRACE, Heartbeat
from scnet.distributed.interface import pick_interface
from scnet.distributed.launch import LOOPBACK, Placement
from scnet.distributed.ranks import SINGLE_RANK, Ranks
from scnet.distributed.signals import handling
from scnet.errors import ScnetError, UserError

PATIENCE = 5
"""Ranks that are alive are waited for this many times `train.timeout`: they may be compiling."""
LEAST_PATIENCE = 60


def take_gpu(placement: Placement) -> None:
    # Slurm can show each task just its own GPU.
    count = torch.cuda.device_count()
    if placement.local_rank >= count and not (count == 1 and "SLURM_LOCALID" in os.environ):
        raise UserError(
            f"This node has {count} GPUs, too few for its ranks. Start one for each GPU."
        )
    torch.cuda.set_device(placement.local_rank % count)


def init_process_group(backend: str, placement: Placement, timeout: timedelta) -> None:
    rank, size = placement.rank, placement.size
    store, *_ = next(dist.rendezvous(placement.rendezvous, rank, size, timeout=timeout))
    store.set_timeout(timeout)
    os.environ.setdefault("GLOO_SOCKET_IFNAME", pick_interface(store, placement))
    store = dist.PrefixStore("scnet", store)
    dist.init_process_group(backend, timeout=timeout, world_size=size, rank=rank, store=store)


@contextmanager
def join(config: TrainConfig, placement: Placement) -> Iterator[Ranks]:
    gpu = pick_device(config.device).type == "cuda"
    backend = "nccl" if gpu else "gloo"
    if placement.size == 1 and config.engine == "ddp":
        yield SINGLE_RANK
        return
    if gpu:
        take_gpu(placement)
    if placement.size == 1:  # DeepSpeed wants a process group all the same
        os.environ.setdefault("GLOO_SOCKET_IFNAME", LOOPBACK)
        os.environ.setdefault("NCCL_SOCKET_IFNAME", LOOPBACK)
        dist.init_process_group(backend, store=dist.HashStore(), rank=0, world_size=1)
        try:
            yield SINGLE_RANK
        finally:
            dist.destroy_process_group()
        return

    timeout = timedelta(seconds=config.timeout)
    patience = max(PATIENCE * timeout, timedelta(seconds=LEAST_PATIENCE))
    try:
        # Python runs no handler while torch waits for the others, and nothing needs saving yet.
        with handling(signal.SIG_DFL, signal.SIGTERM, signal.SIGINT):
            init_process_group(backend, placement, patience)
            ranks = Ranks(placement.rank, placement.size, dist.new_group(None, patience, "gloo"))
            heartbeat = Heartbeat(dist.new_group(None, timeout, "gloo"), config.timeout)
    except (RuntimeError, ValueError, OSError) as error:
        raise ScnetError(
            f"The {placement.size} ranks could not meet: {str(error).splitlines()[0]}\n"
            "Check MASTER_ADDR, MASTER_PORT and GLOO_SOCKET_IFNAME, and that all ranks started."
        ) from None

    console.quiet, failed = not ranks.is_main, True
    try:
        yield ranks
        failed = False
    except ScnetError as error:
        failed = not error.on_all_ranks
        raise
    except RuntimeError as error:
        if heartbeat.lost.wait(GRACE / 2):
            raise heartbeat.error() from None
        if "Timed out waiting" in str(error):  # gloo's words
            raise ScnetError(
                f"Another rank lives, but has not caught up in {patience.total_seconds():g} s. "
                "Raise train.timeout if it is only slow. The same command resumes."
            ) from None
        raise
    finally:
        console.quiet = False
        heartbeat.leave(failed)
        if not heartbeat.lost.is_set():
            torch.compiler.reset()  # NCCL cannot shut down while a CUDA graph holds its calls
            dist.destroy_process_group()
