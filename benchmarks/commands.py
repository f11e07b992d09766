"""What users call, as a command and from Python, on sets of DeepChange's shape at several scales.

The backbone and the parser are tiny, so that all around them shows. Above a scale of 1, whatever
runs them over every image is left out.
"""

import os
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import chdir
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from transformers import SegformerConfig, SegformerForSemanticSegmentation, SegformerImageProcessor

import scnet
from benchmarks.measuring import measure, read_scales, seconds
from benchmarks.serving import post_together, served
from benchmarks.sets import decode, lay_deepchange
from scnet.cli.output import print_table
from scnet.config import load_config
from scnet.data.prepare import prepare
from scnet.data.prepare.ingest import worker_pool
from scnet.data.prepare.parsing import parse
from scnet.data.prepare.parsing.names import NAMES
from scnet.data.store import Store
from scnet.data.stores import Stores
from scnet.data.summary import summarise
from scnet.device import pick_device, release_memory
from scnet.evaluation.calibrate import calibrate
from scnet.evaluation.evaluate import evaluate
from scnet.inference.forget import forget
from scnet.model.saved import load_model
from scnet.report.page import write_report
from scnet.sweep.run import run_sweep
from scnet.sweep.spec import load_sweep
from scnet.training import on_ranks, train
from scnet.training.doctor import examine

QUERIES, GALLERY = "../set/test-set-query", "../set/test-set-gallery"
PATTERN = "p{identity}_*"
PRESETS = "cpu", "demo"
SETTINGS = {"data.store": "store", "train.score_test": False, "train.max_steps": 10}
OPTIONS = f"--config {' '.join(PRESETS)} " + " ".join(f"--{k}={v}" for k, v in SETTINGS.items())


def inspect() -> None:
    store = Store("store")
    store.verify()
    summarise(store)


def embed(images: str, append: bool) -> None:
    scnet.load("run").embed_to_file(images, "gallery.parquet", append=append, pattern=PATTERN)


def serve_queries() -> None:
    with served(Path("run")) as port:
        post_together(port, list(Path(QUERIES).iterdir()))


def jobs(scale: float) -> Iterator[tuple[str, str, Callable[[], object]]]:
    """A title, a command, and the call that does the same."""
    config = load_config(*PRESETS, overrides=SETTINGS)
    longer = load_config(*PRESETS, overrides=SETTINGS | {"train.max_steps": 20})
    sweep = load_sweep("one.yaml", *PRESETS, overrides=SETTINGS)
    yield "prepare", "prepare ../set store", lambda: prepare("../set", "store")
    yield "inspect", "inspect store", inspect
    yield "train 10 steps", f"train {OPTIONS} --out=run", lambda: train(config, "run")
    yield (
        "doctor, the run's checks",
        f"doctor {OPTIONS}",
        lambda: on_ranks(partial(examine, config, True), config, 1),
    )
    yield "resume", f"train {OPTIONS} --out=run --train.max_steps=20", lambda: train(longer, "run")
    yield (
        "sweep of one such run",
        f"sweep one.yaml {OPTIONS} --out=sweep --seeds=1",
        lambda: run_sweep(sweep, "sweep", seeds=1),
    )
    if scale > 1:
        return
    yield (
        "parse the queries",
        f"parse {QUERIES} masks --parser=../parser",
        lambda: parse(QUERIES, "masks", "../parser"),
    )
    yield (
        "evaluate",
        "evaluate run store",
        lambda: evaluate(load_model("run"), Stores(["store"]), pick_device()),
    )
    for title, images, append in (
        ("embed the gallery", GALLERY, False),
        ("append the queries", QUERIES, True),
        ("append with nothing new", GALLERY, True),
    ):
        words = f"embed run {images} gallery.parquet --pattern={PATTERN}" + " --append" * append
        yield title, words, partial(embed, images, append)
    yield (
        "search for the queries, by person",
        f"search run gallery.parquet {QUERIES} --by-person --json",
        lambda: scnet.load("run").search(
            "gallery.parquet", Path(QUERIES).iterdir(), by_person=True
        ),
    )
    yield (
        "forget",
        "forget gallery.parquet --path=*p100001_*",
        lambda: forget("gallery.parquet", paths=["*p100001_*"]),
    )
    yield (
        "prepare, finding near-copies",
        f"prepare {QUERIES} people --pattern={PATTERN} --test-share=0",
        lambda: prepare(QUERIES, "people", pattern=PATTERN, test_share=0),
    )
    yield (
        "calibrate on those",
        "calibrate run people --false-alarms=0.2",
        lambda: calibrate(load_model("run"), Stores(["people"]), 0.2, None, pick_device()),
    )
    both = load_config(*PRESETS, "baseline", SETTINGS | {"data.store": ["store", "people"]})
    yield (
        "train on two stores",
        f"train {OPTIONS} --config baseline --out=both --data.store store people",
        lambda: train(both, "both"),
    )
    yield "report", "report run", lambda: write_report(["run"], Path("report.html"))
    yield "export", "export run model.onnx", lambda: scnet.load("run").export("model.onnx")


def lay_parser(folder: str) -> None:
    labels = {int(label): words.split()[0] for label, words in NAMES.items()}
    sizes = {"hidden_sizes": [8] * 4, "depths": [1] * 4, "num_attention_heads": [1] * 4}
    config = SegformerConfig(id2label=labels, decoder_hidden_size=8, **sizes)
    SegformerForSemanticSegmentation(config).save_pretrained(folder)
    SegformerImageProcessor(size={"height": 64, "width": 64}).save_pretrained(folder)


def only_decode() -> None:
    with worker_pool() as pool:
        deque(pool.map(decode, Path("set").glob("*/*"), chunksize=512), 0)


def time_scale(scale: float, ways: tuple[bool, ...] = (True, False)) -> dict[str, list[str]]:
    """For each title, the cost of the command and of the call. A way is true for the command."""
    lay_deepchange(Path("set"), scale)
    lay_parser("parser")
    os.sync()
    cells = defaultdict(list, {"only decoding": ["", f"{seconds(only_decode):.1f} s"]})
    for as_command in ways:
        with TemporaryDirectory(dir=".") as scratch, chdir(scratch):
            Path("one.yaml").write_text("variants: {plain: {}}")
            for title, words, call in jobs(scale):
                cost = measure(*words.split()) if as_command else f"{seconds(call):.1f} s"
                cells[title].append(str(cost))
                release_memory()
            if as_command and scale <= 1:
                cells["serve the queries"] = [f"{seconds(serve_queries):.1f} s", ""]
    return cells


def main() -> None:
    scales = read_scales(__doc__)
    print(f"--help: {measure('train', '--help').seconds:.2f} s")
    mistake = measure("train", "--out=run", "--train.epochs=0", status=2)
    print(f"a mistake in the config: {mistake.seconds:.2f} s")
    with TemporaryDirectory() as scratch, chdir(scratch):
        time_scale(0.005, ways=(False,))  # so that no call is timed with its imports
    for scale in scales:
        with TemporaryDirectory() as scratch, chdir(scratch):
            rows = [[title, *cells] for title, cells in time_scale(scale).items()]
        print_table([f"{scale:g}x DeepChange", "command", "call"], rows)


if __name__ == "__main__":
    main()
