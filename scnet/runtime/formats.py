"""The header that every stored format carries: its name and its version."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .errors import UserError


@dataclass(frozen=True)
class Format:
    """A JSON header that says which kind of file it heads, and in which version."""

    name: str
    version: int
    required: tuple[str, ...] = ()
    """The fields that every version has."""

    def dumps(self, fields: dict[str, Any]) -> str:
        return json.dumps({"format": self.name, "version": self.version, **fields}, indent=2)

    def loads(self, text: str | bytes, source: Path) -> dict[str, Any]:
        """The fields that `dumps` was given. Raises ValueError for any other text."""
        match json.loads(text):
            case {"format": self.name, "version": int(version), **fields}:
                if version > self.version:
                    raise UserError(
                        f"{source} is in version {version} of the {self.name} format, and this "
                        f"release reads up to version {self.version}. Upgrade scnet-reid."
                    )
                if missing := [name for name in self.required if name not in fields]:
                    raise ValueError(f"it lacks `{missing[0]}`")
                return {str(key): value for key, value in fields.items()}
        raise ValueError(f"it has no {self.name} header")
