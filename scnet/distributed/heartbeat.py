"""Noticing that another rank is gone, and ending this one."""

import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from threading import Event, Thread, Timer
from typing import Any

import torch
import torch.distributed as dist

from scnet.errors import LostRankError

BEAT = 0.25
GRACE = 5
"""Once a rank is lost, the seconds that the others get to stop, and again for the abort hooks."""

abort_hooks: list[Callable[[], None]] = []
"""Called before a rank that is stuck in a collective is ended by force."""


@dataclass
class Heartbeat:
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
            for hook in abort_hooks:
                hook()
            os._exit(LostRankError.status)

    def leave(self, failed: bool) -> None:
        """Returns once all ranks have left, or one is known to be lost."""
        self.done, self.failed = True, failed
        self.left.set()
        self.thread.join()
