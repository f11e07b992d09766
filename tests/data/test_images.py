import io
import struct
import zlib

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps

from scnet.data.loading.batch import BatchSpec
from scnet.data.loading.loader import Loader
from scnet.data.prepare import prepare
from scnet.runtime.images import BadFileError, storable


def saved(image, kind, **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def assert_decoded_as_pillow_sees_them(paths, tmp_path):
    (tmp_path / "m.csv").write_text(
        "path,identity,split\n" + "".join(f"{p},1,train\n" for p in paths)
    )
    store = prepare(tmp_path / "m.csv", tmp_path / "store")
    for row, path in enumerate(paths):
        with Image.open(path) as image:
            deep = image.mode == "I;16"
            upright = ImageOps.exif_transpose(image)
            expected = (
                np.asarray(upright)[..., None] // 256
                if deep
                else np.asarray(upright.convert("RGBA"))[..., :3]
            )
        size = expected.shape[:2]
        for decoder in "dali", "torchvision":
            loader = Loader(store, size, False, torch.device("cpu"), decoder, 1)
            (batch,) = loader.batches([BatchSpec.plain(np.array([row]), size)])
            assert np.abs(batch.images[0].numpy() - expected.astype(int)).max() <= 1, (
                path,
                decoder,
            )


def test_every_awkward_format_reaches_the_model_as_pillow_sees_it(formats, tmp_path):
    paths = sorted((formats / "images").iterdir())
    assert len(paths) == 18
    assert_decoded_as_pillow_sees_them(paths, tmp_path)


def test_files_that_only_pillow_forgives_or_turns_are_converted(figures, tmp_path):
    image = Image.open(figures.parent / "images/0000_0_0.jpg")
    exif = Image.Exif()
    exif[274] = 6
    png = saved(image, "PNG")
    files = {
        "progressive.jpg": saved(image, "JPEG", progressive=True),
        "rgb-coded.jpg": saved(image, "JPEG", keep_rgb=True),
        "trailing.jpg": saved(image, "JPEG") + b"a phone's own data",
        "turned.png": saved(image, "PNG", exif=exif),
        "keyed.png": saved(image, "PNG", transparency=(0, 0, 0)),
        "no-end.png": png[:-12],
        "bad-checksum.png": png[:-16] + b"0000" + png[-12:],
        "really-a-png.jpg": png,
        "scan.tif": saved(image, "TIFF"),
    }
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    assert_decoded_as_pillow_sees_them([tmp_path / name for name in files], tmp_path)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "BMP"])
@pytest.mark.parametrize("share", [0.05, 0.5, 0.9])
def test_a_truncated_file_is_refused(figures, kind, share):
    data = saved(Image.open(figures.parent / "images/0000_0_0.jpg"), kind)
    with pytest.raises(BadFileError):
        storable(data[: int(len(data) * share)])


@pytest.mark.parametrize("side", [8001, 12000, 100000])
def test_too_many_pixels_are_refused_from_the_header_alone(side):
    png = saved(Image.new("L", (1, 1)), "PNG")
    header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
    with pytest.raises(BadFileError, match="64 megapixels"):
        storable(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:])
