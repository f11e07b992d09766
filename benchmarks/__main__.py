"""Runs every benchmark that needs no data of yours, each in a process of its own."""

import subprocess
import sys
from argparse import ArgumentParser

parser = ArgumentParser("python -m benchmarks", description=__doc__)
parser.add_argument(
    "--large",
    action="store_true",
    help="add the paper's size on a CPU, and ten times DeepChange: 60 GB of disk",
)
large = parser.parse_args().large
scales = "--scales 0.01 1 10" if large else ""

for words in (
    f"commands {scales}",
    "training --compile",
    *["training --config ltcc"] * large,
    "streams",
    "counts",
    "parts",
    "video",
    "saving",
    f"scoring {scales}",
    "inference",
    f"searching {scales}",
    "sweeping",
    "exchange",
):
    print(f"\n## {words}\n", flush=True)
    subprocess.run([sys.executable, "-m", *f"benchmarks.{words}".split()], check=True)
