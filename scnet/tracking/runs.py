"""Tracking a run from beside the loop, so that a slow or absent server never holds up a step."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Event, Thread

from scnet.config import Config
from scnet.console import say, warn
from scnet.errors import ScnetError, StoppedError, UserError
from scnet.runtime.redaction import public_uri
from scnet.storage.history import History
from scnet.tracking.uri import describe

SEND_EVERY = 10
FIRST_ANSWER = 3
"""Seconds that a run waits to hear whether the store refuses it."""


@contextmanager
def tracked(
    config: Config, run_id: str, fingerprint: str, history: History, files: list[Path]
) -> Iterator[Callable[[], None]]:
    """Sends the history as it grows, then the block's outcome and, if it ended well, `files`.

    Yields a function that marks the run as failed, for when the block will never end.
    """
    if config.tracking.uri is None:
        yield lambda: None
        return
    # Untracked runs need no MLflow.
    from scnet.tracking.client import is_refusal
    from scnet.tracking.mirror import Mirror

    mirror, uri = Mirror(config, run_id, fingerprint, history), config.tracking.uri
    tried, over, refusals = Event(), Event(), list[str]()

    def keep_sending() -> None:
        failing = False
        while not over.is_set():
            try:
                mirror.send_history()
                failing = False
            except Exception as error:
                if is_refusal(error):
                    refusals.append(describe(error, uri))
                    if tried.is_set():
                        warn(f"MLflow refuses this run, which trains on: {refusals[0]}")
                    return
                if not failing:
                    warn(f"tracking fails for now, and will catch up: {describe(error, uri)}")
                failing = True
            finally:
                tried.set()
            over.wait(SEND_EVERY)

    def close(status: str) -> None:
        over.set()
        sender.join()
        finished = status == "FINISHED"
        try:
            mirror.close(status, files if finished else [])
            say(f"MLflow run {mirror.mlflow_id} in {public_uri(mirror.client.tracking_uri)}")
        except Exception as error:
            cause = describe(error, uri)
            again = "Nothing is lost: the same command again sends what is missing."
            if finished and config.tracking.register:
                raise ScnetError(
                    f"The model is saved, but not registered: {cause}\n{again}"
                ) from None
            if finished and is_refusal(error):
                raise ScnetError(f"The model is saved, but not tracked: {cause}\n{again}") from None
            warn(f"tracking failed: {cause}\n{again}")

    sender = Thread(target=keep_sending, daemon=True)
    sender.start()
    tried.wait(FIRST_ANSWER)
    tried.set()
    if refusals:
        raise UserError(f"MLflow refuses this run: {refusals[0]}")
    try:
        yield lambda: close("FAILED")
    except BaseException as error:
        close("KILLED" if isinstance(error, StoppedError | KeyboardInterrupt) else "FAILED")
        raise
    close("FINISHED")
