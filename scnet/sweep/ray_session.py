"""Connecting to a Ray cluster, or starting a Ray that stays on this machine."""

import io
import logging
import os
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

from scnet.distributed.launch import LOOPBACK
from scnet.errors import UserError, require_extra

QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_WARN_INSUFFICENT_RESOURCE_THRESHOLD_S": "inf",
}
LOCAL = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, what makes Ray bind to loopback
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),  # one for all sweeps: Ray reads it once in a process
}


@contextmanager
def environment(values: dict[str, str]) -> Iterator[None]:
    before = dict(os.environ)
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            del os.environ[name]
        os.environ.update({name: before[name] for name in values if name in before})


@contextmanager
def private_home() -> Iterator[None]:
    """Ray asks the clouds' metadata addresses where it is, unless its home has a cluster config.

    Ray Train also calls on whichever cluster the environment or Ray's temporary folder last named.
    """
    with TemporaryDirectory(ignore_cleanup_errors=True) as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        with environment({"HOME": home, "RAY_TMPDIR": home, "RAY_ADDRESS": ""}):
            yield


@contextmanager
def ray_session(address: str | None, out: Path, own_code: bool = False) -> Iterator[None]:
    require_extra("tune", "ray")
    for_workers = {
        "TORCHINDUCTOR_CACHE_DIR": os.environ.get("TORCHINDUCTOR_CACHE_DIR", f"{out}/compile-cache")
    }
    if own_code:  # it may lie in the current folder, and workers run in another
        for_workers["PYTHONPATH"] = os.pathsep.join(
            [str(Path.cwd()), os.environ.get("PYTHONPATH", "")]
        )
    with ExitStack() as stack:
        stack.enter_context(redirect_stdout(io.StringIO()))  # Tune has a banner even when quiet
        stack.enter_context(environment(QUIET))
        if address is None:
            stack.enter_context(environment(LOCAL))
            for_workers |= dict.fromkeys(("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"), LOOPBACK)
            for_workers["HOME"] = str(Path.home())
        import ray
        from ray._private import ray_constants

        if address is None:
            ray_constants.ENABLE_RAY_CLUSTER = False  # in case the caller has imported Ray already
            stack.enter_context(private_home())
        stack.callback(ray.shutdown)
        try:
            ray.init(
                address or "local",
                include_dashboard=False,
                log_to_driver=False,
                logging_level=logging.CRITICAL,
                runtime_env={"env_vars": for_workers},
            )
        except (ConnectionError, ValueError, ray.exceptions.RayError) as error:
            raise UserError(
                f"Ray could not be reached at {address or 'this machine'}: {error}"
            ) from None
        # Ray's own processes have started. This one goes on in the user's home.
        stack.enter_context(environment({"HOME": for_workers.get("HOME", str(Path.home()))}))
        yield
