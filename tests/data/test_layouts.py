from itertools import product

import pyarrow as pa
import pytest
import torch

from scnet.data.prepare import prepare
from scnet.data.prepare.assign import draw_test_people
from scnet.data.protocol import codes
from scnet.data.splits import make_splits, retrieval
from scnet.data.stores import Stores
from scnet.data.summary import summarise
from scnet.errors import UserError
from scnet.evaluation.ranking import score


def counts(store):
    return {n: (s["identities"], s["images"]) for n, s in summarise(store)["splits"].items()}


def settings(store):
    return {n: (s["queries"], s["skipped"]) for n, s in summarise(store)["settings"].items()}


def test_ltcc_under_its_true_names(lay, true_names, tmp_path, capsys):
    lay(tmp_path / "my dätä_c3/LTCC_ReID", true_names("ltcc"))
    store = prepare(tmp_path / "my dätä_c3", tmp_path / "store")
    assert counts(store) == {"train": (77, 9576), "query": (75, 493), "gallery": (75, 7050)}
    assert settings(store) == {
        "general": (493, 0),
        "cloth_changing": (392, 101),
        "same_clothes": (417, 76),
    }
    assert "warning" not in capsys.readouterr().err


def test_prcc_under_its_true_names(lay, true_names, tmp_path, capsys):
    names = true_names("prcc")
    lay(
        tmp_path / "data/prcc",
        names + [name.replace("rgb/", "sketch/", 1) for name in names[::200]],
    )
    store = prepare(tmp_path / "data", tmp_path / "store")
    assert counts(store) == {"train": (150, 17896), "query": (71, 7416), "gallery": (71, 3384)}
    assert "warning" not in capsys.readouterr().err

    test = retrieval(store)
    oracle = torch.eye(71)[codes(pa.concat_tables([test.query, test.gallery])["identity"])]
    scores = score(*oracle.tensor_split([len(test.query)]), test)
    assert {name: (s["queries"], s["skipped"], s["map"]) for name, s in scores.items()} == {
        "same_clothes": (3873, 0, 1),
        "cloth_changing": (3543, 0, 1),
        "same_clothes_single_shot": (3873, 0, 1),
        "cloth_changing_single_shot": (3543, 0, 1),
    }
    draws = [
        tuple(c.gallery)
        for c in test.ranking_groups()
        if c.settings[0].name == "cloth_changing_single_shot"
    ]
    assert len(set(draws)) == 10 and {len(draw) for draw in draws} == {71}


def test_market_under_its_true_names(lay, true_names, tmp_path, capsys):
    store = prepare(lay(tmp_path / "Market", true_names("market1501")), tmp_path / "store")
    assert counts(store) == {"train": (751, 12936), "query": (750, 3368), "gallery": (751, 15913)}
    assert settings(store) == {"general": (3368, 0)}
    assert "warning" not in capsys.readouterr().err


def lay_deepchange(lay, root, training):
    folders = {"train-set": [(f"{stem}.jpg", 0) for stem in training]}
    for split, people in ("val", (9001, 9002)), ("test", (9003, 9004)):
        # One camera. The first person's gallery image is of the query's tracklet.
        for side, tracklets in ("query", (1, 2)), ("gallery", (1, 3)):
            names = [f"p{n}_c01_20200813_154757_00000{len(side)}_bbox.jpg" for n in people]
            folders[f"{split}-set-{side}"] = list(zip(names, tracklets, strict=True))
    lay(root, [f"{folder}/{name}" for folder, rows in folders.items() for name, _ in rows])
    for folder, rows in folders.items():
        (root / f"{folder}-bbox.txt").write_text("".join(f"{n},{t}\r\n" for n, t in rows))
    return root


def test_deepchange_scores_by_tracklet_and_has_its_own_validation(
    lay, true_names, tmp_path, capsys
):
    root = lay_deepchange(lay, tmp_path / "DeepChangeDataset", true_names("deepchange_train_stems"))
    store = prepare(root, tmp_path / "store")
    assert counts(store)["train"] == (342, 4728) and settings(store) == {"general": (1, 1)}
    assert store.split("train").to_pylist()[0]["outfit"] == "20201015"
    assert len(make_splits(Stores([store.path]), 0).val[""].query) == 2
    assert "train: 4,728 images, published 75,083" in capsys.readouterr().err
    with pytest.raises(UserError, match="validation set of its own"):
        make_splits(Stores([store.path]), 0.1)


def test_deepchange_lists_and_folders_must_agree(lay, tmp_path):
    root = lay_deepchange(lay, tmp_path / "d", [f"p000{n}_c01_20201015_1_1_bbox" for n in range(4)])
    (root / "train-set/p0000_c01_20201015_1_1_bbox.jpg").rename(
        root / "train-set/p0007_c01_20201015_1_1_bbox.jpg"
    )
    with pytest.raises(UserError, match=r"p0007.*no tracklet.*\n.*p0000.*does not exist"):
        prepare(root, tmp_path / "store")


