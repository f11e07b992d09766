"""Score a model on a store's test set."""

from argparse import ArgumentParser, Namespace
from typing import get_args

from scnet.cli.options import add_json, add_model, add_rerank
from scnet.cli.output import print_scores
from scnet.config.schema import Decoder


def configure(parser: ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument("stores", nargs="+", metavar="STORE")
    add_rerank(parser)
    add_json(parser)
    parser.add_argument(
        "--decoder",
        choices=get_args(Decoder),
        default="auto",
        help="`auto` is DALI where it is installed",
    )


def run(args: Namespace) -> None:
    from scnet.data.stores import Stores

    stores = Stores(args.stores)

    from scnet.device import pick_device
    from scnet.evaluation.evaluate import evaluate
    from scnet.tracking.locate import open_model

    model = open_model(args.model, args.tracking_uri)
    scores = evaluate(model, stores, pick_device(args.device), args.decoder, args.rerank)
    print_scores(scores, args.json)
