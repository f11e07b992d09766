import json
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from scnet.data.protocol import Protocol, Retrieval
from scnet.evaluation import reranking
from scnet.evaluation.ranking import compare, score


def with_sets_and_dense_matrices(features, queries):
    distance = ((features[:, None] - features) ** 2).sum(-1)
    distance /= distance.max(1, keepdims=True)
    order = distance.argsort(1)

    def mutual(i, k):
        return {j for j in order[i, : k + 1] if i in order[j, : k + 1]}

    weights = np.zeros_like(distance)
    for i, row in enumerate(weights):
        near = mutual(i, 20)
        theirs = [mutual(j, 10) for j in near]
        members = list(near.union(*(s for s in theirs if 3 * len(s & near) > 2 * len(s))))
        row[members] = np.exp(-distance[i, members]) / np.exp(-distance[i, members]).sum()
    weights = weights[order[:, :6]].mean(1)
    q, g = weights[:queries, None], weights[queries:]
    jaccard = 1 - np.minimum(q, g).sum(-1) / np.maximum(q, g).sum(-1)
    return 0.7 * jaccard + 0.3 * distance[:queries, queries:]


@given(st.integers(1, 20), st.integers(1, 70), st.sampled_from([7, 4096]))
def test_the_sparse_form_equals_the_dense_one(queries, gallery, tile):
    features = np.random.default_rng([queries, gallery]).normal(size=(queries + gallery, 4))
    features /= np.linalg.norm(features, axis=1, keepdims=True)
    with patch.object(reranking, "TILE", tile):
        rows = compare(*torch.from_numpy(features).tensor_split([queries]), rerank=True)
    ours = 0.7 - torch.cat([rows(slice(start, start + 8)) for start in range(0, queries, 8)])
    np.testing.assert_allclose(ours, with_sets_and_dense_matrices(features, queries), atol=1e-4)


def test_one_embedding_for_all_images_still_scores_badly():
    people, features = pa.table({"identity": np.repeat(np.arange(100), 2)}), torch.ones(200, 8)
    assert (
        score(features, features, Retrieval(people, people, Protocol()), rerank=True)["general"][
            "map"
        ]
        < 0.05
    )


@pytest.mark.reference
def test_scores_equal_those_after_fast_reids_re_ranking(shared, scnet):
    scores = json.loads(scnet("score", shared / "reference/ranking.npz", "--rerank", "--json").out)
    for name, expected in json.loads((shared / "reference/ranking.json").read_text())[
        "reranked"
    ].items():
        assert {key: scores[name][key] for key in expected} == pytest.approx(expected, abs=1e-6)
