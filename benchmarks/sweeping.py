"""What a trial costs beyond the same `scnet train`, with all cores for each."""

import os
from contextlib import chdir
from itertools import pairwise
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.measuring import measure, seconds
from scnet.config import load_config
from scnet.data.figures import draw_figures
from scnet.data.prepare import prepare
from scnet.training import train

TRIALS = 4


def main() -> None:
    threads = os.cpu_count()
    with TemporaryDirectory() as scratch, chdir(scratch):
        prepare(draw_figures(Path("figures"), 16, 8), "store")
        Path("one.yaml").write_text("variants: {plain: {}}")
        options = ["--config", "cpu", "demo", "--data.store=store", "--train.epochs=4"]
        measure("train", "--out=first", *options)  # creates the MLflow store
        command = measure("train", "--out=plain", *options).seconds

        config = load_config("first/config.yaml")
        train(config, "imports")
        call = seconds(lambda: train(config, "warm"))

        measure(
            "sweep", "one.yaml", "--out=out", f"--seeds={TRIALS}", f"--cpus={threads}", *options
        )
        ends = sorted(path.stat().st_mtime for path in Path("out").glob("trials/*/outcome.json"))
        trial = median(later - earlier for earlier, later in pairwise(ends))
    print(f"scnet train: {command:.1f} s; as a call with everything imported: {call:.1f} s")
    print(
        f"a trial after the first: {trial:.1f} s ({trial - command:+.1f} s, {trial - call:+.1f} s)"
    )


if __name__ == "__main__":
    main()
