import json
import tracemalloc

import numpy as np
import pyarrow as pa
import pytest
import torch
from scipy.io import savemat

from scnet.data.protocol import Protocol, Retrieval
from scnet.evaluation import ranking

SIDES = {"query": slice(0, 30), "gallery": slice(30, None)}


@pytest.fixture
def clean():
    """Features that tell the camera better than the person, so that lost cameras flatter."""
    rng = np.random.default_rng(0)
    identity, camera = np.tile(np.arange(30), 4), np.repeat([1, 1, 2, 3], 30)
    features = rng.normal(size=(30, 4, 8))[identity, camera] + rng.normal(size=(30, 8))[identity]
    arrays = {"features": features.astype("f"), "identity": identity, "camera": camera}
    return {f"{side}_{k}": v[rows] for side, rows in SIDES.items() for k, v in arrays.items()}


def renamed(arrays, **names):
    for old, new in names.items():
        arrays = {key.replace(old, new): values for key, values in arrays.items()}
    return arrays


def with_junk(arrays):
    """Copies of the queries, which would all rank first."""
    junk = {"features": arrays["query_features"], "identity": [-1] * 30, "camera": [2] * 30}
    return arrays | {
        f"gallery_{k}": np.concatenate([arrays[f"gallery_{k}"], v]) for k, v in junk.items()
    }


FORMS = {
    "camid": lambda a: renamed(a, camera="camid", identity="pid"),
    "short": lambda a: renamed(a, query="q", gallery="g", camera="camids", features="feats"),
    "float and text": lambda a: (
        a
        | {
            "query_camera": a["query_camera"] * 1.0,
            "gallery_camera": a["gallery_camera"].astype(str),
        }
    ),
    "bytes": lambda a: a | {"query_identity": a["query_identity"].astype("S")},
    "junk": with_junk,
    "rows": lambda a: {k: v[None] if v.ndim == 1 else v for k, v in a.items()},
    "big-endian": lambda a: {k: v.astype(v.dtype.newbyteorder(">")) for k, v in a.items()},
    "mat": lambda a: renamed(with_junk(a), features="f", identity="label", camera="cam"),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_way_to_write_the_labels_scores_the_same(clean, scnet, tmp_path, form):
    np.savez(tmp_path / "clean.npz", **clean)
    path = tmp_path / ("f.mat" if form == "mat" else "f.npz")
    savemat(path, FORMS[form](clean)) if form == "mat" else np.savez(path, **FORMS[form](clean))
    expected, found = (
        json.loads(scnet("score", p, "--json").out) for p in (tmp_path / "clean.npz", path)
    )
    assert found == expected and 0.2 < expected["general"]["rank1"] < 0.8


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda a: renamed(a, camera="cam_of_image"), "name it `camera`"),
        (lambda a: a | {"query_camera": np.array(["c1"] * 30)}, "Write both alike"),
        (lambda a: a | {"query_camera": np.full(30, np.nan)}, "have no camera"),
    ],
)
def test_labels_in_doubt_are_refused(clean, scnet, tmp_path, change, message):
    np.savez(tmp_path / "f.npz", **change(clean))
    result = scnet("score", tmp_path / "f.npz")
    assert result.status == 2 and message in result.err


@pytest.mark.parametrize("name", ["f.npz", "f.mat"])
def test_a_damaged_file_gets_no_traceback(clean, scnet, tmp_path, name):
    path = tmp_path / name
    savemat(path, clean, do_compression=True) if name == "f.mat" else np.savez_compressed(
        path, **clean
    )
    whole = path.read_bytes()
    for data in b"", whole[:500], whole[:300] + bytes(40) + whole[340:]:
        path.write_bytes(data)
        assert scnet("score", path).status == 2


def test_one_identity_that_fills_the_gallery_takes_no_more_memory(monkeypatch):
    monkeypatch.setattr(ranking, "BLOCK_CELLS", 1 << 20)
    features, peaks = torch.randn(5300, 4), []
    for identity in np.arange(5300) % 300, np.zeros(5300):
        images = pa.table({"identity": identity, "camera": np.arange(5300) % 7})
        tracemalloc.start()
        ranking.score(
            features[:300], features[300:], Retrieval(images[:300], images[300:], Protocol())
        )
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert max(peaks) < 1.5 * 4 * ranking.BLOCK_CELLS
