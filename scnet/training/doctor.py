"""Checks of what training needs from a machine, each made by really doing it."""

import platform
import socket
from collections.abc import Callable, Iterator
from functools import partial
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from scnet.config.schema import Decoder
from scnet.console import console
from scnet.data.figures import draw_figures
from scnet.data.loader import Loader, has_dali
from scnet.data.plan import Order
from scnet.data.prepare import prepare
from scnet.data.store import Store
from scnet.device import pick_device, training_dtype
from scnet.ranks import Ranks
from scnet.version import __version__

PACKAGES = ("torch", "torchvision", "timm", "pyarrow", "mlflow", "deepspeed", "transformers")

Finding = tuple[str, str, bool]
"""What was looked at, what was found, and whether that is fine."""


def versions() -> Iterator[Finding]:
    yield "scnet", f"{__version__}, Python {platform.python_version()}", True
    installed = {package.name.lower(): package.version for package in metadata.distributions()}
    for name in *PACKAGES, *(name for name in installed if name.startswith("nvidia-dali")):
        yield name, installed.get(name, "not installed"), True


def gpus() -> Iterator[Finding]:
    if not torch.cuda.is_available():
        unusable = Path("/dev/nvidia0").exists()
        yield "GPU", "present, but torch cannot use it" if unusable else "none", not unusable
    for index in range(torch.cuda.device_count()):
        card = torch.cuda.get_device_properties(index)
        precision = training_dtype(torch.device("cuda", index))
        yield f"GPU {index}", f"{card.name}, {card.total_memory / 2**30:.0f} GiB, {precision}", True


def attempt(name: str, check: Callable[[], str]) -> Finding:
    try:
        return name, check(), True
    except Exception as error:
        return name, str(error).strip().partition("\n")[0], False


def decode(store: Store, decoder: Decoder, device: torch.device) -> str:
    loader = Loader(store, (64, 32), True, device, decoder)
    (batch,) = loader.batches([Order.plain(np.arange(2), loader.size)])
    return "decodes with nvJPEG" if batch.images.is_cuda else "decodes on the CPU"


def decoders(device: torch.device) -> Iterator[Finding]:
    with TemporaryDirectory() as scratch:
        with console.capture():
            store = prepare(draw_figures(Path(scratch), 2, 0, outfits=1), Path(scratch, "store"))
        if has_dali():
            yield attempt("DALI", partial(decode, store, "dali", device))
        else:
            yield "DALI", "not installed, so torchvision decodes", True
        yield attempt("torchvision's decoder", partial(decode, store, "torchvision", device))
    if device.type == "cpu":
        yield "nvJPEG", "not tried, for want of a GPU", True


def examine(ranks: Ranks, store: str | None) -> list[Finding]:
    """Rank 0's findings, and any other rank's that are not fine. The same on every rank."""
    device = pick_device()
    findings = [*versions(), *gpus(), *decoders(device)]
    if store:
        findings.append(attempt("store", lambda: f"fingerprint {Store(store).fingerprint}"))
    if ranks.size == 1:
        return findings

    everyone = ranks.collect((socket.gethostname(), findings))
    report, hosts = list(everyone[0][1]), sorted({host for host, _ in everyone})
    expected = {name: text for name, text, _ in report if name in ("scnet", "torch", "store")}
    for rank, (host, theirs) in enumerate(everyone[1:], 1):
        for name, text, fine in theirs:
            if not fine or text != expected.get(name, text):
                report.append((f"{name} on rank {rank} ({host})", text, False))
    answered = int(ranks.sum(torch.ones((), device=device)))
    text = f"{answered} of {ranks.size} reach each other, on {', '.join(hosts)}"
    return [*report, ("ranks", text, answered == ranks.size)]
