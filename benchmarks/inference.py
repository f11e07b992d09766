"""Embedding from Python, into a file and through the server, beside the usual runtimes.

The rivals run scnet's own ONNX export, on images that Pillow has decoded on all cores. OpenVINO is
timed where it is installed. Each contender has a process of its own, and they take turns.
"""

from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache, partial
from importlib.util import find_spec
from itertools import batched
from pathlib import Path
from tempfile import TemporaryDirectory
from time import sleep

import numpy as np
import torch

import scnet
from benchmarks.measuring import in_turns, new_process, seconds
from benchmarks.models import untrained
from benchmarks.serving import CLIENTS, post, post_together, served
from benchmarks.sets import lay_images
from scnet.cli.output import print_table
from scnet.config import load_config
from scnet.data.figures import draw_figures
from scnet.data.prepare import prepare
from scnet.device import device_name, pick_device
from scnet.runtime.cpu import HAS_BF16
from scnet.runtime.pictures import pixels_of

BATCH, ROUNDS = 32, 5
SETTLE_SECONDS = 0.1
"""For the last contender's threads to stop spinning."""
type Embed = Callable[[list[Path]], object]


def rival(runtime: str, precision: str, folder: Path, size: tuple[int, int]) -> Embed:
    file = folder / ("int8.onnx" if precision == "int8" else "model.onnx")
    if runtime == "ONNX Runtime":
        import onnxruntime

        run = partial(onnxruntime.InferenceSession(file).run, None)
    else:
        import openvino

        hint = {"INFERENCE_PRECISION_HINT": "bf16" if precision == "bf16" else "f32"}
        run = openvino.Core().compile_model(file, "CPU", hint)
    pool = ThreadPoolExecutor(torch.get_num_threads())

    def embed(files: list[Path]) -> None:
        for part in batched(files, BATCH):
            images = (pool.map if part[1:] else map)(partial(pixels_of, size=size), part)
            run({"images": np.stack(list(images))})

    return embed


@cache
def contender(name: str, folder: Path, size: tuple[int, int]) -> Embed:
    runtime, _, precision = name.partition(", ")
    if not runtime.startswith("embed"):
        return rival(runtime, precision, folder, size)
    model = scnet.load(folder, precision="bf16" if precision else "auto")
    if runtime == "embed":
        return model.embed
    return lambda files: model.embed_to_file(files[0].parent, folder / "out", overwrite=True)


def time_calls(name: str, folder: Path, size: tuple[int, int], calls: list[list[Path]]) -> float:
    embed = contender(name, folder, size)
    sleep(SETTLE_SECONDS)
    return seconds(lambda: [embed(files) for files in calls])


def in_process(process: Executor, *arguments: object) -> Callable[[], float]:
    return lambda: process.submit(time_calls, *arguments).result()  # type: ignore[arg-type]


def time_preset(preset: str, count: int, folder: Path) -> None:
    config, files = load_config(preset), lay_images(folder / "images", count)
    untrained(config).save(folder / "model.safetensors")
    (model := scnet.load(folder)).export(folder / "model.onnx")
    store = prepare(draw_figures(folder / "figures", 2, 2), folder / "store")
    model.export_int8(folder / "int8.onnx", store.path)

    rivals = ["ONNX Runtime", *["OpenVINO"] * bool(find_spec("openvino"))]
    names = ["embed", *rivals, *(f"{name}, bf16" for name in ("embed", *rivals[1:]) if HAS_BF16)]
    names += ["ONNX Runtime, int8", "embed_to_file"]
    few, server = files[: count // 6], f"served, {CLIENTS} clients and 1"
    with ExitStack() as stack:
        port, batches, singles = stack.enter_context(served(folder)), {}, {}
        for name in names:
            clock = partial(
                in_process, stack.enter_context(new_process()), name, folder, config.size
            )
            batches[name], singles[name] = clock([files]), clock([[file] for file in few])
        del singles["embed_to_file"]
        batches[server] = partial(seconds, partial(post_together, port, files))
        singles[server] = partial(seconds, partial(post, port, few))
        together, alone = in_turns(batches, ROUNDS), in_turns(singles, ROUNDS)
    rows = (
        [name, f"{count / time:,.1f}", f"{len(few) / alone[name]:,.1f}" if name in alone else ""]
        for name, time in together.items()
    )
    title = f"{config.model.backbone}, {config.data.height}x{config.data.width}: images/s"
    print_table([title, "in batches", "one at a time"], rows)


def main() -> None:
    print(device_name(device := pick_device()))
    for preset, count in {"cpu": 288, "vit-cpu": 56, "ltcc": 12}.items():
        with TemporaryDirectory() as scratch:
            time_preset(preset, count * (64 if device.type == "cuda" else 1), Path(scratch))


if __name__ == "__main__":
    main()
