import json
import resource
import shutil
import signal
import subprocess
import sys
import time

import pytest
from PIL import Image

from scnet.data.store import Store


def test_all_bad_files_are_listed_at_once_and_can_be_left_out(source, scnet, tmp_path):
    images, masks = sorted(source.glob("images/*")), sorted(source.glob("masks/*"))
    images[0].write_bytes(images[0].read_bytes()[:900])
    images[1].write_bytes(b"")
    images[2].write_text("<html>Not found</html>")
    masks[3].unlink()
    Image.open(masks[4]).resize((10, 10)).save(masks[4])
    causes = ["truncated", "is empty", "not an image", "does not exist", "10x10 pixels"]

    refused = scnet("prepare", source, tmp_path / "store")
    assert refused.status == 2 and list(tmp_path.iterdir()) == [source]
    for image, cause in zip(images, causes, strict=False):
        assert any(image.name in line and cause in line for line in refused.err.splitlines())

    assert scnet("prepare", source, tmp_path / "store", "--skip-bad").status == 0
    summary = json.loads(scnet("inspect", tmp_path / "store", "--json").out)
    assert [entry["path"] for entry in summary["skipped"]] == [
        f"images/{i.name}" for i in images[:5]
    ]
    assert (
        summary["splits"]["train"] | {"images": 67, "identities": 12} == summary["splits"]["train"]
    )


def test_an_image_in_training_and_test_is_reported_as_a_leak(source, scnet, tmp_path):
    shutil.copy(source / "images/0000_0_0.jpg", source / "images/0017_0_1.jpg")
    result = scnet("prepare", source, tmp_path / "store")
    assert result.status == 0 and "leak" in result.err
    assert "images/0000_0_0.jpg = images/0017_0_1.jpg" in result.err


def test_a_set_with_no_masks_trains_the_baseline_and_says_how_to_get_them(
    source, scnet, tiny_file, tmp_path
):
    shutil.rmtree(source / "masks")
    lines = (source / "manifest.csv").read_text().splitlines()
    (source / "manifest.csv").write_text("\n".join(line.rpartition(",")[0] for line in lines))
    assert scnet("prepare", source, tmp_path / "store").status == 0
    words = [
        "train",
        "--data.store",
        tmp_path / "store",
        "--out",
        tmp_path / "run",
        "--config",
        tiny_file(),
    ]
    refused = scnet(*words)
    assert refused.status == 2 and "scnet parse STORE" in refused.err
    assert scnet(*words, "baseline").status == 0


def test_nothing_is_overwritten_unasked(source, scnet, store, tmp_path):
    old = shutil.copytree(store.path, tmp_path / "store")
    (source / "images/0000_0_0.jpg").unlink()
    assert "--overwrite" in scnet("prepare", source, old).err
    assert scnet("prepare", source, old, "--overwrite").status == 2
    assert Store(old).fingerprint == store.fingerprint
    assert scnet("prepare", source, old, "--overwrite", "--skip-bad").status == 0
    assert Store(old).fingerprint != store.fingerprint
    assert "other things than a store" in scnet("prepare", source, source, "--overwrite").err


def test_a_disk_that_fills_leaves_no_half_store(figures, tmp_path):
    result = subprocess.run(
        [sys.executable, "-m", "scnet", "prepare", figures, tmp_path / "store"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000)),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 2 and "Traceback" not in result.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_leaves_no_half_store(lay, tmp_path, number):
    root = lay(tmp_path / "set", [f"{n % 50}/{n}.jpg" for n in range(8000)])
    with subprocess.Popen(
        [sys.executable, "-m", "scnet", "prepare", root, tmp_path / "store"],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as job:
        while job.poll() is None and not list(tmp_path.glob(".store*/new/shard*")):
            time.sleep(0.002)
        job.send_signal(number)
    assert job.returncode == 130 and list(tmp_path.iterdir()) == [root]


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_a_script_with_no_main_guard_runs_once(figures, tmp_path):
    (tmp_path / "script.py").write_text(
        f"from scnet.data.prepare import prepare\nprint('ran')\nprepare({str(figures)!r}, 'store')"
    )
    result = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True)
    assert (result.returncode, result.stdout.count(b"ran\n")) == (0, 1), result.stderr
