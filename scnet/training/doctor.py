"""Checks of what training needs from a machine, each made by really doing it."""

import platform
import resource
import socket
import sys
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import NamedTuple

import torch

from scnet.config import Config
from scnet.console import console
from scnet.data.figures import draw_figures
from scnet.data.prepare import prepare
from scnet.data.stores import Stores
from scnet.device import explained, pick_device
from scnet.distributed.launch import Placement
from scnet.distributed.process_group import join
from scnet.distributed.ranks import Ranks
from scnet.errors import ScnetError
from scnet.runtime.cpu import keep_freed_memory
from scnet.runtime.cuda import first_card, gpu_problem
from scnet.training.engine import Engine
from scnet.training.run import SAVE_MEMORY, Run
from scnet.training.self_check import check_decoder, compile_step
from scnet.version import __version__

PACKAGES = ("torch", "torchvision", "triton", "timm", "pyarrow", "mlflow", "deepspeed")
SAME_ON_ALL_RANKS = ("scnet", "torch", "store")
WARM_UP_STEPS, MOST_STEPS, SECONDS = 3, 100, 3


class Finding(NamedTuple):
    name: str
    text: str
    fine: bool = True


def versions() -> Iterator[Finding]:
    system = f"{platform.system()} {platform.machine()}"
    yield Finding("scnet", f"{__version__}, Python {platform.python_version()}, {system}")
    installed = {package.name.lower(): package.version for package in metadata.distributions()}
    for name in *PACKAGES, *(name for name in installed if name.startswith("nvidia-dali")):
        yield Finding(name, installed.get(name, "not installed"))


def machine(config: Config) -> Iterator[Finding]:
    if card := first_card():
        yield Finding("driver", f"{card[1]}, with torch for CUDA {torch.version.cuda}")
    if (device := pick_device(config.train.device)).type == "cpu":
        yield Finding("GPU", "none" if config.train.device == "auto" else "not asked for")
    else:
        gpu = torch.cuda.get_device_properties(device)
        size = f"{gpu.total_memory / 2**30:.0f} GiB, compute capability {gpu.major}.{gpu.minor}"
        yield Finding("GPU", f"{gpu.name}, {size}, {torch.cuda.device_count()} on this node")


def local_findings(config: Config) -> list[Finding]:
    """What a rank finds out without the others."""
    findings = list(versions())
    try:
        findings.extend(machine(config))
    except ScnetError as error:
        findings.append(Finding("GPU", str(error), False))
    try:
        if config.data.store:
            fingerprint = Stores(config.data.stores).fingerprint
            findings.append(Finding("store", f"fingerprint {fingerprint}"))
    except ScnetError as error:
        findings.append(Finding("store", str(error), False))
    return findings


def compare_ranks(mine: list[Finding], ranks: Ranks, device: torch.device) -> list[Finding]:
    """Rank 0's findings, and any other rank's that differ or are not fine."""
    everyone = ranks.all_gather_object((socket.gethostname(), mine))
    report, hosts = list(everyone[0][1]), sorted({host for host, _ in everyone})
    expected = {name: text for name, text, _ in report if name in SAME_ON_ALL_RANKS}
    for rank, (host, theirs) in enumerate(everyone[1:], 1):
        for name, text, fine in theirs:
            if not fine or text != expected.get(name, text):
                report.append(Finding(f"{name} on rank {rank} ({host})", text, False))
    answered = int(ranks.all_reduce(torch.ones((), device=device)))
    text = f"{answered} of {ranks.size} reach each other, on {', '.join(hosts)}"
    return [*report, Finding("ranks", text, answered == ranks.size)]


def samples_per_second(run: Run, engine: Engine) -> float:
    with closing(run.data.batches(0, WARM_UP_STEPS + MOST_STEPS)) as batches:
        for step, batch in enumerate(batches, 1 - WARM_UP_STEPS):
            losses = engine.step(batch, 0.0)
            if step == 0:
                losses["total"].item()  # waits for the GPU
                began = perf_counter()
            elif step > 0 and run.ranks.any(perf_counter() - began > SECONDS):
                break
    losses["total"].item()
    return step * run.config.batch.size / (perf_counter() - began)


def peak_memory(run: Run) -> str:
    """Of the rank that took the most."""
    unit = 1 if sys.platform == "darwin" else 1024
    peaks = {"host": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit}
    if run.device.type == "cuda":
        peaks["GPU"] = torch.cuda.max_memory_reserved(run.device)
    everyone = run.ranks.all_gather_object(peaks)
    return ", ".join(f"{max(p[at] for p in everyone) / 2**30:.1f} GiB on the {at}" for at in peaks)


def trial_run(run: Run) -> Iterator[Finding]:
    """The checks that a run makes of itself, and then a few timed steps. Nothing is written."""
    failure = check_decoder(run.data)
    nvjpeg = run.data.loader.decoder == "dali" and run.device.type == "cuda"
    decodes = f"{run.data.loader.decoder} decodes {'with nvJPEG' if nvjpeg else 'on the CPU'}"
    yield Finding("decoder", failure or decodes, not failure)

    engine, config = run.build_engine(), run.config
    yield Finding(
        "training",
        f"{config.model.backbone}, {config.data.height}x{config.data.width}, batch "
        f"{config.batch.identities} x {config.batch.instances}, "
        f"{str(engine.method.dtype).removeprefix('torch.')}, {config.train.engine}",
    )
    failure = compile_step(engine, run.data)
    step = "compiled, and agrees with the eager one" if engine.compiled else "eager"
    yield Finding("step", failure or step, not failure)
    yield Finding("speed", f"{samples_per_second(run, engine):,.1f} samples/s")
    yield Finding("peak memory", peak_memory(run))


def with_drawn_store(config: Config, folder: Path) -> Config:
    with console.capture():
        figures = draw_figures(folder, max(16, config.batch.identities), 0, outfits=2)
        store = prepare(figures, folder / "store")
    return replace(config, data=replace(config.data, store=str(store.path), holdout=0.0))


def examine(config: Config, own_data: bool, placement: Placement) -> list[Finding]:
    """What `scnet doctor` prints. Unless `own_data`, the store is only opened, not trained on."""
    if config.train.device != "cpu" and gpu_problem():  # such a rank cannot join the others
        return local_findings(config)
    with join(config.train, placement) as ranks, TemporaryDirectory() as scratch:
        findings = local_findings(config)
        if ranks.size > 1:
            findings = compare_ranks(findings, ranks, pick_device(config.train.device))
        if not all(finding.fine for finding in findings):
            return findings
        if not (own_data and config.data.store):
            config = with_drawn_store(config, Path(scratch))
        try:
            with explained("Training", SAVE_MEMORY), keep_freed_memory(all_of_it=True):
                findings.extend(trial_run(Run(config, Path(scratch, "run"), ranks)))
        except ScnetError as error:
            if ranks.size > 1 and not error.on_all_ranks:
                raise
            findings.append(Finding("trial run", str(error), False))
        return findings
