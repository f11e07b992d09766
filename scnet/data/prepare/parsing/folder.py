"""Parsing many images into a folder of masks, in a way that can be stopped and taken up again."""

import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

from PIL import Image
from PIL.PngImagePlugin import PngInfo
from torch import Tensor

from scnet.config.schema import Device
from scnet.console import progress, say
from scnet.data.ahead import map_ahead
from scnet.data.labels import COLOURS
from scnet.data.prepare.layouts.records import Problem
from scnet.data.prepare.listing import list_images
from scnet.data.prepare.masks import IMAGE_NOTE, image_digest, is_of_another_image
from scnet.data.prepare.parsing import huggingface, schp
from scnet.data.prepare.parsing.parser import Parser
from scnet.data.prepare.walk import stem
from scnet.device import device_name, explained, pick_device
from scnet.errors import UserError, listing
from scnet.runtime.hardware import fit_in_memory
from scnet.runtime.images import BadFileError, opened, read_file, upright_rgb
from scnet.storage.files import atomic
from scnet.storage.folders import MASKS

BATCH = {"cpu": 8, "cuda": 32}
BYTES_PER_IMAGE = 300 << 20
"""An estimate of the GPU memory that SegFormer-B2 takes at 512x512."""


def is_done(image: Path, mask: Path) -> bool:
    """A mask with no note of its image, such as one corrected by hand, goes by its date."""
    try:
        foreign = is_of_another_image(read_file(mask), read_file(image))
    except BadFileError:
        return False
    return mask.stat().st_mtime >= image.stat().st_mtime if foreign is None else not foreign


def write_mask(mask: Image.Image, path: Path, digest: str) -> None:
    mask.putpalette([channel for colour in COLOURS for channel in colour])
    (note := PngInfo()).add_text(IMAGE_NOTE, digest)
    with atomic(path) as draft:
        mask.save(draft, "PNG", pnginfo=note)


def run(parser: Parser, jobs: list[tuple[Path, Path]], batch: int) -> dict[Path, str]:
    """Writes the mask of each (image, mask) pair. Returns why some images have none."""
    failures = {}

    def load(job: tuple[Path, Path]) -> tuple[Tensor, tuple[int, int], Path, str] | None:
        try:
            with opened(data := read_file(job[0])) as file:
                image = upright_rgb(file)
        except BadFileError as error:
            failures[job[0]] = str(error)
            return None
        return parser.preprocess(image), image.size, job[1], image_digest(data)

    with ThreadPoolExecutor() as pool, progress("parsing", len(jobs)) as update:
        loaded = filter(None, map_ahead(pool, load, jobs, 2 * batch))
        while group := list(islice(loaded, batch)):
            inputs, sizes, paths, digests = map(list, zip(*group, strict=True))
            list(pool.map(write_mask, parser.masks(inputs, sizes), paths, digests))
            update(advance=len(group))
    return failures


@explained("Parsing")
def parse_files(
    root: Path, paths: list[str], out: Path, parser: str, device: Device = "auto"
) -> tuple[dict[str, str], list[Problem]]:
    """Parses images, named from `root`. Returns the mask of each, and the images that have none."""
    images = {path: Path(os.path.abspath(root / path)) for path in paths}  # noqa: PTH100
    # A manifest's paths may lead anywhere, but every mask must land inside `out`.
    base = Path(os.path.commonpath([os.path.abspath(root), *images.values()]))  # noqa: PTH100
    masks = {
        path: out.absolute() / f"{stem(str(image.relative_to(base)))}.png"
        for path, image in images.items()
    }
    claims = Counter(masks.values())
    if clashes := [path for path, mask in masks.items() if claims[mask] > 1]:
        raise UserError(f"These images would share a mask's name. Rename some:\n{listing(clashes)}")
    name = str(Path(parser).resolve()) if Path(parser).exists() else parser
    header = {"images": str(base), "parser": name, "scheme": "scnet"}
    if (theirs := MASKS.read(out)) and theirs != header:
        raise UserError(
            f"{out} holds masks of {theirs['images']} by {theirs['parser']}. "
            "Remove it, or name another folder."
        )

    jobs = [(images[path], mask) for path, mask in masks.items() if not is_done(images[path], mask)]
    failures = {}
    if len(jobs) < len(masks):
        say(f"{len(masks) - len(jobs):,} masks are in {out} already")
    if jobs:
        where = pick_device(device)
        say(f"parsing {len(jobs):,} images with {parser} on {device_name(where)}, into {out}")
        loaded = (schp if parser.lower().endswith(".onnx") else huggingface).load(parser, where)
        with MASKS.claim(out, header):
            failures = run(loaded, jobs, fit_in_memory(BATCH[where.type], BYTES_PER_IMAGE, where))
    problems = [
        Problem(path, failures[image]) for path, image in images.items() if image in failures
    ]
    return {path: str(masks[path]) for path in masks if images[path] not in failures}, problems


def parse(
    images: str | Path,
    out: str | Path,
    parser: str,
    device: Device = "auto",
    encoding: str | None = None,
) -> tuple[dict[str, str], list[Problem]]:
    """What `scnet parse` does, for a folder or a manifest."""
    root, paths, faulty_rows = list_images(Path(images), encoding)
    masks, problems = parse_files(root, paths, Path(out), parser, device)
    return masks, faulty_rows + problems
