"""Clocks for a call, and for a whole command."""

import subprocess
import sys
import time
import timeit
from collections.abc import Callable
from contextlib import suppress
from statistics import median

import psutil


def seconds(call: Callable[[], object], repeats: int = 1) -> float:
    """The median."""
    return median(timeit.repeat(call, number=1, repeat=repeats))


def measure(*words: object) -> tuple[float, float]:
    """Seconds that a scnet command takes, and the peak of its processes' resident GB, added up."""
    began, peak = time.perf_counter(), 0
    job = psutil.Popen([sys.executable, "-m", "scnet", *map(str, words)], stdout=subprocess.DEVNULL)
    while job.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(p.memory_info().rss for p in [job, *job.children(recursive=True)]))
        time.sleep(0.05)
    assert job.returncode == 0
    return time.perf_counter() - began, peak / 1e9
