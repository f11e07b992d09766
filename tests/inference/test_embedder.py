import json
import shutil

import numpy as np
import onnxruntime
import pyarrow.parquet as pq
import pytest
import torch
from PIL import Image

import scnet as api
from scnet.errors import UserError
from scnet.model.saved import load_model
from scnet.runtime.pictures import pixels_of
from scnet.training import train


@pytest.fixture(scope="module")
def model(finished):
    return api.load(finished, "cpu")


@pytest.fixture(scope="module")
def photos(figures):
    return sorted(figures.parent.glob("images/*"))


def read(path):
    table = pq.read_table(path)
    return table["path"].to_pylist(), np.stack(table["embedding"].to_numpy())


def test_folding_batchnorm_changes_no_embedding(finished, model, photos):
    pixels = torch.from_numpy(np.stack([pixels_of(photo, (64, 32)) for photo in photos]))
    assert sum(isinstance(m, torch.nn.BatchNorm2d) for m in model.encoder.modules()) <= 1
    plain = load_model(finished).encoder(pixels).detach()
    np.testing.assert_allclose(model.embed(photos), plain, atol=1e-5)


def test_a_path_its_bytes_and_its_image_embed_alike(model, photos):
    vectors = model.embed(
        [photos[0], str(photos[0]), photos[0].read_bytes(), Image.open(photos[0])]
    )
    np.testing.assert_allclose(vectors, vectors[[0] * 4], atol=1e-6)
    assert model.embed([]).shape == (0, 96)
    with pytest.raises(UserError, match="image 1 is not an image"):
        model.embed([photos[0], b"text"])


def test_a_folder_a_manifest_and_a_store_embed_as_the_api_does(
    finished, model, figures, store, photos, scnet, tmp_path
):
    (tmp_path / "paths.csv").write_text("Path\n" + "\n".join(map(str, photos)))
    for number, source in enumerate([figures.parent, figures, store.path, tmp_path / "paths.csv"]):
        assert (
            scnet("embed", finished, source, tmp_path / f"{number}.parquet", "--device=cpu").status
            == 0
        )
        paths, vectors = read(tmp_path / f"{number}.parquet")
        assert [figures.parent / path for path in paths] == photos
        assert (vectors * model.embed(photos)).sum(1).min() > 0.99999
    assert "--overwrite" in scnet("embed", finished, figures, tmp_path / "0.parquet").err


@pytest.mark.gpu
def test_a_gpu_embeds_as_a_cpu_does(finished, model, figures, photos, tmp_path):
    api.load(finished, "cuda").embed_to_file(figures, tmp_path / "g.parquet")
    assert (read(tmp_path / "g.parquet")[1] * model.embed(photos)).sum(1).min() > 0.999


@pytest.mark.parametrize("bad", [["0000_0_0.jpg"], ["0003_0_1.jpg", "0017_1_2.jpg"]])
def test_bad_images_are_all_named_and_can_be_left_out(
    finished, model, photos, scnet, tmp_path, bad
):
    folder = shutil.copytree(photos[0].parent, tmp_path / "images")
    for name in bad:
        (folder / name).write_bytes(photos[0].read_bytes()[:900])
    refused = scnet("embed", finished, folder, tmp_path / "g.parquet")
    assert refused.status == 2 and all(name in refused.err for name in bad)
    assert [path for path in tmp_path.iterdir() if path.suffix != ".lock"] == [folder]
    scnet("embed", finished, folder, tmp_path / "g.parquet", "--skip-bad", "--device=cpu")
    paths, vectors = read(tmp_path / "g.parquet")
    assert len(paths) == len(photos) - len(bad)
    assert (vectors * model.embed([folder / path for path in paths])).sum(1).min() > 0.9999


@pytest.mark.parametrize("source", ["folder", "store"])
def test_search_finds_an_image_itself_first_and_draws_it(
    finished, model, figures, store, photos, scnet, tmp_path, source
):
    model.embed_to_file(
        figures.parent if source == "folder" else store.path, tmp_path / "g.parquet"
    )
    options = "--top=3", "--json", "--picture", tmp_path / "p.png"
    found = json.loads(
        scnet("search", finished, tmp_path / "g.parquet", *photos[5:7], *options).out
    )
    assert [
        (entry["query"], entry["matches"][0]["path"], len(entry["matches"])) for entry in found
    ] == [(str(photo), f"images/{photo.name}", 3) for photo in photos[5:7]]
    assert Image.open(tmp_path / "p.png").size == (4 * 68, 2 * 146)


def test_a_search_with_another_model_is_refused(model, tiny, figures, photos, scnet, tmp_path):
    model.embed_to_file(figures, tmp_path / "g.parquet")
    train(tiny({"train.max_steps": 1}), tmp_path / "other")
    result = scnet("search", tmp_path / "other", tmp_path / "g.parquet", photos[0])
    assert result.status == 2 and "another model" in result.err
    assert (
        "not a file that `scnet embed` wrote"
        in scnet("search", tmp_path / "other", figures, photos[0]).err
    )


def test_onnx_gives_the_same_embeddings_at_any_batch_size(finished, model, photos, scnet, tmp_path):
    assert scnet("export", finished, tmp_path / "m.onnx").status == 0
    assert b"site-packages" not in (tmp_path / "m.onnx").read_bytes()
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    for count in 1, 5:
        images = np.stack([pixels_of(photo, (64, 32)) for photo in photos[:count]])
        (vectors,) = session.run(["embeddings"], {"images": images})
        np.testing.assert_allclose(vectors, model.embed(photos[:count]), atol=1e-5)
