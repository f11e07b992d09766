"""Parts of a step by themselves: the loader on one core, the heads and losses, and the sampler."""

import os
import resource
from collections import deque
from functools import partial
from itertools import product, starmap
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

import numpy as np
import psutil
import pyarrow as pa
import torch
from torch.utils.data import default_collate

from benchmarks.literal import LiteralHeads, PillowImages
from benchmarks.measuring import apart, seconds
from benchmarks.models import new_method, noise_batch
from benchmarks.sets import decode, lay_people
from scnet.cli.output import print_table
from scnet.config import Config, load_config
from scnet.data.loading.loader import Loader, has_dali
from scnet.data.loading.sampler import PKSampler
from scnet.data.prepare import prepare
from scnet.methods.scnet import SCNet
from scnet.runtime.cpu import keep_freed_memory
from scnet.runtime.pooling import Features

CPU = torch.device("cpu")
STEPS = 100


def time_loaders(folder: Path, ending: str, config: Config) -> list[str]:
    files = lay_people(folder / "set", ending)
    store = prepare(folder / "set", folder / "store", test_share=0)
    plan, images = PKSampler(store.split("train"), config), PillowImages(files, config.size)
    orders = [plan[step] for step in range(STEPS)]
    literal = seconds(
        lambda: deque((default_collate([images[r] for r in o.rows]) for o in orders), 0)
    )
    paths = [path for order in orders for row in order.rows for path in files[row][:2]]
    times = [seconds(lambda: deque(map(decode, paths), 0))]
    for decoder in ("dali", "torchvision") if has_dali() else ("torchvision",):
        batches = Loader(store, config.size, True, CPU, decoder, 1).batches
        deque(batches(orders[:1]), 0)  # imports
        times.append(seconds(partial(deque, batches(orders), 0)))
    count = STEPS * config.batch.size
    return [
        f"{ending} to {config.data.height}x{config.data.width}",
        f"{count / literal:,.0f}",
        *(f"{count / time:,.0f} ({literal / time:.2f}x)" for time in times),
    ]


@keep_freed_memory(all_of_it=True)
def time_heads(identities: int, size: tuple[int, int], literal: bool) -> tuple[float, float]:
    """Seconds and added GB of a forward and backward pass, on two streams of 32 maps."""
    config = load_config(overrides={"data.height": size[0], "data.width": size[1]})
    identity = torch.arange(32) // 8
    shape = 32, size[0] // 16, size[1] // 16, 2048
    maps = {name: torch.rand(shape, requires_grad=True) for name in ("raw", "black")}
    masks = torch.randint(12, (32, *size), dtype=torch.uint8)
    if literal:
        heads: torch.nn.Module = LiteralHeads(2048, identities, config.loss)
        loss = partial(heads, *(m.permute(0, 3, 1, 2) for m in maps.values()), masks, identity)
    else:
        heads = method = cast(SCNet, new_method(config, identities))
        batch = noise_batch(method, 32, 8)
        streams = {name: Features(each, None, shape[1:3]) for name, each in maps.items()}
        loss = partial(
            lambda: sum(method.losses(method.outputs_of(dict(streams), batch), batch).values())
        )
    leaves, before = [*maps.values(), *heads.parameters()], psutil.Process().memory_info().rss
    time = seconds(lambda: torch.autograd.grad(loss(), leaves, allow_unused=True), 5)
    return time, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - before) / 1e9


def compare_heads(identities: int, size: tuple[int, int]) -> list[str]:
    ours, memory = apart(partial(time_heads, identities, size, False))
    cells = [f"{identities:,} identities, {size[0]}x{size[1]}", f"{ours:.2f} s, {memory:.1f} GB"]
    if identities > 5000:  # the literal form would not fit in memory
        return [*cells, "", ""]
    theirs, memory = apart(partial(time_heads, identities, size, True))
    return [*cells, f"{theirs:.2f} s, {memory:.1f} GB", f"{theirs / ours:.1f}x"]


def time_sampler(images: int, identities: int) -> None:
    table = pa.table({"identity": np.arange(images) % identities, "row": np.arange(images)})
    plan = PKSampler(table, Config())
    first, later = seconds(lambda: plan[0]), seconds(lambda: plan[1], 99)
    times = f"{first * 1e3:.0f} ms an epoch, {later * 1e3:.2f} ms a step"
    print(f"sampler of {images:,} images of {identities:,} identities: {times}")


@keep_freed_memory()  # for the literal forms too
def main() -> None:
    time_sampler(75_083, 450)
    time_sampler(750_830, 100_000)
    cases = product((5000, 100_000), ((192, 96), (384, 192)))
    print_table(["heads and losses", "scnet", "literal", ""], list(starmap(compare_heads, cases)))

    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    torch.set_num_threads(1)
    rows = []
    for ending, preset in product(("jpeg", "png"), ("ltcc", "cpu")):
        with TemporaryDirectory() as scratch:
            rows.append(time_loaders(Path(scratch), ending, load_config(preset)))
    decoders = *["dali"] * has_dali(), "torchvision"
    print_table(["samples/s on a core", "literal", "only decoding", *decoders], rows)


if __name__ == "__main__":
    main()
