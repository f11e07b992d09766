"""glibc's allocator. By default it maps each large tensor anew, which costs a fault a page."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
TRIM_THRESHOLD, MMAP_THRESHOLD, MMAP_MAX = -1, -3, -4
USUAL = {TRIM_THRESHOLD: 64 << 20, MMAP_THRESHOLD: 32 << 20, MMAP_MAX: 65536}
"""Where glibc's own tuning ends up in a process that uses large blocks."""


def set_options(options: dict[int, int]) -> None:
    for option, value in options.items() if GLIBC else ():
        GLIBC.mallopt(option, value)  # type: ignore[union-attr]


@contextmanager
def keep_freed_memory(all_of_it: bool = False) -> Iterator[None]:
    """Reuses large blocks. It affects the whole process, so `scnet.load` never calls it.

    The end of the heap still goes back to the system once 2 GB are free there, unless `all_of_it`.
    """
    set_options({MMAP_MAX: 0, TRIM_THRESHOLD: -1 if all_of_it else 2**31 - 1})
    try:
        yield
    finally:
        set_options(USUAL)


def return_freed_memory() -> None:
    if GLIBC:
        GLIBC.malloc_trim(0)
