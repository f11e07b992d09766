"""Give a registered model an alias, if its validation mAP beats that of the model that has it."""

from argparse import ArgumentParser, Namespace

from scnet.cli.options import add_tracking


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL_URI", help="models:/NAME/VERSION or runs:/ID")
    parser.add_argument(
        "--alias", default="champion", help="the alias to give (default: %(default)s)"
    )
    parser.add_argument("--force", action="store_true", help="move the alias whatever the scores")
    add_tracking(parser)


def run(args: Namespace) -> None:
    from scnet.tracking.registry import promote

    print(promote(args.model, args.alias, args.force, args.tracking_uri))
