import csv
import io
import shutil

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageEnhance

from scnet.data.prepare import near_copies, prepare
from scnet.data.prepare.near_copies import HEIGHT, WIDTH, find_runs, thumbnail
from scnet.data.protocol import Protocol, Retrieval
from scnet.errors import UserError


def scene(rng):
    return Image.fromarray(rng.integers(0, 256, (12, 6, 3), np.uint8)).resize((48, 128))


def next_frame(image, rng, jitter=0.05):
    """Shifted and scaled by up to `jitter` of the width, in other light, as another JPEG."""
    scale, across, down = rng.uniform(-jitter, jitter, 3)
    width, height = image.size
    shift = across * width - scale * width / 2, down * height / 2 - scale * height / 2
    moved = image.transform(
        image.size, Image.AFFINE, (1 + scale, 0, shift[0], 0, 1 + scale, shift[1])
    )
    lit = ImageEnhance.Brightness(moved).enhance(rng.uniform(0.85, 1.15))
    lit.save(file := io.BytesIO(), "JPEG", quality=int(rng.integers(50, 95)))
    return Image.open(file)


def runs_of(images):
    pixels = np.frombuffer(b"".join(map(thumbnail, images)), np.uint8)
    return find_runs(pixels.reshape(-1, HEIGHT, WIDTH, 3)).tolist()


@given(st.lists(st.integers(1, 9), min_size=1, max_size=6), st.sampled_from([2, 256]))
def test_each_run_is_one_tracklet_however_long(lengths, window):
    rng = np.random.default_rng(lengths)
    scenes = [scene(rng) for _ in lengths]
    frames = [
        next_frame(s, rng, 0.01) for s, n in zip(scenes, lengths, strict=True) for _ in range(n)
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(near_copies, "WINDOW", window)
        assert runs_of(frames) == np.repeat(np.cumsum(lengths) - lengths, lengths).tolist()


def test_on_real_crops_copies_are_joined_and_true_pairs_are_not(shared, tmp_path):
    shutil.unpack_archive(shared / "data/viper.zip", tmp_path)
    people, rng = {}, np.random.default_rng(0)
    with (tmp_path / "manifest.csv").open() as file:
        for row in csv.DictReader(file):
            people.setdefault(row["identity"], []).append(Image.open(tmp_path / row["path"]).copy())
    joined = {
        jitter: np.mean(
            [runs_of([a, next_frame(a, rng, jitter)]) == [0, 0] for a, _ in people.values()]
        )
        for jitter in (0.02, 0.05, 0.1)
    }
    print(joined)
    assert joined[0.02] > 0.99 and joined[0.05] > 0.9
    assert not any(runs_of(pair) == [0, 0] for pair in people.values())


def lay_tracks(root, scenes):
    rng = np.random.default_rng(0)
    for person in range(6):
        (root / f"p{person}").mkdir(parents=True)
        for number in range(scenes):
            (image := scene(rng)).save(root / f"p{person}/{number}.jpg")
            Image.fromarray(np.roll(image, 1, 1)).save(root / f"p{person}/copy-{number}.png")
    return root


def test_a_copy_of_the_query_is_no_match(tmp_path):
    store = prepare(lay_tracks(tmp_path / "set", 2), tmp_path / "store", test_share=1)
    test = Retrieval(store.split("query"), store.split("gallery"), store.protocol)
    (block,) = test.candidates(next(test.ranking_groups()), 100)
    names = np.array([path[3:] for path in test.gallery["path"].to_pylist()])
    assert set(names[block.columns[block.matches["general"]]]) == {"1.jpg", "copy-1.png"}
    with pytest.raises(UserError, match=r"--test-share 0.*same tracklet"):
        prepare(lay_tracks(tmp_path / "single", 1), tmp_path / "other")


@pytest.mark.parametrize(
    ("labels", "found"),
    [
        ({"tracklet": "xyxz"}, 1),
        ({"tracklet": "xyxz", "camera": "1122"}, 1),
        ({"tracklet": "xxxx", "camera": "1122"}, 2),  # each camera counts from the start
    ],
)
def test_the_querys_own_tracklet_is_never_a_match(labels, found):
    images = pa.table({name: [*values] for name, values in (labels | {"identity": "abab"}).items()})
    assert Retrieval(images[:2], images[2:], Protocol()).answerable() == {"general": (found, 2)}
