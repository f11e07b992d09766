"""Score features that any program made."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from scnet.cli.options import add_device, add_json, add_rerank
from scnet.cli.output import print_scores


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "features",
        type=Path,
        metavar="FEATURES",
        help="an .npz or .mat file: {query,gallery}_{features,identity}, and optionally _camera, "
        "_outfit and _tracklet",
    )
    add_rerank(parser)
    add_json(parser)
    add_device(parser)


def run(args: Namespace) -> None:
    from scnet.device import pick_device
    from scnet.evaluation.features import score_file

    print_scores(score_file(args.features, pick_device(args.device), args.rerank), args.json)
