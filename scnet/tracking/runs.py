"""Tracking a run from beside the loop, so that a slow or absent server never holds up a step."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Event, Thread

from scnet.config import Config
from scnet.config.sources import without_password
from scnet.console import say, warn
from scnet.errors import StoppedError
from scnet.history import History

SEND_EVERY = 10


def brief(error: Exception) -> str:
    return without_password(str(error)).partition("\n")[0][:200]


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
    from scnet.tracking.mirror import Mirror  # untracked runs need no MLflow

    mirror, over = Mirror(config, run_id, fingerprint, history), Event()

    def keep_sending() -> None:
        failing = False
        while not over.is_set():
            try:
                mirror.send_history()
                failing = False
            except Exception as error:
                if not failing:
                    warn(f"tracking fails for now, and will catch up: {brief(error)}")
                failing = True
            over.wait(SEND_EVERY)

    def close(status: str) -> None:
        over.set()
        sender.join()
        try:
            mirror.close(status, files if status == "FINISHED" else [])
            say(without_password(f"MLflow run {mirror.mlflow_id} in {mirror.client.tracking_uri}"))
        except Exception as error:
            warn(
                f"tracking failed: {brief(error)}\n"
                "Nothing is lost: the same command again sends what is missing."
            )

    sender = Thread(target=keep_sending, daemon=True)
    sender.start()
    try:
        yield lambda: close("FAILED")
    except BaseException as error:
        close("KILLED" if isinstance(error, StoppedError | KeyboardInterrupt) else "FAILED")
        raise
    close("FINISHED")
