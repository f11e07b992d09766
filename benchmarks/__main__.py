"""Runs every benchmark, each in a process of its own."""

import subprocess
import sys

for name in (
    "training",
    "parts",
    "scoring",
    "preparing",
    "inference",
    "commands",
    "sweeping",
    "exchange",
):
    print(f"\n## {name}\n", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
