"""Train a model. The same command again resumes."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from scnet.cli.options import add_config, add_nproc, overrides_from
from scnet.cli.output import print_scores
from scnet.config import load_config
from scnet.distributed.launch import Placement
from scnet.training import train


def configure(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s --config PRESET_OR_FILE... --data.store STORE --out RUN [options]"
    parser.add_argument("--out", required=True, type=Path, metavar="RUN", help="the run's folder")
    add_nproc(parser)
    add_config(parser)


def run(args: Namespace) -> None:
    config = load_config(*args.config, overrides=overrides_from(args))
    metrics = train(config, args.out, args.nproc)
    if Placement.from_launcher().rank == 0:
        for split, scores in metrics.items():
            print_scores(scores, title=split)
