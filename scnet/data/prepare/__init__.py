"""All that meets users' files: layouts, masks, human parsers and the checks of a data set."""

from scnet.data.prepare.pipeline import prepare

__all__ = ["prepare"]
