"""Train a model. The same command again resumes."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from scnet.cli.options import add_config, config_from
from scnet.cli.output import print_scores


def configure(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s --config PRESET_OR_FILE... --data.store STORE --out RUN [options]"
    parser.add_argument("--out", required=True, type=Path, metavar="RUN", help="the run's folder")
    add_config(parser)


def run(args: Namespace) -> None:
    config = config_from(args)

    from scnet.training.run import train

    for split, scores in train(config, args.out).items():
        print_scores(scores, title=split)
