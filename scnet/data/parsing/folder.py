"""Parsing many images into a folder of masks, in a way that can be stopped and taken up again."""

import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

from PIL import Image
from torch import Tensor

from scnet.config.schema import Device
from scnet.console import progress, say
from scnet.data.ahead import map_ahead
from scnet.data.layouts.records import Problem, stem
from scnet.data.listing import list_images
from scnet.data.parsing import huggingface, schp
from scnet.data.parsing.parser import Parser
from scnet.device import device_name, explained, pick_device
from scnet.errors import UserError, listing
from scnet.files import Format, atomic, write_text
from scnet.labels import COLOURS
from scnet.runtime.hardware import fit_in_memory
from scnet.runtime.images import BadFileError, opened, read_file, upright_rgb

FORMAT = Format("scnet-masks", 1)
HEADER = "masks.json"
BATCH = {"cpu": 8, "cuda": 32}
BYTES_PER_IMAGE = 300 << 20
"""An estimate of the GPU memory that SegFormer-B2 takes at 512x512."""


def check_folder(out: Path, header: dict[str, str]) -> None:
    """Only an empty folder is written to, or one that this same job began."""
    if (out / HEADER).exists():
        try:
            theirs = FORMAT.loads((out / HEADER).read_bytes(), out)
        except ValueError as error:
            raise UserError(f"{out / HEADER} is damaged: {error}") from None
        if theirs != header:
            raise UserError(
                f"{out} holds masks of {theirs['images']} by {theirs['parser']}. "
                "Remove it, or name another folder."
            )
    elif any(out.glob("[!.]*")):
        raise UserError(f"{out} holds files that masks could overwrite. Name a new folder.")


def is_done(image: Path, mask: Path) -> bool:
    return mask.exists() and image.exists() and mask.stat().st_mtime >= image.stat().st_mtime


def write_mask(mask: Image.Image, path: Path) -> None:
    mask.putpalette([channel for colour in COLOURS for channel in colour])
    with atomic(path) as draft:
        mask.save(draft, "PNG")


def run(parser: Parser, jobs: list[tuple[Path, Path]], batch: int) -> dict[Path, str]:
    """Writes the mask of each (image, mask) pair. Returns why some images have none."""
    failures = {}

    def load(job: tuple[Path, Path]) -> tuple[Tensor, tuple[int, int], Path] | None:
        try:
            with opened(read_file(job[0])) as file:
                image = upright_rgb(file)
        except BadFileError as error:
            failures[job[0]] = str(error)
            return None
        return parser.preprocess(image), image.size, job[1]

    with ThreadPoolExecutor() as pool, progress("parsing", len(jobs)) as update:
        loaded = filter(None, map_ahead(pool, load, jobs, 2 * batch))
        while group := list(islice(loaded, batch)):
            inputs, sizes, paths = map(list, zip(*group, strict=True))
            list(pool.map(write_mask, parser.masks(inputs, sizes), paths))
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
    check_folder(out, header)

    jobs = [(images[path], mask) for path, mask in masks.items() if not is_done(images[path], mask)]
    failures = {}
    if len(jobs) < len(masks):
        say(f"{len(masks) - len(jobs):,} masks are in {out} already")
    if jobs:
        where = pick_device(device)
        say(f"parsing {len(jobs):,} images with {parser} on {device_name(where)}, into {out}")
        loaded = (schp if parser.lower().endswith(".onnx") else huggingface).load(parser, where)
        write_text(out / HEADER, FORMAT.dumps(header))
        failures = run(loaded, jobs, fit_in_memory(BATCH[where.type], BYTES_PER_IMAGE, where))
    problems = [
        Problem(path, failures[image]) for path, image in images.items() if image in failures
    ]
    return {path: str(masks[path]) for path in masks if images[path] not in failures}, problems


def parse(
    images: str | Path, out: str | Path, parser: str, device: Device = "auto"
) -> tuple[dict[str, str], list[Problem]]:
    """What `scnet parse` does, for a folder or a manifest."""
    root, paths, faulty_rows = list_images(Path(images), apart_from=Path(out))
    masks, problems = parse_files(root, paths, Path(out), parser, device)
    return masks, faulty_rows + problems
