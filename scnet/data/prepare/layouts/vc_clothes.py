"""VC-Clothes. People keep their clothes between cameras 2 and 3, and change them for camera 4."""

from pathlib import Path

from scnet.data.prepare.layouts.records import Found, Layout, by_name
from scnet.data.protocol import GENERAL, Protocol, Setting

SPLITS = ("train", "query", "gallery")


def read(root: Path) -> Found:
    return by_name(
        root,
        {split: split for split in SPLITS},
        r"(?P<identity>\d+)-0*(?P<camera>\d+)-(?P<outfit>\d+)-\d+\.",
        "0227-02-01-05.jpg",
    )


LAYOUT = Layout(
    "vc-clothes",
    SPLITS,
    read,
    Protocol(
        (
            GENERAL,
            Setting("cloth_changing", cameras=("3", "4")),
            Setting("same_clothes", cameras=("2", "3")),
        )
    ),
    {"train": (256, None), "gallery": (256, None), "all": (512, 19060)},
)
