import json
import socket
import subprocess
import sys
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import numpy as np
import onnxruntime
import pytest
import torch
import yaml
from PIL import Image

import scnet as api
from scnet.errors import UserError
from scnet.runtime.cpu import HAS_BF16, memory


@pytest.fixture(scope="module")
def model(finished):
    return api.load(finished, "cpu")


@pytest.fixture(scope="module")
def photos(figures):
    return sorted(figures.parent.glob("images/*"))[:12:3]


@pytest.fixture(scope="module")
def arrays(photos):
    return np.stack([Image.open(photo) for photo in photos])


def assert_alike(found, expected):
    assert found.shape == expected.shape and (found * expected).sum(-1).min() > 0.9999


def test_arrays_and_tensors_embed_as_their_files_do(model, photos, arrays):
    tensors = torch.from_numpy(arrays)
    for images in arrays, list(arrays), tensors, tensors.permute(0, 3, 1, 2):
        assert_alike(model.embed(images), model.embed(photos))
    for wrong, message in (
        (arrays[0], "list of images"),
        (arrays / 255, "Give uint8"),
        ([arrays[0, :0]], "no pixels"),
    ):
        with pytest.raises(UserError, match=message):
            model.embed(wrong)
    mean = model.embed(photos).mean(0)
    assert_alike(model.embed_tracklet(arrays), mean / np.linalg.norm(mean))


def test_boxes_are_clipped_to_a_bgr_frame(model, photos, arrays):
    frame = np.hstack(arrays)[..., ::-1]
    frame.flags.writeable = False
    boxes = np.array([[-9, -9, 40, 200], [40.2, 0, 79.8, 80], [500, 0, 600, 80], [9, 9, 3, 3]])
    vectors = model.get_features(boxes, frame)
    assert_alike(vectors[:2], model.embed(photos[:2]))
    assert_alike(vectors[2:], model.embed(np.zeros((2, 8, 4, 3), np.uint8)))
    assert model.get_features(np.empty((0, 4)), frame).shape == (0, 96)


def test_the_mirror_image_can_be_left_out(model, finished, arrays):
    once = api.load(finished, "cpu", mirror=False)
    assert not np.allclose(once.embed(arrays), once.embed(arrays[:, :, ::-1]), atol=1e-3)
    assert once.digest == model.digest


@pytest.mark.skipif(not HAS_BF16, reason="needs a CPU with bf16")
def test_bf16_gives_nearly_the_same_embeddings(model, finished, arrays):
    half = api.load(finished, "cpu", precision="bf16").embed(arrays)
    assert 0.999 < (half * model.embed(arrays)).sum(1).min() < 1 - 1e-7


def test_loading_leaves_the_process_alone_and_a_model_can_be_copied(finished, arrays, monkeypatch):
    monkeypatch.setattr(memory, "set_options", lambda options: pytest.fail("retuned"))
    before, model = torch.get_rng_state(), api.load(finished, "cpu")
    np.testing.assert_array_equal(model.embed(arrays), deepcopy(model).embed(arrays))
    assert torch.equal(before, torch.get_rng_state())


def test_search_takes_vectors_and_drops_weak_matches(model, figures, photos, tmp_path):
    model.embed_to_file(figures, out := tmp_path / "g.parquet")
    vectors = model.embed(photos)
    for queries in 3 * vectors, [photos[0], *torch.from_numpy(vectors[1:])]:
        found = model.search(out, queries, min_score=0.99999)
        assert [[match.path for match in row] for row in found] == [
            [f"images/{p.name}"] for p in photos
        ]
    assert model.search(out, -vectors[:1], min_score=0) == [[]]
    with pytest.raises(UserError, match="must be 96 finite numbers"):
        model.search(out, [np.ones(5)])


@pytest.mark.parametrize("target", ["boxmot", "deepstream"])
def test_a_tracker_that_feeds_its_export_gets_the_embeddings(
    model, finished, photos, scnet, tmp_path, target
):
    printed = scnet("export", finished, tmp_path / "m.onnx", "--for", target).out
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    assert session.get_inputs()[0].shape == ["batch", 3, 64, 32]
    pixels = np.stack(
        [Image.open(photo).resize((32, 64), Image.Resampling.BILINEAR) for photo in photos]
    )
    fed = (pixels / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    if target == "deepstream":
        config = yaml.safe_load(printed.partition("config:")[2])["ReID"]
        fed = (pixels - np.array(config["offsets"])) * config["netScaleFactor"]
        assert (config["inferDims"], config["reidFeatureSize"]) == ([3, 64, 32], 96)
    assert_alike(
        session.run(None, {"images": np.float32(fed).transpose(0, 3, 1, 2)})[0], model.embed(photos)
    )


def test_the_server_answers_concurrent_clients_and_refuses_bad_requests(
    model, finished, photos, free_port
):
    def post(body, kind="application/json"):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        with urlopen(
            Request(f"http://127.0.0.1:{free_port}/invocations", body, {"Content-Type": kind})
        ) as answer:
            return np.array(json.load(answer)["predictions"])

    files = [b64encode(photo.read_bytes()).decode() for photo in photos]
    command = [sys.executable, "-m", "scnet", "serve", finished, f"--port={free_port}"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert "serving on" in server.stderr.readline()
            with ThreadPoolExecutor(8) as clients:
                answers = clients.map(
                    post, ({"dataframe_records": [{"image": f}]} for f in files * 8)
                )
            assert_alike(np.concatenate(list(answers)), model.embed(photos * 8))
            split = {"dataframe_split": {"columns": ["image"], "data": [[file] for file in files]}}
            for body in split, {"inputs": {"image": files}}, {"instances": files}:
                assert_alike(post(body), model.embed(photos))
            assert_alike(post(photos[0].read_bytes(), "image/jpeg"), model.embed(photos[:1]))
            for body, cause in (
                ({"instances": [files[0], "AAAA"]}, "image 1 is not"),
                (b"{", "must hold"),
            ):
                with pytest.raises(HTTPError, match="400") as refusal:
                    post(body)
                assert cause in json.load(refusal.value)["message"]
            with socket.create_connection(("127.0.0.1", free_port)) as client:
                client.sendall(
                    b"POST /invocations HTTP/1.1\r\nHost: x\r\nContent-Length: 300000000\r\n\r\n"
                )
                assert b" 413 " in client.recv(99)
        finally:
            server.terminate()
    assert server.returncode == 0
