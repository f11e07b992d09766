import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import scnet as api
from scnet.inference import embedding, gallery
from scnet.inference.search import best_in_group, search
from scnet.storage.files import hidden_beside


@pytest.fixture(scope="module")
def model(finished):
    return api.load(finished, "cpu")


@pytest.fixture
def days(figures, tmp_path):
    """Three folders, each with a folder for each of six people, and the same file names."""
    for photo in figures.parent.glob("images/*"):
        person, outfit, camera = map(int, photo.stem.split("_"))
        (folder := tmp_path / f"day{person // 6}" / f"name{person}x").mkdir(
            parents=True, exist_ok=True
        )
        shutil.copy(photo, folder / f"cam{camera}_{outfit}.jpg")
    return [tmp_path / f"day{number}" for number in range(3)]


@given(st.integers(1, 40), st.integers(1, 50), st.integers(1, 9), st.booleans())
def test_search_equals_a_full_sort(tmp_path_factory, count, top, group, by_person):
    path, rng = tmp_path_factory.mktemp("search") / "g.parquet", np.random.default_rng(count)
    vectors, queries = rng.normal(size=(count, 8)).astype("f"), rng.normal(size=(3, 8)).astype("f")
    labels = pa.Table.from_pylist(
        [{"path": str(n), "identity": str(n % 7)} for n in range(count)], gallery.LABELS
    )
    with patch.object(gallery, "GROUP_ROWS", group):
        rows = ((labels[n : n + 1], vectors[n : n + 1]) for n in range(count))
        gallery.write_part(path, {"model": "m", "images": "."}, 8, rows)
    with patch("scnet.inference.search.QUERY_BLOCK", 2):
        found = search(gallery.Gallery(path, "m"), queries, top, torch.device("cpu"), by_person)
    for matches, order in zip(found, (-queries @ vectors.T).argsort().tolist(), strict=True):
        firsts = [
            n
            for at, n in enumerate(order)
            if not by_person or n % 7 not in [m % 7 for m in order[:at]]
        ]
        assert [int(path) for path, _ in matches] == firsts[:top]


def test_a_person_whose_images_tie_answers_once_and_crowds_nobody_out():
    similarity, people = torch.tensor([[0.2, 0.9, 0.9, 0.9, 0.5]]), torch.tensor([3, 8, 8, 8, -1])
    assert best_in_group(similarity, 3, people)[1].tolist() == [[1, 4, 0]]


def test_appending_reads_only_new_files_and_search_answers_by_person(
    model, finished, days, store, scnet, tmp_path
):
    out = tmp_path / "g.parquet"
    assert [model.embed_to_file(day, out, append=True) for day in days[:2]] == [36, 36]
    written = {path: path.stat().st_mtime_ns for path in out.iterdir()}
    with patch.object(embedding, "read_file", side_effect=AssertionError):
        assert [model.embed_to_file(day, out, append=True) for day in days[:2]] == [0, 0]
    assert model.embed_to_file(shutil.copytree(days[0], tmp_path / "copy"), out, append=True) == 0
    assert model.embed_to_file(store.path, out, append=True) == 36
    assert all(path.stat().st_mtime_ns == time for path, time in written.items())
    assert len(pq.read_table(out)) == 108

    queries = days[1] / "name7x/cam2_1.jpg", days[2] / "name15x/cam2_1.jpg"
    options = "--by-person", "--top=30", "--json", "--picture", tmp_path / "p.png"
    first, _ = json.loads(scnet("search", finished, out, *queries, *options).out)
    assert len({match["identity"] for match in first["matches"]}) == len(first["matches"]) == 18
    assert first["matches"][0] | {"score": 1} == {
        "path": str(queries[0]),
        "score": 1,
        "identity": "name7x",
        "camera": "2",
    }
    assert model.embed_to_file(days[0], out, overwrite=True) == len(pq.read_table(out)) == 36


def test_two_writers_and_a_killed_one_lose_nothing(model, days, tmp_path):
    out = tmp_path / "g.parquet"
    model.embed_to_file(days[0], out)
    (folder := hidden_beside(out, "folder")).mkdir()  # killed while the file became a folder
    out.rename(folder / gallery.FIRST_PART)
    assert len(gallery.Gallery(out).labels()) == 36
    (out / ".part-000001.parquet.0.partial").write_bytes(b"half of a part")
    with ThreadPoolExecutor(3) as pool:
        added = pool.map(
            lambda day: model.embed_to_file(day, out, append=True), [*days[1:], days[1]]
        )
    assert sum(added) == 72 and len(pq.read_table(out)) == 108 and len(list(out.iterdir())) == 3


@pytest.mark.parametrize("words", [["--identity", "name1x", "name7x"], ["--path", "*name[17]x/*"]])
def test_forgetting_leaves_no_byte(model, days, scnet, tmp_path, words):
    out = tmp_path / "kept/g.parquet"
    for day in days[:2]:
        model.embed_to_file(day, out, append=True)
    rows = pq.read_table(out).to_pylist()
    refused = scnet("forget", out, *words, "nobody")
    assert refused.status == 2 and "Nothing was erased" in refused.err
    assert "12 embeddings erased" in scnet("forget", out, *words).out
    left = b"".join(path.read_bytes() for path in out.parent.rglob("*") if path.is_file())
    for row in rows:
        traces = np.float32(row["embedding"]).tobytes(), row["digest"], row["identity"].encode()
        assert all((trace in left) != (row["identity"] in ("name1x", "name7x")) for trace in traces)
    assert "60 embeddings erased" in scnet("forget", out, "--path=*").out
    assert model.search(out, [np.ones(96)]) == [[]]
