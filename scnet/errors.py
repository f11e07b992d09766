"""Errors that the command line shows as a few lines, with no traceback."""

from collections.abc import Sequence
from importlib.util import find_spec

from scnet.runtime.errors import ScnetError as ScnetError
from scnet.runtime.errors import UserError as UserError


class StoppedError(ScnetError):
    """A signal asked the run to stop, and it has saved. The status is EX_TEMPFAIL: try again."""

    status = 75


class LostRankError(ScnetError):
    """Another rank is gone. The cause, if it had time to give one, is in that rank's error."""


def require_extra(extra: str, module: str) -> None:
    if not find_spec(module):
        raise UserError(
            f"This needs {module}, which is not installed. "
            f"In scnet's folder, run: pip install '.[{extra}]'"
        )


def listing(lines: Sequence[object], most: int | None = 10) -> str:
    """Indented lines for a message, cut after `most`."""
    shown = [f"  {line}" for line in lines[:most]]
    if len(lines) > len(shown):
        shown.append(f"  ... and {len(lines) - len(shown):,} more")
    return "\n".join(shown)


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
