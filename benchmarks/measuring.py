"""Clocks and memory gauges, for a call and for a whole command."""

import multiprocessing
import subprocess
import sys
import time
import timeit
from argparse import ArgumentParser
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from statistics import median
from typing import NamedTuple

import psutil


class Cost(NamedTuple):
    seconds: float
    gigabytes: float
    """The peak of the processes' own memory, added up. Mapped files are not counted."""

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.gigabytes:.1f} GB"


def seconds(call: Callable[[], object], repeats: int = 1) -> float:
    """Of one call or, with repeats, their median after one more that warms up."""
    return median(timeit.repeat(call, number=1, repeat=repeats + (repeats > 1))[-repeats:])


def in_turns(clocks: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    """Each one's median seconds, after a round to warm up. A busy machine slows them all alike."""
    found = [{name: clock() for name, clock in clocks.items()} for _ in range(1 + rounds)]
    return {name: median(each[name] for each in found[1:]) for name in clocks}


def new_process() -> ProcessPoolExecutor:
    """It inherits no settings, caches or memory."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def apart[Result](call: Callable[[], Result]) -> Result:
    with new_process() as process:
        return process.submit(call).result()


def measure(*words: object, status: int = 0) -> Cost:
    """Of a scnet command, from its start to its exit."""
    began, peak = time.perf_counter(), 0
    job = psutil.Popen([sys.executable, "-m", "scnet", *map(str, words)], stdout=subprocess.DEVNULL)
    while job.poll() is None:
        with suppress(psutil.Error):
            readings = [process.memory_info() for process in [job, *job.children(recursive=True)]]
            peak = max(peak, sum(memory.rss - memory.shared for memory in readings))
        time.sleep(0.05)
    assert job.returncode == status
    return Cost(time.perf_counter() - began, peak / 1e9)


def read_scales(description: str | None) -> list[float]:
    """The command line of a benchmark that takes nothing else."""
    parser = ArgumentParser(description=description)
    parser.add_argument(
        "--scales", type=float, nargs="+", default=[0.01, 1], help="times DeepChange's images"
    )
    return parser.parse_args().scales
