"""Training from decoding to the optimiser's step: literal, stock and scnet, side by side.

On a GPU it takes the paper's size, on a CPU the `cpu` preset. Nothing is downloaded.
"""

import os
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory, mkdtemp
from time import perf_counter

import torch
from torch.utils.data import DataLoader

from benchmarks.counts import step_flops
from benchmarks.literal import LiteralSCNet, PillowImages
from benchmarks.measuring import apart
from benchmarks.models import new_method
from scnet.cli.output import print_table
from scnet.config import Config, load_config
from scnet.data.figures import draw_figures
from scnet.data.loading.loader import pick_decoder
from scnet.data.loading.sampler import PKSampler
from scnet.data.prepare import prepare
from scnet.data.store import Store
from scnet.device import device_name, pick_device, training_dtype
from scnet.training import train
from scnet.training.run import Run
from scnet.training.self_check import compile_step

WINDOWS = 3
"""Timed windows of each contender, after one that warms up. The median is reported."""


@dataclass(frozen=True)
class Job:
    config: Config
    folder: Path
    profile: Path | None


def fed_by_dali(job: Job, steps: int) -> Iterator[tuple[torch.Tensor, ...]]:
    """What `PillowImages` gives, from scnet's DALI graph and a few operations on the device."""
    data = Run(job.config, job.folder / "unused").data
    method = new_method(job.config, data.sampler.identities).to(pick_device())
    data.sampler.draw, inputs = method.draw, method.inputs
    for batch in map(method.augment, data.batches(0, steps)):
        views = batch.images, inputs.black(batch.images, batch.masks)
        yield *(inputs(view, batch.hidden).permute(0, 3, 1, 2) for view in views), *batch[1:3]


def time_pytorch(job: Job, tuned: bool, compiled: bool = False) -> tuple[float, float]:
    """Samples a second, and the share of the time spent waiting for data."""
    config, device, window = job.config, pick_device(), job.config.train.log_every
    gpu = device.type == "cuda"
    images = Store(job.folder / "store").split("train")
    plan = PKSampler(images, config)
    files = [
        (job.folder / path, job.folder / "masks" / f"{Path(path).stem}.png", int(identity))
        for path, identity in zip(images["path"].to_pylist(), plan.identity, strict=True)
    ]
    cores = len(os.sched_getaffinity(0))
    loader = DataLoader(
        PillowImages(files, (config.data.height, config.data.width)),
        batch_sampler=[plan[step].rows.tolist() for step in range((WINDOWS + 1) * window)],
        num_workers=min(cores, 14 if tuned else 4),
        pin_memory=gpu,
        multiprocessing_context="fork",
    )
    batches = fed_by_dali(job, (WINDOWS + 1) * window) if compiled else iter(loader)
    layout = torch.channels_last if tuned else torch.contiguous_format
    # A CPU with no bf16 units is slower under AMP, so a tuned script leaves it off there.
    dtype = training_dtype(device) if tuned else torch.float32
    torch.backends.cudnn.benchmark = tuned
    model = LiteralSCNet(config, plan.identities).to(device, memory_format=layout)  # type: ignore[call-overload]
    if compiled:
        model.compile(mode="reduce-overhead" if gpu else None)
    optimizer = torch.optim.Adam(model.parameters(), config.optimizer.lr, fused=tuned or None)
    scaler = torch.amp.GradScaler(enabled=dtype == torch.float16)

    timings = []
    for _ in range(WINDOWS + 1):
        began, waited = perf_counter(), 0.0
        for _ in range(window):
            asked = perf_counter()
            batch = next(batches)
            waited += perf_counter() - asked
            raw, black, masks, identity = (x.to(device, non_blocking=True) for x in batch)
            raw, black = (x.contiguous(memory_format=layout) for x in (raw, black))
            optimizer.zero_grad()
            with nullcontext() if dtype == torch.float32 else torch.autocast(device.type, dtype):
                loss = model(raw, black, masks, identity)
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
        loss.item()
        elapsed = perf_counter() - began
        timings.append((window * config.batch.size / elapsed, waited / elapsed))
    speeds, waits = zip(*timings[1:], strict=True)
    return median(speeds), median(waits)


def time_scnet(job: Job) -> tuple[float, float]:
    """The same two figures, as an ordinary run logs them."""
    train(job.config, out := Path(mkdtemp(dir=job.folder)))
    run = Run(job.config, out)
    logged = run.history.read()[0][1:]
    if job.profile:
        write_profile(run, job.profile)
    return median(r["samples_per_second"] for r in logged), median(r["data_wait"] for r in logged)


def write_profile(run: Run, path: Path) -> None:
    compile_step(engine := run.build_engine(), run.data)
    with torch.profiler.profile(
        schedule=torch.profiler.schedule(wait=4, warmup=1, active=5)
    ) as trace:
        for batch in run.data.batches(0, 10):
            engine.step(batch, run.config.optimizer.lr)
            trace.step()
    trace.export_chrome_trace(str(path))


def main() -> None:
    device = pick_device()
    gpu = device.type == "cuda"
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--config", nargs="+", default=["ltcc" if gpu else "cpu"])
    parser.add_argument("--steps", type=int, help="in each window (default: a few seconds' worth)")
    parser.add_argument("--decoder", default="auto")
    parser.add_argument("--profile", type=Path, help="write a Chrome trace of scnet's step here")
    parser.add_argument("--compile", action="store_true", help="on a CPU, time both compiled too")
    args = parser.parse_args()
    steps = args.steps or (50 if gpu else max(1, 50_000 // prod(load_config(*args.config).size)))

    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        prepare(draw_figures(folder, train=77, test=0, size=(256, 128)), folder / "store")
        overrides = {
            "data": {"store": str(folder / "store"), "decoder": args.decoder},
            "train": {"log_every": steps, "max_steps": (WINDOWS + 1) * steps},
            "train.checkpoint_every": 10**9,
            "model.pretrained": False,
            "tracking.uri": None,
        }
        job = Job(config := load_config(*args.config, overrides=overrides), folder, args.profile)
        results = {
            "literal": apart(partial(time_pytorch, job, tuned=False)),
            "stock": apart(partial(time_pytorch, job, tuned=True)),
            "scnet": apart(partial(time_scnet, job)),
        }
        if gpu or args.compile:
            results["compiled stock"] = apart(partial(time_pytorch, job, True, compiled=True))
        if args.compile:
            compiled = replace(config, train=replace(config.train, compile=True))
            results["scnet, compiled"] = apart(partial(time_scnet, replace(job, config=compiled)))

    print(
        f"{device_name(device)}, torch {torch.__version__}, {config.model.backbone}, "
        f"{config.data.height}x{config.data.width}, batch {config.batch.size}, "
        f"{training_dtype(device)}, {step_flops(config, 77) / 1e9:,.0f} GFLOP a step (counted), "
        f"scnet's decoder: {pick_decoder(config.data.decoder)}"
    )
    ours = results["scnet"][0]
    rows = ([n, f"{v:,.2f}", f"{wait:.1%}", f"{ours / v:.2f}x"] for n, (v, wait) in results.items())
    print_table(["", "samples/s", "data wait", "scnet is"], rows)


if __name__ == "__main__":
    main()
