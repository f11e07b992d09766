"""Signals that ask a run to save and leave."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@contextmanager
def handling(
    handler: Callable[..., None] | signal.Handlers, *numbers: signal.Signals
) -> Iterator[None]:
    """Python lets the main thread alone handle signals, so in any other this does nothing."""
    main = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, handler) for number in numbers if main}
    try:
        yield
    finally:
        for number, previous in before.items():
            signal.signal(number, previous)


@dataclass
class StopRequest:
    """A signal handler that only takes note. A second Ctrl-C does not wait for the step."""

    made: bool = False
    interrupted: bool = False

    def __call__(self, number: int, frame: object) -> None:
        if number == signal.SIGINT:
            if self.interrupted:
                raise KeyboardInterrupt
            self.interrupted = True
        self.made = True
