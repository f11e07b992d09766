"""Check a data set's images and masks, and pack them into a store."""

from argparse import ArgumentParser, Namespace

from scnet.cli import options
from scnet.cli.output import print_table
from scnet.cli.parse import add_parser
from scnet.config.schema import DEFAULT_PARSER


def configure(parser: ArgumentParser) -> None:
    text = "a data set's folder, a manifest, or a manifest for each split"
    parser.add_argument("source", nargs="+", metavar="SOURCE", help=text)
    parser.add_argument("store", metavar="STORE", help="the folder to write")
    text = "a known layout's name, or the import path of your own (default: detected)"
    parser.add_argument("--layout", help=text)
    options.add_pattern(parser)
    options.add_table(parser)
    parser.add_argument("--video", action="store_true", help="score tracklets, not single images")
    text = "keep N evenly spaced frames of each tracklet; implies --video"
    parser.add_argument("--frames", type=int, metavar="N", help=text)
    options.add_masks(parser)
    add_parser(parser, "make the training images' masks with", nargs="?", const=DEFAULT_PARSER)
    options.add_device(parser)
    text = "the share of people to test on, where the data has no split (default: %(default)s)"
    parser.add_argument("--test-share", type=float, default=0.25, metavar="X", help=text)
    options.add_skip_bad(parser)
    options.add_overwrite(parser)


def run(args: Namespace) -> None:
    from scnet.cli.inspect import print_summary
    from scnet.data.prepare import prepare
    from scnet.data.summary import examples, summarise

    given = {k: v for k, v in vars(args).items() if k not in ("run", "prog", "local_rank")}
    store = prepare(**given)
    print_summary(summarise(store))
    print()
    rows = examples(store)
    print_table(list(rows[0]), ([value or "" for value in row.values()] for row in rows))
