"""Embedding from Python, into a file and through the server, beside the usual runtimes.

The rivals run scnet's own ONNX export in fp32, on images that Pillow has decoded on all cores.
OpenVINO is timed where it is installed.
"""

import json
import subprocess
import sys
from base64 import b64encode
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from http.client import HTTPConnection
from importlib.util import find_spec
from pathlib import Path
from socket import create_server
from tempfile import TemporaryDirectory

import numpy as np
import torch

import scnet
from benchmarks.measuring import apart, seconds
from benchmarks.models import untrained
from benchmarks.sets import lay_images
from scnet.cli.output import print_table
from scnet.config import load_config
from scnet.device import device_name, pick_device
from scnet.runtime.cpu import HAS_BF16
from scnet.runtime.pictures import pixels_of

BATCH, CLIENTS = 32, 8
Embed = Callable[[list[Path]], object]


def rival(name: str, folder: Path, size: tuple[int, int]) -> Embed:
    if name == "ONNX Runtime":
        import onnxruntime

        run = partial(onnxruntime.InferenceSession(folder / "model.onnx").run, None)
    else:
        import openvino

        hint = {"INFERENCE_PRECISION_HINT": "bf16" if name.endswith("bf16") else "f32"}
        run = openvino.Core().compile_model(folder / "model.onnx", "CPU", hint)
    pool = ThreadPoolExecutor(torch.get_num_threads())

    def embed(files: list[Path]) -> None:
        for part in (files[start : start + BATCH] for start in range(0, len(files), BATCH)):
            images = (pool.map if part[1:] else map)(partial(pixels_of, size=size), part)
            run({"images": np.stack(list(images))})

    return embed


def speeds(
    name: str, folder: Path, size: tuple[int, int], files: list[Path]
) -> tuple[float, float]:
    """Images a second, in batches and one at a time."""
    embed: Embed
    if name.startswith("embed"):
        embed = scnet.load(folder, precision="bf16" if name.endswith("bf16") else "auto").embed
    else:
        embed = rival(name, folder, size)
    few = files[: len(files) // 8]
    singly = seconds(lambda: [embed([file]) for file in few], 3)
    return len(files) / seconds(lambda: embed(files), 3), len(few) / singly


@contextmanager
def served(folder: Path) -> Iterator[int]:
    """The port of `scnet serve`, once it answers."""
    with create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "scnet", "serve", str(folder), f"--port={port}"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as server:
        assert server.stderr and server.stderr.readline()
        try:
            yield port
        finally:
            server.terminate()


def post(port: int, files: list[Path]) -> None:
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        for file in files:
            body = json.dumps(
                {"dataframe_records": [{"image": b64encode(file.read_bytes()).decode()}]}
            )
            connection.request(
                "POST", "/invocations", body.encode(), {"Content-Type": "application/json"}
            )
            assert json.load(connection.getresponse())["predictions"]


def time_preset(preset: str, count: int, folder: Path) -> None:
    config, files = load_config(preset), lay_images(folder / "images", count)
    untrained(config).save(folder / "model.safetensors")
    (model := scnet.load(folder)).export(folder / "model.onnx")
    names = ["embed", "ONNX Runtime", *["OpenVINO"] * bool(find_spec("openvino"))]
    names += [f"{name}, bf16" for name in names if HAS_BF16 and name != "ONNX Runtime"]
    found = {name: apart(partial(speeds, name, folder, config.size, files)) for name in names}
    to_file = partial(
        model.embed_to_file, folder / "images", folder / "all.parquet", overwrite=True
    )
    rows = [[name, *(f"{speed:,.1f}" for speed in pair)] for name, pair in found.items()]
    rows.append(["embed_to_file", f"{count / seconds(to_file, 3):,.1f}", ""])
    with served(folder) as port, ThreadPoolExecutor(CLIENTS) as clients:
        shares, few = [files[n::CLIENTS] for n in range(CLIENTS)], files[: count // 8]
        together = seconds(lambda: list(clients.map(partial(post, port), shares)), 3)
        alone = seconds(lambda: post(port, few), 3)
    rows.append(
        [f"served, {CLIENTS} clients and 1", f"{count / together:,.1f}", f"{len(few) / alone:,.1f}"]
    )
    title = f"{config.model.backbone}, {config.data.height}x{config.data.width}: images/s"
    print_table([title, "in batches", "one at a time"], rows)


def main() -> None:
    print(device_name(device := pick_device()))
    for preset, count in {"cpu": 512, "vit-cpu": 96, "ltcc": 32}.items():
        with TemporaryDirectory() as scratch:
            time_preset(preset, count * (64 if device.type == "cuda" else 1), Path(scratch))


if __name__ == "__main__":
    main()
