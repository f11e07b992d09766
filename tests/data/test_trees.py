"""Folder trees and tables as people have them. None may be misread."""

import json
import re
import shlex
import subprocess
import sys
from collections import defaultdict
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook

from scnet.data.labels import Label
from scnet.data.prepare import prepare
from scnet.data.prepare.layouts import manifest, recognise
from scnet.data.prepare.layouts.pattern import Pattern
from scnet.data.prepare.layouts.records import Record
from scnet.data.prepare.masks import read_indices
from scnet.data.prepare.tables import TableFormat
from scnet.data.store import Store
from scnet.data.summary import summarise
from scnet.errors import UserError
from scnet.model.saved import load_model
from scnet.training import train
from tests.schp import schp_graph

STANDARD = {"train": (72, 8, 3), "query": (12, 4, 3), "gallery": (24, 4, 3)}


@pytest.fixture(scope="module")
def cases(shared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    subprocess.run([sys.executable, shared / "data/make_cases.py", folder], check=True)
    return folder


def counts(store):
    splits = summarise(store)["splits"]
    return {
        name: (row["images"], row["identities"], row["cameras"]) for name, row in splits.items()
    }


def patterns_in(message):
    return [shlex.split(line)[1] for line in re.findall(r"^  --pattern .*", message, re.MULTILINE)]


@pytest.mark.parametrize(
    ("source", "options", "right"),
    [
        ("market_names_in_person_folders", [], STANDARD),
        ("layumi_pytorch_folder/pytorch", [], STANDARD | {"gallery": (27, 5, 3)}),
        ("market_renamed", [], STANDARD),
        ("market_renamed", ["--layout=market1501"], STANDARD),
        ("cvat_float_ids", [], STANDARD),
        ("ccvid_sessions", [], {"train": (96, 8, 4), "query": (24, 4, 2), "gallery": (24, 4, 2)}),
        ("chirla_tables", [], STANDARD),
        ("chirla_tables/reid_long_term_train.csv", ["--test-share=0"], {"train": (72, 8, 3)}),
        ("foreign_masks_beside", [], STANDARD),
    ],
)
def test_a_reported_case_is_read_rightly(cases, scnet, tmp_path, source, options, right):
    result = scnet("prepare", cases / source, tmp_path / "store", *options)
    assert result.status == 0 and counts(Store(tmp_path / "store")) == right
    assert ("holds no PNG" in result.err) == ("foreign" in source)
    assert re.search(r"path +split +identity +camera +outfit", result.out)


@pytest.mark.parametrize(
    ("source", "right"),
    [("tracker_crops", {"train": (36, 12, 3)}), ("camera_then_person", STANDARD)],
)
def test_a_doubtful_tree_is_refused_with_the_pattern_that_reads_it(
    cases, scnet, tmp_path, source, right
):
    refused = scnet("prepare", cases / source, tmp_path / "store")
    assert refused.status == 2
    store = prepare(cases / source, tmp_path / "store", pattern=patterns_in(refused.err)[0])
    assert counts(store) == right


def test_a_neck_is_skin_and_junk_is_ignored(cases, scnet, tmp_path):
    store = prepare(cases / "cihp_neck/data", tmp_path / "store", masks=cases / "cihp_neck/parsed")
    assert read_indices(store.encoded("mask", [0])[0].tobytes())[14, 15] == Label.ARMS
    for name in "pytorch_result.mat", "rows.npz", "flat.npz":
        assert (
            json.loads(scnet("score", cases / "layumi_features" / name, "--json").out)["general"][
                "map"
            ]
            == 1
        )


SPELLINGS = {
    "person": ["{:03d}", "person{}", "id_{}", "name{}x"],
    "camera": ["cam{}", "camera_{}", "c{}", "{}", "v{}"],
    "visit": ["session{}", "{}", "track{}", "2026-03-0{}"],
}


@given(
    st.permutations(list(SPELLINGS)),
    st.tuples(*map(st.sampled_from, SPELLINGS.values())),
    st.integers(0, 3),
    st.sampled_from(["", "export/", "train/", "x/train/"]),
)
def test_a_random_tree_is_read_rightly_or_refused_with_its_right_pattern(
    tmp_path_factory, order, spellings, depth, wrapping
):
    root, truth = tmp_path_factory.mktemp("tree"), {}
    for person, camera, visit, frame in product(range(1, 8), (1, 2, 3), (1, 2), (1, 2)):
        names = dict(
            zip(SPELLINGS, map(str.format, spellings, (person, camera, visit)), strict=True)
        )
        levels = [names[kind] for kind in order]
        name = "_".join(
            [*(level.replace("_", "").replace("-", "") for level in levels[depth:]), f"{frame}.jpg"]
        )
        file = root.joinpath(wrapping, *levels[:depth], name)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
        truth[file] = person

    def is_right(**options):
        layout, start = recognise(root, **options)
        groups = defaultdict(set)
        for record in layout.read(start):
            groups[record.identity].add(truth[start / record.path])
        return sorted(map(list, groups.values())) == [[person] for person in range(1, 8)]

    try:
        assert is_right()
    except UserError as error:
        assert any(is_right(pattern=text) for text in patterns_in(str(error))), error


@pytest.mark.parametrize(
    ("pattern", "path", "record"),
    [
        ("{split}/{camera}/{identity}/*", "Image_Train/a/b/c.jpg", ("train", "b", "a")),
        ("**/{identity}_{outfit}-{camera}", "x/y/7_red-2.png", (None, "7", "2", "red")),
        (
            "{identity}/{identity}/{tracklet}/",
            "north/7/t1/0.jpg",
            (None, "north/7", None, None, "t1"),
        ),
        (
            "{camera}/*/{track}/*",
            "a/person/3/0.jpg",
            ("train", "a/person/3", "a", None, "a/person/3"),
        ),
    ],
)
def test_a_pattern_takes_labels_from_anywhere(pattern, path, record):
    assert Pattern(pattern).label(path) == Record(path, *record)


@pytest.mark.parametrize("pattern", ["{person}/*", "{camera}/*", "{identity}{camera}/*"])
def test_a_faulty_pattern_is_refused(pattern):
    with pytest.raises(UserError, match="`--pattern`"):
        Pattern(pattern)


def test_cameras_in_file_names_are_kept_and_a_useless_val_is_left(lay, tmp_path, capsys):
    names = [
        f"{s}/{p}/cam{c}_{n}.jpg"
        for s, p in [("train", "a"), ("val", "a"), ("test", "b")]
        for c in "12"
        for n in "12"
    ]
    store = prepare(lay(tmp_path / "set", names), tmp_path / "store")
    assert counts(store) == {"train": (4, 1, 2), "query": (2, 1, 2), "gallery": (2, 1, 2)}
    assert "it shows the training people" in capsys.readouterr().err


def test_a_workbook_with_its_own_column_names_and_two_sets(tmp_path):
    sheet = (book := Workbook()).active
    rows = [
        ["Our crops"],
        [],
        ["Photo", "id", "Who", "Dataset"],
        ["a.jpg", 1, 7, "north"],
        ["b.jpg", 2, 7, "south"],
    ]
    for row in rows:
        sheet.append(row)
    book.create_sheet("notes")
    book.save(tmp_path / "m.xlsx")
    table = TableFormat(columns={"path": "photo", "identity": "who"})
    expected = [Record("a.jpg", None, "north/7"), Record("b.jpg", None, "south/7")]
    assert list(manifest.read(tmp_path / "m.xlsx", table)) == expected


@pytest.mark.parametrize("way", ["folder", "parser"])
def test_masks_are_added_to_a_store_whose_run_then_resumes(
    source, store, tiny, scnet, tmp_path, way
):
    masks = (source / "masks").rename(tmp_path / "elsewhere")
    lines = (source / "manifest.csv").read_text().splitlines()
    (source / "manifest.csv").write_text("\n".join(line.rpartition(",")[0] for line in lines))
    bare = prepare(source, tmp_path / "store")
    recipe = {"data.store": str(bare.path), "model.streams": ["raw"], "augment.recolour": "auto"}
    train(tiny(recipe | {"train.max_steps": 4}), tmp_path / "unbroken")
    train(tiny(recipe | {"train.max_steps": 2}), tmp_path / "run")

    schp_graph(tmp_path / "p.onnx", "input.1", ["coarse", "fused"], 18, [1, 3, 32, 32])
    option = f"--masks={masks}" if way == "folder" else f"--parser={tmp_path}/p.onnx"
    assert "108 masks added" in scnet("parse", bare.path, option).out
    (masked := Store(bare.path)).verify()
    assert all(masked.index["masked"].to_pylist()) and len(list(bare.path.iterdir())) == 3
    if way == "folder":
        np.testing.assert_equal(
            masked.encoded("mask", range(108)), store.encoded("mask", range(108))
        )
    train(tiny(recipe | {"train.max_steps": 4}), tmp_path / "run")
    assert load_model(tmp_path / "run").digest() == load_model(tmp_path / "unbroken").digest()
