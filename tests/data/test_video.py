import json
from collections import defaultdict

import numpy as np
import pyarrow as pa
import pytest

import scnet as api
from scnet.config import BatchConfig, Config
from scnet.data.loading.sampler import PKSampler
from scnet.data.prepare import prepare
from scnet.errors import UserError
from scnet.training import train


@pytest.fixture(scope="module")
def mevid(figures, tmp_path_factory):
    """Tracklets of five frames, of which only the first, the middle and the last are images."""
    root, photos = tmp_path_factory.mktemp("mevid"), sorted(figures.parent.glob("images/*"))
    (lists := root / "mevid-v1-annotation-data").mkdir()
    names, rows, rng = defaultdict(list), defaultdict(list), np.random.default_rng(0)
    for number, photo in enumerate(photos):
        person, outfit, camera = map(int, photo.stem.split("_"))
        part = "train" if person < 12 else "test"
        start = len(names[part])
        rows[part].append(" ".join(f"{n:e}" for n in (start, start + 4, person, outfit, camera)))
        (folder := root / f"bbox_{part}/{person:04d}").mkdir(parents=True, exist_ok=True)
        for frame in range(5):
            names[part].append(
                f"{person:04d}O{outfit:03d}C{camera:03d}T{number:03d}F{frame:05d}.jpg"
            )
            if frame % 2 == 0:
                mate = photos[number // 3 * 3 + rng.integers(3)]
                (folder / names[part][-1]).write_bytes(mate.read_bytes())
    rows["test"].append("5 4 17 0 0")  # an empty one
    for part in names:
        (lists / f"{part}_name.txt").write_text("\n".join(names[part]))
        (lists / f"track_{part}_info.txt").write_text("\n".join(rows[part]))
    (lists / "query_IDX.txt").write_text("\n".join(f"{n:e}" for n in range(0, 36, 4)))
    return root


def test_tracklets_score_as_a_plain_reference_does(mevid, tiny, scnet, tmp_path):
    store = prepare(mevid, tmp_path / "store", frames=3)
    changes = {"data.store": str(store.path), "model.streams": ["raw"], "data.holdout": 0.25}
    metrics = train(tiny(changes | {"train.max_steps": 3}), tmp_path / "run")
    assert metrics["val"]["general"]["queries"] == 3

    model, frames = api.load(tmp_path / "run", "cpu"), defaultdict(list)
    for row in store.index.to_pylist():
        frames[tuple(row[k] for k in ("split", "identity", "camera", "outfit", "tracklet"))].append(
            mevid / row["path"]
        )
    means = {key: model.embed(files).mean(0) for key, files in frames.items() if key[0] != "train"}
    unit = {key: mean / np.linalg.norm(mean) for key, mean in means.items()}
    ignored = {
        "general": lambda same: False,
        "cloth_changing": bool,
        "same_clothes": lambda same: not same,
    }
    for setting, ignores in ignored.items():
        precisions = []
        for q in (key for key in unit if key[0] == "query"):
            kept = [
                g
                for g in unit
                if g[0] == "gallery"
                and not (g[1] == q[1] and (g[2] == q[2] or ignores(g[3] == q[3])))
            ]
            hits = np.array([g[1] == q[1] for g in sorted(kept, key=lambda g: -unit[g] @ unit[q])])
            precisions += (
                [np.mean((hits.cumsum() / np.arange(1, len(hits) + 1))[hits])] if hits.any() else []
            )
        assert metrics["test"][setting]["map"] == pytest.approx(np.mean(precisions), abs=0.01)
        assert metrics["test"][setting]["queries"] == len(precisions)
    printed = scnet(
        "evaluate", tmp_path / "run", store.path, "--json", "--features", tmp_path / "f.npz"
    )
    assert json.loads(printed.out) == metrics["test"]
    assert json.loads(scnet("score", tmp_path / "f.npz", "--json").out) == metrics["test"]
    assert scnet("report", tmp_path / "run", "--out", tmp_path / "r.html").status == 0


def test_ones_own_tracklets_keep_evenly_spaced_frames(lay, tmp_path):
    root = lay(
        tmp_path / "set", [f"{p}/{t}/{n}.jpg" for p in "ab" for t in "12" for n in range(1, 12)]
    )
    options = {"pattern": "{identity}/{tracklet}/*", "test_share": 1}
    store = prepare(root, tmp_path / "store", frames=3, **options)
    assert store.split("query")["path"].to_pylist()[:3] == ["a/1/1.jpg", "a/1/6.jpg", "a/1/11.jpg"]
    assert len(store.index) == 12 and store.protocol.video
    with pytest.raises(UserError, match="need tracklets"):
        prepare(root, tmp_path / "other", frames=3, pattern="{identity}/**")


def test_an_identitys_instances_come_from_different_tracklets():
    rows = np.arange(4 * 4 * 8)
    images = pa.table({"row": rows, "identity": rows // 32, "tracklet": rows // 8 % 4})
    sampler = PKSampler(images, Config(batch=BatchConfig(2, 4)), by_tracklet=True)
    assert all(len(set(sampler[step].rows // 8)) == 8 for step in range(32))
