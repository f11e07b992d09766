"""Embedding from Python, into a file and through a server, beside a plain Pillow loop."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import Request, urlopen

import torch
from PIL import Image
from torch.nn.functional import normalize
from torchvision import transforms

import scnet
from benchmarks.literal import LiteralSCNet
from benchmarks.measuring import apart, seconds
from benchmarks.models import untrained
from benchmarks.sets import lay_images
from scnet.cli.output import print_table
from scnet.config import Config, load_config
from scnet.device import device_name, pick_device
from scnet.model.saved import Model

BATCH = 32


@torch.no_grad()
def time_pillow_loop(config: Config, files: list[Path]) -> float:
    """Eager fp32, each image with its mirror."""
    backbone = LiteralSCNet(config, 2).backbone.to(pick_device()).eval()
    normalise = transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    prepare = transforms.Compose([transforms.Resize(config.size), transforms.ToTensor(), normalise])

    def embed(part: list[Path]) -> torch.Tensor:
        images = [prepare(Image.open(file).convert("RGB")) for file in part]
        batch = torch.stack(images).to(pick_device())
        return normalize(backbone(batch).mean((2, 3)) + backbone(batch.flip(3)).mean((2, 3))).cpu()

    embed(files[:BATCH])
    return seconds(lambda: [embed(files[n : n + BATCH]) for n in range(0, len(files), BATCH)])


@contextmanager
def served(model: Model, scratch: Path) -> Iterator[str]:
    """The address of `mlflow models serve`, once it answers."""
    from scnet.tracking.bundle import write_bundle

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    words = f"-m mlflow models serve --env-manager=local --port={port} -m"
    command = [sys.executable, *words.split(), str(write_bundle(model, scratch, {}, []))]
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    server = subprocess.Popen(
        command, stdout=subprocess.DEVNULL, env=os.environ | {"PATH": path}, start_new_session=True
    )
    try:
        while server.poll() is None:
            with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/health"):
                break
            time.sleep(0.05)
        yield f"http://127.0.0.1:{port}/invocations"
    finally:
        os.killpg(server.pid, signal.SIGKILL)


def post(address: str, files: list[Path], each: int) -> None:
    for start in range(0, len(files), each):
        images = [{"image": b64encode(f.read_bytes()).decode()} for f in files[start:][:each]]
        body = json.dumps({"dataframe_records": images}).encode()
        with urlopen(Request(address, body, {"Content-Type": "application/json"})) as answer:
            json.load(answer)


def time_preset(preset: str, count: int, folder: Path) -> dict[str, float]:
    """Images a second."""
    config, files = load_config(preset), lay_images(folder / "images", count)
    (model := untrained(config)).save(folder / "model.safetensors")
    times = {"Pillow loop": apart(partial(time_pillow_loop, config, files))}
    embedder, out = scnet.load(folder), folder / "all.parquet"
    times["embed"] = seconds(lambda: embedder.embed(files), 3)
    to_file = partial(embedder.embed_to_file, folder / "images", out, overwrite=True)
    times["embed_to_file"] = seconds(to_file, 3)
    with served(model, folder) as address:
        post(address, files[:BATCH], BATCH)
        for each in BATCH, 1:
            times[f"served, {each} a request"] = seconds(partial(post, address, files, each))
    return {name: count / time for name, time in times.items()}


def main() -> None:
    device, rows = pick_device(), []
    counts = {"cpu": 20_000, "ltcc": 8192} if device.type == "cuda" else {"cpu": 1024, "ltcc": 64}
    for preset, count in counts.items():
        with TemporaryDirectory() as scratch:
            speeds = time_preset(preset, count, Path(scratch))
        plain = speeds["Pillow loop"]
        rows.append([preset, *(f"{n:,.1f} ({n / plain:.2f}x)" for n in speeds.values())])
    print_table([f"images/s on {device_name(device)}", *speeds], rows)


if __name__ == "__main__":
    main()
