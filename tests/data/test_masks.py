import io
import shutil

import numpy as np
import pytest
from PIL import Image

from scnet.data.labels import Label
from scnet.data.prepare import prepare
from scnet.data.prepare.masks import SCHEMES, read_indices, storable_mask
from scnet.data.prepare.scheme_check import choose_scheme
from scnet.errors import UserError
from scnet.runtime.images import BadFileError

LABELS = np.arange(12, dtype=np.uint8).reshape(3, 4)


def saved(labels, mode="L", kind="PNG", **options):
    image = Image.fromarray(labels)
    if mode == "P":
        image.putpalette(range(255, 255 - 3 * 20, -1))
    image.convert(mode).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def in_scheme(labels, scheme):
    return np.array([SCHEMES[scheme].find(label) for label in Label]).astype(np.uint8)[labels]


@pytest.mark.parametrize(
    ("mode", "options"), [("L", {}), ("P", {}), ("P", {"bits": 4}), ("I;16", {}), ("RGB", {})]
)
def test_palette_and_grey_masks_are_read_as_indices(mode, options):
    stored = Image.open(io.BytesIO(storable_mask(saved(LABELS, mode, **options), "scnet", (3, 4))))
    assert stored.mode == "L" and np.array_equal(stored, LABELS)


def test_four_bit_grey_is_not_stretched(formats):
    assert read_indices((formats / "images/basn0g04.png").read_bytes()).max() < 16


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (saved(LABELS.T), "is 3x4 pixels, but its image is 4x3"),
        (saved(LABELS + 1), "has label 12"),
        (saved(LABELS, kind="JPEG"), "JPEG"),
        (saved(np.dstack([LABELS, LABELS, LABELS * 2]), "RGB"), "holds colours"),
    ],
)
def test_a_bad_mask_gets_its_cause(data, message):
    with pytest.raises(BadFileError, match=message):
        storable_mask(data, "scnet", (3, 4))


@pytest.mark.parametrize("true", ["scnet", "atr", "lip"])
def test_the_scheme_is_told_and_a_wrong_one_refused(figures, true):
    sample = [
        in_scheme(np.asarray(Image.open(p)), true) for p in figures.parent.glob("masks/*_0_0.png")
    ]
    assert choose_scheme(sample, None) == choose_scheme(sample, true) == true
    for wrong in {"scnet", "atr", "lip"} - {true}:
        with pytest.raises(UserError, match=f"--mask-scheme {true}"):
            choose_scheme(sample, wrong)


def test_schps_own_output_is_told_and_pascal_is_refused(formats):
    masks = {path.stem: [read_indices(path.read_bytes())] for path in formats.glob("schp/*")}
    assert [choose_scheme(masks[name], None) for name in ("atr", "lip")] == ["atr", "lip"]
    for stated in None, *SCHEMES:
        with pytest.raises(UserError, match="Pascal"):
            choose_scheme(masks["pascal"], stated)


def test_silhouettes_are_refused(figures):
    mask = np.asarray(Image.open(figures.parent / "masks/0000_0_0.png"))
    with pytest.raises(UserError, match="silhouettes"):
        choose_scheme([mask > 0], "scnet")


@pytest.mark.parametrize(
    ("names", "masks"),
    [
        (
            ["train/001_1_c1_1.png", "query/002_1_c1_2.png", "test/002_2_c2_3.png"],
            "processed/001_1_c1_1.png",
        ),
        (["train/1_1_1.jpg", "query/1_1_1.jpg", "gallery/1_2_1.jpg"], "processed/1_1_1.png"),
        (
            [
                "rgb/train/092/A_cropped_rgb010.jpg",
                *(f"rgb/test/{c}/001/cropped_rgb010.jpg" for c in "ABC"),
            ],
            "rgb/processed/092/A_cropped_rgb010.png",
        ),
    ],
)
def test_the_authors_folders_are_found(lay, tmp_path, names, masks):
    root = lay(tmp_path / "set", names)
    (root / masks).parent.mkdir(parents=True)
    (root / masks).write_bytes(
        saved(np.repeat(np.uint8([1, 2, 4, 7]), 8).reshape(8, 4), "P", bits=4)
    )
    store = prepare(root, tmp_path / "store")
    assert store.index["masked"].to_pylist() == [True] + [False] * (len(names) - 1)


def test_a_mask_that_would_fit_two_images_goes_to_neither(figures, tmp_path):
    for person, name in ("a", "1"), ("a", "2"), ("b", "2"):
        (tmp_path / "set" / person).mkdir(parents=True, exist_ok=True)
        (tmp_path / "set/masks").mkdir(exist_ok=True)
        shutil.copy(figures.parent / "images/0000_0_0.jpg", tmp_path / f"set/{person}/{name}.jpg")
        shutil.copy(figures.parent / "masks/0000_0_0.png", tmp_path / f"set/masks/{name}.png")
    with pytest.raises(UserError, match=r"a/2.jpg: has no mask of its own\n.*b/2.jpg"):
        prepare(tmp_path / "set", tmp_path / "store", test_share=0, masks=tmp_path / "set/masks")
