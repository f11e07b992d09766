"""Parsing many images into a folder of masks, in a way that can be stopped and taken up again."""

import os
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import batched
from pathlib import Path

import torch
from PIL import Image
from PIL.PngImagePlugin import PngInfo
from torch import Tensor

from scnet.config.schema import DEFAULT_PARSER, Device
from scnet.console import progress, say, warn
from scnet.data.ahead import map_ahead
from scnet.data.labels import COLOURS
from scnet.data.prepare.layouts.manifest import USUAL
from scnet.data.prepare.layouts.records import Problem
from scnet.data.prepare.listing import list_images
from scnet.data.prepare.masks import IMAGE_NOTE, image_digest, is_of_another_image
from scnet.data.prepare.parsing import huggingface, schp
from scnet.data.prepare.parsing.parser import Parser
from scnet.data.prepare.tables import TableFormat
from scnet.data.prepare.walk import stem
from scnet.data.store import Store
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


def load_parser(name: str, device: torch.device) -> Parser:
    if name == DEFAULT_PARSER:
        warn(
            f"the licence of {name} is reported to be non-commercial. For other uses, read it "
            "first, or give `--parser` an ONNX export of SCHP, whose code is under the MIT licence."
        )
    return (schp if name.lower().endswith(".onnx") else huggingface).load(name, device)


def run[Key](
    name: str,
    jobs: list[tuple[Key, Path]],
    read: Callable[[Key], bytes],
    out: Path,
    header: dict[str, str],
    device: Device,
) -> dict[Key, str]:
    """Writes the mask of each (image, mask) pair. Returns why some images have none."""
    where, failures = pick_device(device), {}
    say(f"parsing {len(jobs):,} images with {name} on {device_name(where)}, into {out}")
    parser, batch = (
        load_parser(name, where),
        fit_in_memory(BATCH[where.type], BYTES_PER_IMAGE, where),
    )

    def load(job: tuple[Key, Path]) -> tuple[Tensor, tuple[int, int], Path, str] | None:
        try:
            with opened(data := read(job[0])) as file:
                image = upright_rgb(file)
        except BadFileError as error:
            failures[job[0]] = str(error)
            return None
        return parser.preprocess(image), image.size, job[1], image_digest(data)

    with (
        MASKS.claim(out, header),
        ThreadPoolExecutor() as pool,
        progress("parsing", len(jobs)) as update,
    ):
        loaded = filter(None, map_ahead(pool, load, jobs, 2 * batch))
        for group in batched(loaded, batch):
            inputs, sizes, paths, digests = map(list, zip(*group, strict=True))
            list(pool.map(write_mask, parser.masks(inputs, sizes), paths, digests))
            update(advance=len(group))
    return failures


def folder_header(images: Path, parser: str, out: Path) -> dict[str, str]:
    """Refuses a folder that holds other images' masks, or another parser's."""
    name = str(Path(parser).resolve()) if Path(parser).exists() else parser
    header = {"images": str(images), "parser": name, "scheme": "scnet"}
    if (theirs := MASKS.read(out)) and theirs != header:
        raise UserError(
            f"{out} holds masks of {theirs['images']} by {theirs['parser']}. "
            "Remove it, or name another folder."
        )
    return header


@explained("Parsing")
def parse_store(
    store: Store, rows: list[int], out: Path, parser: str, device: Device
) -> dict[int, str]:
    """Parses some of a store's images. Returns the mask of each."""
    header = folder_header(store.path.resolve(), parser, out)
    masks = {row: out / f"{store.index['digest'][row].as_py().hex()}-{row}.png" for row in rows}
    if jobs := [(row, mask) for row, mask in masks.items() if not mask.exists()]:
        run(
            parser,
            jobs,
            lambda row: store.encoded("image", [row])[0].tobytes(),
            out,
            header,
            device,
        )
    return {row: str(mask) for row, mask in masks.items()}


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
    header = folder_header(base, parser, out)
    jobs = [(images[path], mask) for path, mask in masks.items() if not is_done(images[path], mask)]
    if len(jobs) < len(masks):
        say(f"{len(masks) - len(jobs):,} masks are in {out} already")
    failures = run(parser, jobs, read_file, out, header, device) if jobs else {}
    problems = [
        Problem(path, failures[image]) for path, image in images.items() if image in failures
    ]
    return {path: str(masks[path]) for path in masks if images[path] not in failures}, problems


def parse(
    images: str | Path,
    out: str | Path,
    parser: str,
    device: Device = "auto",
    table: TableFormat = USUAL,
) -> tuple[dict[str, str], list[Problem]]:
    """What `scnet parse` does, for a folder or a manifest."""
    root, records, faulty_rows = list_images(Path(images), table)
    masks, problems = parse_files(
        root, [record.path for record in records], Path(out), parser, device
    )
    return masks, faulty_rows + problems
