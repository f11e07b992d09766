import json
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from scnet.data.protocol import STANDARD, Protocol, Retrieval, Setting
from scnet.evaluation import ranking
from scnet.runtime.cpu import products


def by_the_book(similarity, query, gallery, setting):
    """One query at a time, with ties going against the match."""
    outcomes, asked = [], 0
    for row, q in zip(similarity, query, strict=True):
        if setting.cameras and q["camera"] not in setting.cameras:
            continue
        asked += 1
        ranked = []
        for value, g in zip(row, gallery, strict=True):
            own, same_outfit = g["identity"] == q["identity"], g["outfit"] == q["outfit"]
            wrong_outfit = setting.outfit == ("other" if same_outfit else "same")
            absent = setting.cameras and g["camera"] not in setting.cameras
            if not absent and not (own and (g["camera"] == q["camera"] or wrong_outfit)):
                ranked.append((-value, own))
        ranks = np.flatnonzero([own for _, own in sorted(ranked)]) + 1
        if len(ranks):
            precision = np.mean(np.arange(1, len(ranks) + 1) / ranks)
            outcomes.append(
                [*(ranks[0] <= k for k in ranking.RANKS), precision, len(ranks) / ranks[-1]]
            )
    return [*np.mean(outcomes, 0), len(outcomes), asked - len(outcomes)] if outcomes else None


def random_labels(rng, count):
    kinds = {"identity": 5, "camera": 3, "outfit": 2}
    return pa.table({name: rng.integers(n, size=count).astype(str) for name, n in kinds.items()})


@given(
    st.integers(1, 12),
    st.integers(1, 40),
    st.sampled_from([3, 1000]),
    st.sampled_from([1, 90, 10**6]),
)
def test_scores_equal_a_plain_loop_with_any_ties_and_blocks(queries, images, levels, cells):
    rng = np.random.default_rng([queries, images])
    query, gallery = random_labels(rng, queries), random_labels(rng, images)
    similarity = rng.integers(levels, size=(queries, images)).astype(np.float32)
    settings = (*STANDARD, Setting("two_cameras", cameras=("0", "2")))
    with patch.object(ranking, "BLOCK_CELLS", cells):
        retrieval = Retrieval(query, gallery, Protocol(settings))
        scores = ranking.score_blocks(lambda rows: torch.tensor(similarity[rows]), retrieval)
    for setting in settings:
        expected = by_the_book(similarity, query.to_pylist(), gallery.to_pylist(), setting)
        if expected is None:
            assert setting.name not in scores
        else:
            assert list(scores[setting.name].values()) == pytest.approx(expected)
            assert retrieval.answerable()[setting.name][0] == expected[-2]


@pytest.mark.parametrize("avx512", [False, True])
@given(st.integers(0, 70), st.integers(0, 300), st.integers(0, 70), st.booleans())
def test_either_product_is_exact_in_any_memory_order(avx512, queries, images, length, fortran):
    rng = np.random.default_rng(0)
    sides = [rng.integers(-9, 9, (count, length)) for count in (queries, images)]
    tensors = (torch.from_numpy(x.astype(np.float32, "F" if fortran else "C")) for x in sides)
    with patch.multiple(products, AVX512=avx512, CACHED_ROWS=64):
        assert np.array_equal(products.dot_products(*tensors), sides[0] @ sides[1].T)


@pytest.mark.parametrize("value", [0.0, 0.37])
def test_one_embedding_for_all_images_scores_badly(value):
    people = pa.table({"identity": np.repeat(np.arange(50), 2)})
    features = torch.full((100, 64), value)
    scores = ranking.score(features, features, Retrieval(people, people, Protocol()))
    assert scores.keys() == {"general"}
    assert scores["general"]["rank1"] <= 0.02 and scores["general"]["map"] < 0.04


@pytest.mark.gpu
def test_a_gpu_ranks_as_a_cpu_does():
    rng = np.random.default_rng(0)
    retrieval = Retrieval(random_labels(rng, 50), random_labels(rng, 400), Protocol())
    similarity = torch.tensor(rng.random((50, 400), np.float32))
    on_gpu = ranking.score_blocks(lambda rows: similarity[rows].cuda(), retrieval)
    for name, scores in ranking.score_blocks(lambda rows: similarity[rows], retrieval).items():
        assert on_gpu[name] == pytest.approx(scores)


@pytest.mark.reference
def test_scores_equal_those_of_other_evaluators(shared, scnet):
    scores = json.loads(scnet("score", shared / "reference/ranking.npz", "--json").out)
    for name, expected in json.loads((shared / "reference/ranking.json").read_text())[
        "plain"
    ].items():
        assert {key: scores[name][key] for key in expected} == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"gallery_identity": None}, "lacks gallery_identity"),
        ({"query_camera": [1, 2]}, "lacks gallery_camera"),
        ({"query_identity": [1]}, "query_identity has shape (1,)"),
        ({"query_features": np.ones((2, 3))}, "shapes"),
        ({"query_features": np.full((2, 2), np.nan)}, "NaN"),
        ({"query_identity": [7, 8]}, "no query's identity is in the gallery"),
        ({"query_camera": [1, 1], "gallery_camera": [1, 1]}, "same camera"),
        ({"query_identity": np.array([1, None])}, "plain arrays"),
    ],
)
def test_a_bad_features_file_gets_its_cause(scnet, tmp_path, changes, message):
    arrays = {"query_features": np.eye(2), "gallery_features": np.eye(2)}
    arrays |= {"query_identity": [1, 2], "gallery_identity": [1, 2]} | changes
    np.savez(tmp_path / "f.npz", **{k: v for k, v in arrays.items() if v is not None})
    result = scnet("score", tmp_path / "f.npz")
    assert result.status == 2 and message in result.err
