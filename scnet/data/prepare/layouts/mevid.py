"""MEVID. Each row of a `track_*_info.txt` is a tracklet: a range of lines in `*_name.txt`."""

from collections.abc import Iterator
from pathlib import Path

from scnet.data.prepare.layouts.records import Layout, Problem, Record, Tracklet, list_lines
from scnet.data.prepare.walk import child, data_folders
from scnet.data.protocol import Protocol
from scnet.errors import UserError


def numbers(folder: Path, name: str) -> list[list[int]]:
    """The lists write whole numbers as floats."""
    try:
        return [[int(float(word)) for word in line.split()] for line in list_lines(folder, name)]
    except (ValueError, OverflowError) as error:
        raise UserError(f"{folder / name} must hold numbers: {error}.") from None


def read(root: Path) -> Iterator[Tracklet | Problem]:
    # The annotations are a download of their own, and unpack into a folder.
    lists = next((f for f in [root, *data_folders(root)] if child(f, "track_train_info.txt")), root)
    queries = {row for line in numbers(lists, "query_IDX.txt") for row in line}
    for part in "train", "test":
        names, table = list_lines(lists, f"{part}_name.txt"), f"track_{part}_info.txt"
        images = (child(root, f"bbox_{part}") or Path(f"bbox_{part}")).name
        for row, values in enumerate(numbers(lists, table)):
            if len(values) != 5 or values[0] < 0 or values[1] >= len(names):
                yield Problem(f"{table}, line {row + 1}", f"is not a range of {part}_name.txt")
            elif frames := names[values[0] : values[1] + 1]:
                split = "train" if part == "train" else "query" if row in queries else "gallery"
                identity, outfit, camera = map(str, values[2:])
                folder = f"{images}/{frames[0][:4]}"
                yield Tracklet(
                    Record(folder, split, identity, camera, outfit, f"{part}-{row}"), frames
                )


LAYOUT = Layout(
    "mevid", ("bbox_train", "bbox_test"), read, Protocol(video=True), {"train": (104, 6338)}
)
