"""One store or several, with their rows numbered through."""

import hashlib
import io
import re
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

from scnet.data.store import Store
from scnet.errors import UserError


@cache
def blank_mask() -> np.ndarray:
    Image.new("L", (8, 8)).save(file := io.BytesIO(), "PNG")
    return np.frombuffer(file.getvalue(), np.uint8)


class Stores:
    """`named` has each under the prefix of its scores: "" for one, and "NAME/" for several."""

    def __init__(self, paths: Sequence[str | Path]) -> None:
        if not paths:
            raise UserError("Name the data with `--data.store STORE`, made by `scnet prepare`.")
        self.named: dict[str, Store] = {}
        self._starts = [0]
        for number, path in enumerate(paths, 1):
            store = Store(path, self._starts[-1])
            if twins := [s for s in self.named.values() if s.fingerprint == store.fingerprint]:
                raise UserError(f"{twins[0].path} and {path} hold the same data. Name it once.")
            name = re.sub(r"[^\w-]", "_", Path(path).resolve().name)
            name += f"-{number}/" if f"{name}/" in self.named else "/"
            self.named[name if len(paths) > 1 else ""] = store
            self._starts.append(self._starts[-1] + len(store.index))
        joined = "".join(store.fingerprint for store in self.named.values())
        self.fingerprint = hashlib.sha256(joined.encode()).hexdigest()[:32] if paths[1:] else joined

    def owners(self, rows: Sequence[int] | np.ndarray) -> np.ndarray:
        """The number of each row's store."""
        return np.searchsorted(self._starts, rows, "right") - 1

    def encoded(self, column: str, rows: Iterable[int]) -> list[np.ndarray]:
        """As a store's. An image with no mask gets one that is all background."""
        stores, rows = list(self.named.values()), list(rows)
        owners = self.owners(rows)
        files = (stores[n].encoded(column, [row])[0] for n, row in zip(owners, rows, strict=True))
        return [file if len(file) else blank_mask() for file in files]
