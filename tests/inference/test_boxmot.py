"""BoxMOT is under the AGPL and is no dependency. Install it apart from scnet to run these."""

import os
import shutil

import numpy as np
import pytest
from PIL import Image

import scnet as api

boxmot = pytest.importorskip("boxmot")


@pytest.mark.parametrize("way", ["loaded", "exported"])
def test_it_tracks_a_clip_with_the_embeddings_of_embed(finished, shared, tmp_path, way):
    shutil.unpack_archive(shared / "data/viper.zip", tmp_path)
    photos = sorted(tmp_path.rglob("*.jpg"))[:400:100]
    model = api.load(os.environ.get("SCNET_TEST_MODEL", finished), "cpu")
    if way == "exported":
        model.export(tmp_path / "scnet.onnx", target="boxmot")
    options = (
        {"reid_model": model} if way == "loaded" else {"reid_weights": tmp_path / "scnet.onnx"}
    )
    tracker, numbers = boxmot.BotSort(**options, use_cmc=False), set()
    for time in range(12):
        frame = np.full((300, 480, 3), 90, np.uint8)
        boxes = np.array(
            [[x, y, x + 48, y + 128] for x, y in ((100 * n + 3 * time, 20 * n) for n in range(4))]
        )
        for (left, top, right, bottom), photo in zip(boxes, photos, strict=True):
            frame[top:bottom, left:right] = np.asarray(Image.open(photo))[..., ::-1]
        tracks = tracker.update(np.float32(np.c_[boxes, [[0.9, 0]] * 4]), frame)
        numbers |= {(track[4], track[7]) for track in tracks}  # the track, and its detection
    assert len(numbers) == len(tracks) == 4
    found = np.stack([track.curr_feat for track in tracker.active_tracks])
    cosines = (found * model.embed(photos)).sum(1)
    print(cosines)
    assert cosines.min() > 0.99
