"""A run's curves, as one JSON object a line. Trackers and reports read them from here."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scnet.errors import UserError
from scnet.storage.files import write_text

type Recorder = Callable[[int, dict[str, float]], None]
"""Takes a step and what was measured at it."""
type Watcher = Callable[[int, dict[str, float]], bool]
"""Takes the same, and says whether the run should save and stop."""


@dataclass(frozen=True)
class History:
    path: Path

    def add(self, step: int, values: dict[str, float]) -> None:
        with self.path.open("a", encoding="utf-8") as file:
            file.write(json.dumps({"step": step, "time": time.time(), **values}) + "\n")

    def read(self, offset: int = 0) -> tuple[list[dict[str, Any]], int]:
        """The whole lines from a byte offset on, and the offset after them."""
        if not self.path.exists():
            return [], offset
        with self.path.open("rb") as file:
            file.seek(offset)
            lines = [line for line in file if line.endswith(b"}\n")]
        try:
            return [json.loads(line) for line in lines], offset + sum(map(len, lines))
        except ValueError as error:
            raise UserError(f"{self.path} is damaged: {error}. Remove that line.") from None

    def rewind(self, step: int) -> None:
        """Forgets what a run that resumes will do again: later steps, and this one's validation."""
        kept = (
            json.dumps(record) + "\n"
            for record in self.read()[0]
            if record["step"] + any(key.startswith("val/") for key in record) <= step
        )
        write_text(self.path, "".join(kept))
