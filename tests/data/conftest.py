import io
import shutil
import zipfile

import pytest
from PIL import Image


@pytest.fixture
def lay():
    """Writes a tiny image, each its own, under each of some names."""
    Image.new("RGB", (4, 8)).save(file := io.BytesIO(), "JPEG")
    jpeg = file.getvalue()

    def write(root, names):
        for number, name in enumerate(names):
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(
                jpeg[:2] + b"\xff\xfe\x00\x06" + number.to_bytes(4) + jpeg[2:]
            )
        return root

    return write


@pytest.fixture
def true_names(shared):
    def read(name):
        with zipfile.ZipFile(shared / "data/names.zip") as archive:
            return archive.read(f"{name}.txt").decode().split()

    return read


@pytest.fixture
def formats(shared, tmp_path):
    shutil.unpack_archive(shared / "data/formats.zip", tmp_path / "formats")
    return tmp_path / "formats"


@pytest.fixture
def source(figures, tmp_path):
    """A copy of the figures' folder, to spoil."""
    return shutil.copytree(figures.parent, tmp_path / "source")
