"""Reading image files as people have them, into bytes that every decoder reads alike."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps, UnidentifiedImageError

MAX_PIXELS = 64_000_000
MAX_BYTES = 512 << 20
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "PPM")
SUFFIXES = (
    ".jpg",
    ".jpeg",
    ".jpe",
    ".jfif",
    ".png",
    ".webp",
    ".bmp",
    ".tif",
    ".tiff",
    ".gif",
    ".ppm",
)


class BadFileError(Exception):
    """One file cannot be used. The message says why; whoever reports it adds the name."""


def read_file(path: str | Path) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123 (paths stay text, for speed)
            if file.seek(0, io.SEEK_END) > MAX_BYTES:
                raise BadFileError(f"is over the limit of {MAX_BYTES >> 20} MB")
            file.seek(0)
            return file.readall()
    except FileNotFoundError:
        raise BadFileError("does not exist") from None
    except (OSError, ValueError) as error:
        raise BadFileError(f"cannot be read ({error})") from None


@contextmanager
def opened(data: bytes) -> Iterator[ImageFile.ImageFile]:
    """The image, not decoded yet. Whatever fails in the block becomes a BadFileError."""
    too_large = f"is over the limit of {MAX_PIXELS // 10**6} megapixels"
    try:
        with warnings.catch_warnings(action="ignore"):
            image = Image.open(io.BytesIO(data), formats=FORMATS)
        if image.width * image.height > MAX_PIXELS:
            raise BadFileError(too_large)
        yield image
    except Image.DecompressionBombError:
        raise BadFileError(too_large) from None
    except UnidentifiedImageError:
        cause = f"is not an image ({', '.join(FORMATS)})" if data else "is empty"
        raise BadFileError(cause) from None
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        raise BadFileError(f"is truncated or damaged ({error})") from None


def upright_rgb(image: Image.Image) -> Image.Image:
    """8-bit RGB, turned as its EXIF tag says. Alpha is dropped."""
    if not image.width * image.height:
        raise BadFileError("has no pixels")
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip to white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    elif image.mode == "F":
        raise BadFileError("has floating-point pixels, whose range is unknown")
    image.info.clear()
    return image.convert("RGB")


def is_plain(image: ImageFile.ImageFile, data: bytes) -> bool:
    """Whether DALI and torchvision are sure to read this file as Pillow does."""
    if image.mode not in ("RGB", "L"):
        return False
    if image.format == "JPEG":
        turned = "exif" in image.info and image.getexif().get(ExifTags.Base.Orientation, 1) != 1
        return not turned and data.endswith(b"\xff\xd9")
    if image.format != "PNG" or image.tile[0].args != image.mode:  # 8 bits a channel, or not
        return False
    try:
        Image.open(io.BytesIO(data)).verify()  # libpng minds checksums that Pillow's decoder skips
    except (OSError, SyntaxError):
        return False
    return (
        "transparency" not in image.info and image.getexif().get(ExifTags.Base.Orientation, 1) == 1
    )


def storable(
    data: bytes, least: tuple[int, int] = (1, 1)
) -> tuple[bytes, tuple[int, int], Image.Image]:
    """Decodes a file once. Returns it or else a lossless RGB copy, and its height and width.

    Also returns its pixels, of which a JPEG may give as few as the `least` width and height.
    """
    with opened(data) as image:
        if is_plain(image, data):
            shape = image.height, image.width
            # A JPEG's every byte is still parsed, at a fraction of the cost.
            image.draft("L" if least == (1, 1) else "RGB", least)
            image.load()
            return data, shape, image
        rgb = upright_rgb(image)
        rgb.save(copy := io.BytesIO(), "PNG", compress_level=1)
        return copy.getvalue(), (rgb.height, rgb.width), rgb
