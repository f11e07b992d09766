"""Parts of a step by themselves: the loader on one core, the heads and losses, and the plan."""

import os
from collections import deque
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import torch
from torch.utils.data import default_collate

from benchmarks.literal import LiteralHeads, PillowImages
from benchmarks.measuring import seconds
from scnet.cli.output import print_table
from scnet.config import Config, load_config
from scnet.data.figures import Person, photograph
from scnet.data.loader import Loader, has_dali
from scnet.data.plan import Plan
from scnet.data.prepare import prepare
from scnet.device import keep_freed_memory
from scnet.model.network import SCNet
from scnet.model.objective import Objective

CPU = torch.device("cpu")
STEPS = 20


def lay_people(root: Path, ending: str) -> list[tuple[Path, Path, int]]:
    """16 people in 16 images each, from 96 to 320 pixels tall, with masks."""
    rng, files = np.random.default_rng(0), []
    for number in range(256):
        size = (height := int(rng.integers(96, 320))), round(height * rng.uniform(0.35, 0.5))
        name = f"{number // 16:02d}/{number:03d}"
        paths = root / f"{name}.{ending}", root / f"masks/{name}.png"
        for picture, path in zip(
            photograph(Person.draw(rng).dressed(rng), 0, size, rng), paths, strict=True
        ):
            path.parent.mkdir(parents=True, exist_ok=True)
            picture.save(path, quality=90)
        files.append((*paths, number // 16))
    return files


def time_loaders(folder: Path, ending: str, config: Config) -> list[str]:
    files = lay_people(folder / "set", ending)
    store = prepare(folder / "set", folder / "store", test_share=0)
    plan, images = Plan(store.split("train"), config), PillowImages(files, config.size)
    orders = [plan[step] for step in range(STEPS)]
    literal = seconds(
        lambda: deque((default_collate([images[r] for r in o.rows]) for o in orders), 0)
    )
    count, cells = STEPS * config.batch.size, []
    for decoder in ("dali", "torchvision") if has_dali() else ("torchvision",):
        batches = Loader(store, config.size, True, CPU, decoder, 1).batches
        deque(batches(orders[:1]), 0)  # imports
        time = seconds(partial(deque, batches(orders), 0))
        cells.append(f"{count / time:,.0f} ({literal / time:.2f}x)")
    return [
        f"{ending} to {config.data.height}x{config.data.width}",
        f"{count / literal:,.0f}",
        *cells,
    ]


def time_heads(identities: int, literal_too: bool) -> None:
    """Forward and backward, on the paper's maps: two streams of 32 x 24 x 12 x 2048."""
    config = Config()
    maps = torch.rand(2, 32, 24, 12, 2048, requires_grad=True)
    masks, identity = (
        torch.randint(12, (32, *config.size), dtype=torch.uint8),
        torch.arange(32) // 8,
    )
    objective = Objective(SCNet(config.model, identities, config.size), config.loss)

    def factored() -> None:
        objective.losses(dict(zip(("raw", "black"), maps, strict=True)), masks, identity)[
            "total"
        ].backward()

    ours = seconds(factored, 3)
    line = f"heads and losses at {identities:,} identities: {ours:.2f} s"
    if literal_too:
        heads = LiteralHeads(2048, identities, config.loss)
        theirs = seconds(lambda: heads(*maps.permute(0, 1, 4, 2, 3), masks, identity).backward())
        line += f", literal {theirs:.1f} s ({theirs / ours:.1f}x)"
    print(line)


def time_plan(images: int, identities: int) -> None:
    table = pa.table({"identity": np.arange(images) % identities, "row": np.arange(images)})
    plan = Plan(table, Config())
    first, later = seconds(lambda: plan[0]), seconds(lambda: plan[1], 99)
    times = f"{first * 1e3:.0f} ms an epoch, {later * 1e3:.2f} ms a step"
    print(f"plan of {images:,} images of {identities:,} identities: {times}")


def main() -> None:
    keep_freed_memory()  # for the literal forms too
    time_plan(75_083, 450)
    time_plan(750_830, 100_000)
    time_heads(5000, literal_too=True)
    time_heads(100_000, literal_too=False)

    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    torch.set_num_threads(1)
    rows = []
    for ending, preset in product(("jpg", "png"), ("ltcc", "cpu")):
        with TemporaryDirectory() as scratch:
            rows.append(time_loaders(Path(scratch), ending, load_config(preset)))
    print_table(["samples/s on a core", "literal", *["dali"] * has_dali(), "torchvision"], rows)


if __name__ == "__main__":
    main()
