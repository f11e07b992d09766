"""Each command as a user starts it, on sets of DeepChange's shape at several scales.

The backbone is the demo's tiny one, so that all around it shows.
Above a scale of 1, the commands that run the backbone over every image are left out.
"""

from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.measuring import measure
from benchmarks.preparing import lay_deepchange
from scnet.cli.output import print_table

TRAIN = "train --config cpu demo --data.store=store --out=run --train.score_test=false"


def commands(scale: float) -> Iterator[tuple[str, str]]:
    yield "--help", "train --help"
    yield "prepare", "prepare set store"
    yield "inspect", "inspect store"
    if scale > 1:
        return
    yield "train 10 steps, validate, save", f"{TRAIN} --train.max_steps=10"
    yield "resume for 10 more", f"{TRAIN} --train.max_steps=20"
    yield "evaluate", "evaluate run store"
    yield "embed the test gallery", "embed run set/test-set-gallery gallery.parquet"
    yield "search", f"search run gallery.parquet {next(Path('set/test-set-query').iterdir())}"
    yield "report", "report run"
    yield "export", "export run model.onnx"


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--scales", type=float, nargs="+", default=[0.01, 1])
    scales = parser.parse_args().scales
    cells: dict[str, dict[float, str]] = {}
    for scale in scales:
        with TemporaryDirectory() as scratch, chdir(scratch):
            lay_deepchange(Path("set"), scale)
            for title, words in commands(scale):
                time, memory = measure(*words.split())
                cells.setdefault(title, {})[scale] = f"{time:.1f} s, {memory:.1f} GB"
    rows = ([title, *(row.get(scale, "") for scale in scales)] for title, row in cells.items())
    print_table(["", *(f"{scale:g}x DeepChange" for scale in scales)], rows)


if __name__ == "__main__":
    main()
