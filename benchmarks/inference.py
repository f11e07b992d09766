"""Embedding beside a plain Pillow loop, and search over a million embeddings."""

from argparse import ArgumentParser
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from PIL import Image
from torch.nn.functional import normalize
from torchvision import transforms

import scnet
from benchmarks.literal import LiteralSCNet
from benchmarks.measuring import measure, seconds
from benchmarks.preparing import encoded_figures
from scnet.cli.output import print_table
from scnet.config import Config, load_config
from scnet.device import device_name, keep_freed_memory, pick_device
from scnet.inference.gallery import GROUP_ROWS, write_gallery
from scnet.model.network import SCNet
from scnet.model.saved import Model


@torch.no_grad()
def pillow_loop(backbone: torch.nn.Module, config: Config, files: list[Path]) -> None:
    """Eager fp32 in batches of 32, each image with its mirror."""
    normalise = transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    prepare = transforms.Compose([transforms.Resize(config.size), transforms.ToTensor(), normalise])
    for start in range(0, len(files), 32):
        images = [prepare(Image.open(file).convert("RGB")) for file in files[start : start + 32]]
        batch = torch.stack(images).to(pick_device())
        normalize(backbone(batch).mean((2, 3)) + backbone(batch.flip(3)).mean((2, 3))).cpu()


def lay_model(folder: Path, config: Config, images: int) -> list[Path]:
    """An untrained model and some JPEGs of mixed sizes."""
    (folder / "images").mkdir(parents=True)
    Model(SCNet(config.model, 2, config.size), "", 0).save(folder / "model.safetensors")
    figures, files = (
        encoded_figures(min(images, 200)),
        [folder / f"images/{n}.jpg" for n in range(images)],
    )
    for number, file in enumerate(files):
        file.write_bytes(figures[number % len(figures)][0])
    return files


def time_embedding(scratch: Path, counts: dict[str, int]) -> None:
    configs = {name: load_config(name) for name in counts}
    files = {
        name: lay_model(scratch / name, configs[name], count) for name, count in counts.items()
    }
    plain = {}
    for name, config in configs.items():  # all of these first: scnet retunes the process's malloc
        backbone = LiteralSCNet(config, 2).backbone.to(pick_device()).eval()
        pillow_loop(backbone, config, files[name][:4])
        plain[name] = seconds(partial(pillow_loop, backbone, config, files[name]))
    keep_freed_memory()
    rows = []
    for name, count in counts.items():
        model, folder = scnet.load(scratch / name), scratch / name
        model.embed_to_file(
            folder / "images", folder / "warm.parquet"
        ) if model.device.type == "cuda" else model.embed(files[name][:4])
        in_memory = seconds(partial(model.embed, files[name]))
        to_file = seconds(partial(model.embed_to_file, folder / "images", folder / "all.parquet"))
        ours = (f"{count / time:,.1f} ({plain[name] / time:.2f}x)" for time in (in_memory, to_file))
        rows.append([name, f"{count / plain[name]:,.1f}", *ours])
    print_table(["images/s", "Pillow loop", "embed", "embed_to_file"], rows)


def time_search(folder: Path, count: int) -> None:
    model, rng = scnet.load(folder), np.random.default_rng(0)
    block = rng.standard_normal((GROUP_ROWS, model.encoder.length), np.float32)
    starts = range(0, count, GROUP_ROWS)
    rows = (
        ([f"{n}.jpg" for n in range(s, min(s + GROUP_ROWS, count))], block[: count - s])
        for s in starts
    )
    gallery = folder / "gallery.parquet"
    write_gallery(gallery, {"model": model.identity, "images": "."}, model.encoder.length, rows)
    print(f"search over {count:,} x {model.encoder.length}, {gallery.stat().st_size / 1e9:.1f} GB:")
    query = folder / "images/0.jpg"
    print(f"  one query, from Python: {seconds(lambda: model.search(gallery, [query])):.1f} s")
    for title, asked in (
        ("one query", query),
        (f"{len([*query.parent.iterdir()])} queries", query.parent),
    ):
        print(
            "  {}, by the command: {:.1f} s, {:.2f} GB".format(
                title, *measure("search", folder, gallery, asked)
            )
        )


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--gallery", type=int, default=1_000_000)
    args, device = parser.parse_args(), pick_device()
    print(device_name(device))
    with TemporaryDirectory() as scratch:
        gpu = device.type == "cuda"
        time_embedding(
            Path(scratch), {"cpu": 20_000, "ltcc": 8192} if gpu else {"cpu": 1024, "ltcc": 64}
        )
        time_search(Path(scratch, "ltcc"), args.gallery)


if __name__ == "__main__":
    main()
