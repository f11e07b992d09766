"""PRCC. Cameras A and B saw one outfit, and camera C another. A is the gallery."""

from pathlib import Path

from scnet.data.prepare.layouts.records import Found, Layout, amend, by_name
from scnet.data.protocol import Protocol, Setting


def read(root: Path) -> Found:
    train = r"(?P<identity>\d+)/(?P<camera>[ABC])_[^/]+$"
    found = by_name(root, {"train": "train"}, train, "092/A_cropped_rgb010.jpg")
    yield from amend(found, lambda record: labels(str(record.camera).upper()))
    for camera, split in ("B", "query"), ("C", "query"), ("A", "gallery"):
        test = r"(?P<identity>\d+)/[^/]+$"
        found = by_name(root, {split: f"test/{camera}"}, test, "001/cropped_rgb010.jpg")
        yield from amend(found, lambda _: labels(camera))  # noqa: B023 (used up in this turn)


def labels(camera: str) -> dict[str, str]:
    return {"camera": camera, "outfit": "2" if camera == "C" else "1"}


LAYOUT = Layout(
    "prcc",
    ("train", "test/A", "test/B", "test/C"),
    read,
    Protocol(
        (
            Setting("same_clothes", cameras=("A", "B")),
            Setting("cloth_changing", cameras=("A", "C")),
            Setting("same_clothes_single_shot", cameras=("A", "B"), single_shot=True),
            Setting("cloth_changing_single_shot", cameras=("A", "C"), single_shot=True),
        )
    ),
    {"train": (150, 17896), "query": (71, 3873 + 3543), "gallery": (71, 3384)},
    "`val` is not used, since it shows the training identities, and nor is `sketch`",
)
