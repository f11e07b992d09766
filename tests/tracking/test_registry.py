import base64
import io
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import requests
from PIL import Image

import scnet as api
from scnet.tracking.client import connect
from scnet.training import train

SINGLE_RANK = """
import json, sys
sys.modules.update(dict.fromkeys(["scnet", "dali_pipelines", "nvidia.dali", "deepspeed", "ray"]))
import mlflow, pandas
mlflow.set_tracking_uri(sys.argv[1])
model = mlflow.pyfunc.load_model("models:/people/2")
images = pandas.DataFrame({"image": [open(sys.argv[2], "rb").read()]})
print(json.dumps(model.predict(images).tolist()))
"""


@pytest.fixture(scope="module")
def registry(tiny, tmp_path_factory):
    """Versions 1 and 2 share their validation data; 3 has other validation data, and 4 none."""
    folder = tmp_path_factory.mktemp("registry")
    uri = f"sqlite:///{folder}/mlflow.db"
    for number, (holdout, steps) in enumerate([(0.3, 1), (0.3, 60), (0.5, 1), (0, 1), (0, 1)], 1):
        changes = {"data.holdout": holdout, "train.epochs": 10, "train.max_steps": steps}
        train(
            tiny(changes | {"tracking.uri": uri, "tracking.register": "people"}),
            folder / f"{min(number, 4)}",
        )
    return folder, uri


def test_the_same_command_again_adds_no_version(registry):
    versions = connect(registry[1]).search_model_versions()
    assert sorted(int(version.version) for version in versions) == [1, 2, 3, 4]


def test_an_alias_moves_only_to_a_model_that_is_better_on_the_same_data(registry, scnet):
    def promote(version, *options):
        result = scnet(
            "promote", f"models:/people/{version}", "--tracking.uri", registry[1], *options
        )
        holder = connect(registry[1]).get_model_version_by_alias("people", "champion").version
        return result.status, int(holder), result.out + result.err

    def validated(version):
        metrics = json.loads((registry[0] / f"{version}/metrics.json").read_text())
        return metrics["val"]["cloth_changing"]["map"]

    worse, better = sorted((1, 2), key=validated)
    assert promote(worse)[:2] == (0, worse)
    assert promote(better)[:2] == promote(better)[:2] == (0, better)
    for version, why in (worse, "does not beat"), (3, "different data"), (4, "no validation score"):
        status, holder, message = promote(version)
        assert (status, holder) == (1, better) and why in message
    assert promote(4, "--force")[:2] == (0, 4)
    assert promote(9)[:2] == (2, 4)


def test_every_kind_of_uri_scores_as_the_run_did(registry, store, scnet, tiny, tmp_path):
    folder, uri = registry
    version = connect(uri).get_model_version("people", "2")
    assert (
        scnet("promote", f"runs:/{version.run_id}", "--alias=second", "--tracking.uri", uri).status
        == 0
    )
    logged = json.loads((folder / "2/metrics.json").read_text())["test"]
    for model in (
        "models:/people/2",
        "models:/people@second",
        f"runs:/{version.run_id}/model",
    ):
        result = scnet(
            "evaluate", model, store.path, "--json", "--device=cpu", "--tracking.uri", uri
        )
        assert json.loads(result.out) == logged
    tuning = {"model.init": "models:/people/latest", "tracking.uri": uri, "train.max_steps": 1}
    assert "test" in train(tiny(tuning), tmp_path)


def test_a_store_that_is_not_there_is_not_created(scnet, store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "--tracking.uri" in scnet("evaluate", "models:/a/1", store.path).err
    assert not list(tmp_path.iterdir())


def test_the_registered_model_needs_no_pickle_and_nothing_of_scnet(registry, figures, tmp_path):
    folder, uri = registry
    photo = figures.parent / "images/0000_0_0.jpg"
    printed = subprocess.check_output([sys.executable, "-c", SINGLE_RANK, uri, photo], cwd=tmp_path)
    np.testing.assert_allclose(
        json.loads(printed), api.load(folder / "2", "cpu").embed([photo]), atol=1e-2
    )
    names = {path.name for path in folder.glob("mlruns/models/*/artifacts/**/*")}
    assert {"requirements.txt", "input_example.json", "config.yaml", "metrics.json"} <= names
    assert not any(name.endswith((".pkl", ".pt", ".pth")) for name in names)


def test_the_server_names_a_bad_image_and_goes_on(registry, figures, mlflow_server):
    folder, uri = registry
    words = "models", "serve", "-m", "models:/people/2", "--env-manager=local"
    address = mlflow_server(*words, MLFLOW_TRACKING_URI=uri, CUDA_VISIBLE_DEVICES="")

    def post(*files):
        records = [{"image": base64.b64encode(file).decode()} for file in files]
        return requests.post(f"{address}/invocations", json={"dataframe_records": records})

    photo = (figures.parent / "images/0000_0_0.jpg").read_bytes()
    Image.new("1", (9000, 9000)).save(huge := io.BytesIO(), "PNG")
    for file, cause in (
        (photo[:900], "truncated"),
        (b"text", "not an image"),
        (huge.getvalue(), "64 megapixels"),
    ):
        answer = post(photo, file)
        assert answer.status_code == 400 and len(answer.text) < 300
        assert "image 1 " in answer.json()["message"] and cause in answer.json()["message"]
    expected = api.load(folder / "2", "cpu").embed([photo, photo])
    np.testing.assert_allclose(post(photo, photo).json()["predictions"], expected, atol=1e-5)


def test_versions_that_mlflows_own_tools_make_load(registry, tmp_path):
    folder, uri = registry[0], f"sqlite:///{shutil.copy(registry[0] / 'mlflow.db', tmp_path)}"
    run_id = connect(uri).get_model_version("people", "2").run_id
    script = (
        f"import mlflow; mlflow.set_tracking_uri({uri!r})\n"
        f"mlflow.register_model('runs:/{run_id}/model', 'again')\n"
        "mlflow.MlflowClient().copy_model_version('models:/people/2', 'copied')"
    )
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path)
    for name in "again", "copied":
        assert api.load(f"models:/{name}/1", "cpu", uri).digest == api.load(folder / "2").digest
