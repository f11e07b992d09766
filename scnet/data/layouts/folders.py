"""A plain folder for each person, at the top or inside folders named for splits."""

import unicodedata
from pathlib import Path

from scnet.data.layouts.records import (
    MASK_FOLDERS,
    SPLIT_NAMES,
    Found,
    Layout,
    Problem,
    Record,
    printable,
    walk,
)


def read(root: Path) -> Found:
    has_splits = any(entry.name.lower() in SPLIT_NAMES for entry in root.iterdir())
    for path in walk(root):
        folders = path.split("/")[:-1]
        if folders and folders[0].lower() in MASK_FOLDERS:
            continue
        split = SPLIT_NAMES.get(folders.pop(0).lower()) if has_splits and folders else None
        if folders and (split or not has_splits):
            yield Record(path, split, unicodedata.normalize("NFC", printable(folders[0])))
        else:
            yield Problem(path, f"is not in a folder {'SPLIT/' if has_splits else ''}PERSON")


LAYOUT = Layout("folders", (), read)
