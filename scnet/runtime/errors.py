"""The base errors, which `scnet.errors` gives their public names."""

from .redaction import redacted


class ScnetError(Exception):
    """The work could not go on. The message names the cause."""

    status = 1
    on_all_ranks = False
    """Whether every rank of the job raises this same error."""

    def __init__(self, message: str) -> None:
        super().__init__(redacted(message))


class UserError(ScnetError):
    """Something that the user gave is wrong. The message names the cause and the fix."""

    status = 2
