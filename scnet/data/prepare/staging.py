"""Putting a new store in its place, whole or not at all."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from scnet.data.prepare.walk import is_clutter
from scnet.data.store import HEADER
from scnet.errors import UserError
from scnet.storage.files import flush

STORE_FILE = re.compile(r"store\.json|index\.arrow|shard-\d+\.arrow")


def contents(folder: Path) -> list[Path]:
    """With the header last."""
    entries = (entry for entry in folder.iterdir() if not is_clutter(entry.name))
    return sorted(entries, key=lambda entry: entry.name == HEADER)


def check_target(store: Path, overwrite: bool) -> None:
    if not store.exists() or (store.is_dir() and not contents(store)):
        return
    if not (store / HEADER).exists() or not all(
        STORE_FILE.fullmatch(entry.name) for entry in contents(store)
    ):
        raise UserError(f"{store} exists and holds other things than a store. Name a new folder.")
    if not overwrite:
        raise UserError(f"{store} is a store already. Give `--overwrite` to replace it.")


@contextmanager
def staged(store: Path, overwrite: bool) -> Iterator[Path]:
    """Yields a folder whose files become the store only if the block ends well.

    A folder that exists keeps its place: it may be a mount point, or the current one.
    """
    store.parent.mkdir(parents=True, exist_ok=True)
    home = store if store.exists() else store.parent
    with TemporaryDirectory(".partial", f".{store.name[:40]}.", home) as scratch:
        (new := Path(scratch, "new")).mkdir()
        yield new
        check_target(store, overwrite)  # another job may have written it since
        if not store.exists():
            new.rename(store)
        else:
            moves = [(old, Path(scratch, old.name)) for old in reversed(contents(store))]
            with ExitStack() as undo:
                for source, target in moves + [(file, store / file.name) for file in contents(new)]:
                    undo.callback(source.rename(target).rename, source)
                undo.pop_all()
        flush(home)
