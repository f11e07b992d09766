"""Check a data set's images and masks, and pack them into a store."""

from argparse import ArgumentParser, Namespace

from scnet.cli.options import add_device, add_encoding, add_overwrite, add_skip_bad
from scnet.cli.parse import DEFAULT_PARSER, add_parser


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE", help="a data set's folder, or a manifest")
    parser.add_argument("store", metavar="STORE", help="the folder to write")
    parser.add_argument("--layout", help="how SOURCE is laid out (default: recognised)")
    parser.add_argument("--masks", metavar="DIR", help="PNG masks, named as their images are")
    parser.add_argument(
        "--mask-scheme",
        choices=("scnet", "atr", "lip"),
        type=str.lower,
        help="the masks' labels (default: told by where they lie)",
    )
    add_skip_bad(parser)
    add_parser(parser, "make the training images' masks with", nargs="?", const=DEFAULT_PARSER)
    add_device(parser)
    add_encoding(parser)
    parser.add_argument(
        "--test-share",
        type=float,
        default=0.25,
        metavar="X",
        help="of the identities, for data that has no split (default: %(default)s)",
    )
    add_overwrite(parser)


def run(args: Namespace) -> None:
    from scnet.cli.inspect import print_summary
    from scnet.data.prepare import prepare
    from scnet.data.summary import summarise

    options = (
        "layout",
        "masks",
        "mask_scheme",
        "parser",
        "device",
        "encoding",
        "test_share",
        "skip_bad",
        "overwrite",
    )
    store = prepare(args.source, args.store, **{name: getattr(args, name) for name in options})
    print_summary(summarise(store))
