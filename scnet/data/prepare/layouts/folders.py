"""A plain folder for each person, at the top or inside folders named for splits."""

import unicodedata
from pathlib import Path

from scnet.data.prepare.layouts.records import (
    SPLIT_NAMES,
    Found,
    Layout,
    Problem,
    Record,
    printable,
)
from scnet.data.prepare.walk import data_folders, walk


def is_split_up(root: Path) -> bool:
    """Whether the top folders are splits. One person among others may well be called Val."""
    folders = data_folders(root)
    named = [folder for folder in folders if folder.name.lower() in SPLIT_NAMES]
    nested = [SPLIT_NAMES[folder.name.lower()] for folder in named if data_folders(folder)]
    return "train" in nested or 2 * len(named) + bool(nested) > len(folders)


def read(root: Path) -> Found:
    has_splits = is_split_up(root)
    for path in walk(root, photos=True):
        folders = path.split("/")[:-1]
        split = SPLIT_NAMES.get(folders.pop(0).lower()) if has_splits and folders else None
        if folders and (split or not has_splits):
            yield Record(path, split, unicodedata.normalize("NFC", printable(folders[0])))
        else:
            yield Problem(path, f"is not in a folder {'SPLIT/' if has_splits else ''}PERSON")


LAYOUT = Layout("folders", (), read)