def test_last(lay, true_names, tmp_path):
    names = [f"train/{stem[:6]}/{stem}.jpg" for stem in true_names("last_train_stems")]
    for split, person in ("val", "900001"), ("test", "900002"):
        names += [
            f"{split}/query/{person}_1_000.jpg",
            f"{split}/gallery/{person}/{person}_2_000.jpg",
        ]
    store = prepare(lay(tmp_path / "last", names), tmp_path / "store")
    assert counts(store)["train"] == (499, 3000) and counts(store)["val_query"] == (1, 1)
    assert settings(store) == {"general": (1, 0)}
    assert store.split("train")["outfit"].to_pylist()[:3] == ["004", "004", "002"]


def test_vc_clothes_takes_its_settings_from_cameras(lay, tmp_path):
    names = [f"train/0001-0{camera}-01-01.jpg" for camera in "12"]
    names += [f"query/0227-0{camera}-0{camera}-01.jpg" for camera in "1234"]
    names += [f"gallery/0227-0{camera}-0{camera}-05.jpg" for camera in "123"]
    store = prepare(lay(tmp_path / "Vc-Clothes", names), tmp_path / "store")
    assert settings(store) == {"general": (4, 0), "cloth_changing": (1, 1), "same_clothes": (2, 0)}


def test_celeb_reid_keeps_training_and_test_numbers_apart(lay, tmp_path, capsys):
    names = [f"{s}/{n}_{len(s)}_1.jpg" for s, n in product(("train", "query", "gallery"), (1, 100))]
    store = prepare(lay(tmp_path / "celeb", names), tmp_path / "store")
    assert store.header["layout"] == "celeb-reid" and settings(store) == {"general": (2, 0)}
    assert "leak" not in capsys.readouterr().err


@pytest.mark.parametrize(("train", "test"), [("train", "test"), ("mask_train_v2", "mask_test_v2")])
def test_msmt17(lay, tmp_path, capsys, train, test):
    cameras = {"train": "01", "query": "02", "gallery": "14"}
    names = {s: f"0000/0000_000_{camera}_0303morning_0015_0.jpg" for s, camera in cameras.items()}
    root = lay(
        tmp_path / "MSMT17", [f"{train if s == 'train' else test}/{n}" for s, n in names.items()]
    )
    for split, name in names.items():
        (root / f"list_{split}.txt").write_text(f"{name} 0\n")
    store = prepare(root, tmp_path / "store")
    assert store.index["camera"].to_pylist() == list(cameras.values())
    assert settings(store) == {"general": (1, 0)} and "leak" not in capsys.readouterr().err


def test_a_folder_for_each_person_gets_a_seeded_split_past_all_clutter(lay, tmp_path):
    people = ["007", "7", "Zoë Ng", *"abcde"]
    files = ["1.JPG", "2.png", "3.jpg.jpg", "trip/no ending"]
    root = lay(tmp_path / "zip/people", [f"{p}/{name}" for p, name in product(people, files)])
    for name in "a/Thumbs.db", "a/._1.JPG", ".DS_Store", "README.txt", "../__MACOSX/people/a/1.JPG":
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("clutter")
    store = prepare(tmp_path / "zip", tmp_path / "one")
    tested = len(draw_test_people(set(people), 0.25))
    assert counts(store) == {
        "train": (8 - tested, 32 - 4 * tested),
        "query": (tested, tested),
        "gallery": (tested, 3 * tested),
    }
    assert set(store.index["identity"].to_pylist()) == set(people)
    assert prepare(root, tmp_path / "two").fingerprint == store.fingerprint


def test_peoples_folders_inside_split_folders(lay, tmp_path):
    people = {"Train": "ab", "val": "cd", "test": "ef"}
    names = [f"{s}/{p}/{n}_1_1.jpg" for s, some in people.items() for p in some for n in range(3)]
    store = prepare(lay(tmp_path / "set", names), tmp_path / "store")
    assert counts(store) == {
        "train": (2, 6),
        "val_query": (2, 2),
        "val_gallery": (2, 4),
        "query": (2, 2),
        "gallery": (2, 4),
    }


LTCC = ["train/001_1_c1_1.png", "query/002_1_c1_2.png", "test/002_2_c2_3.png"]


@pytest.mark.parametrize(
    ("names", "layout", "message"),
    [
        (["1.jpg", "2.jpg"], None, "none of the known layouts"),
        (LTCC[:2], None, "--pattern"),
        (LTCC[:2], "ltcc", "lacks what `ltcc` has"),
        (LTCC, "ltc", "no layout ltc"),
        ([*LTCC, "train/holiday.png"], None, "holiday.png: is not named like"),
        ([f"{copy}/{name}" for copy in "ab" for name in LTCC], None, "several data sets"),
        (["a/1.jpg", "b/1.jpg"], None, "too few identities"),
    ],
)
def test_what_cannot_be_read_gets_its_cause(lay, tmp_path, names, layout, message):
    with pytest.raises(UserError, match=message):
        prepare(lay(tmp_path / "set", names), tmp_path / "store", layout=layout)
