"""DeepChange. The tracklet takes the camera's place in scoring, and a day stands for an outfit."""

from pathlib import Path

from scnet.data.prepare.layouts.records import Found, Layout, Problem, by_name, list_lines
from scnet.data.prepare.walk import child, stem
from scnet.data.protocol import GENERAL, Protocol

FOLDERS = {
    "train": "train-set",
    "val_query": "val-set-query",
    "val_gallery": "val-set-gallery",
    "query": "test-set-query",
    "gallery": "test-set-gallery",
}
NAME = r"(?:.*/)?p(?P<identity>\d+)_c(?P<camera>\d+)_(?P<outfit>\d{8})_"
EXAMPLE = "p0702_c13_20200813_154757_000038_bbox.jpg"


def key(path: str) -> str:
    return stem(path.rpartition("/")[2])


def read(root: Path) -> Found:
    for split, folder in FOLDERS.items():
        if split != "train" and not child(root, folder):
            continue
        listing = f"{folder}-bbox.txt"
        rows = (line.partition(",") for line in list_lines(root, listing))
        tracklets = {key(name.strip()): tracklet.strip() for name, _, tracklet in rows}
        for item in by_name(root, {split: folder}, NAME, EXAMPLE):
            if isinstance(item, Problem):
                yield item
            elif tracklet := tracklets.pop(key(item.path), None):
                yield item._replace(tracklet=tracklet)
            else:
                yield Problem(item.path, f"has no tracklet in {listing}")
        yield from (
            Problem(f"{folder}/{name}", f"is in {listing}, but does not exist")
            for name in tracklets
        )


LAYOUT = Layout(
    "deepchange",
    ("train-set", "test-set-query", "test-set-gallery"),
    read,
    Protocol((GENERAL,), view="tracklet"),
    {
        "train": (450, 75083),
        "val_query": (150, 4976),
        "val_gallery": (150, 17865),
        "query": (521, 17527),
        "gallery": (521, 62956),
    },
)
