"""Errors that the command line shows as a few lines, with no traceback."""

from collections.abc import Sequence
from importlib.util import find_spec


class ScnetError(Exception):
    """The work could not go on. The message names the cause."""

    status = 1


class UserError(ScnetError):
    """Something that the user gave is wrong. The message names the cause and the fix."""

    status = 2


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
