"""Make human-parsing masks for a store or for images. The same command again resumes."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from scnet.cli import options
from scnet.config.schema import DEFAULT_PARSER
from scnet.errors import UserError, listing
from scnet.storage.folders import STORE


def add_parser(parser: ArgumentParser, purpose: str, **settings: Any) -> None:
    text = f"{purpose} a Hugging Face model or SCHP's .onnx file (default: {DEFAULT_PARSER})"
    parser.add_argument("--parser", metavar="P", help=text, **settings)


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("images", metavar="IMAGES", help="a store, a folder or a manifest")
    text = "the folder to write masks to; leave it out for a store, which keeps its own"
    parser.add_argument("out", nargs="?", metavar="OUT", help=text)
    add_parser(parser, "parse with", default=DEFAULT_PARSER)
    options.add_masks(parser)
    options.add_table(parser)
    options.add_device(parser)


def run(args: Namespace) -> None:
    if Path(args.images, STORE.header).exists() and not args.out:
        from scnet.data.prepare.add_masks import add_masks

        count = add_masks(args.images, args.parser, args.device, args.masks, args.mask_scheme)
        print(f"{count:,} masks added to {args.images}")
        return
    if Path(args.images, STORE.header).exists() or args.masks or not args.out:
        raise UserError("Give `scnet parse STORE [--masks DIR]`, or `scnet parse IMAGES OUT`.")

    from scnet.data.prepare.parsing import parse
    from scnet.data.prepare.tables import TableFormat

    table = TableFormat(args.encoding, args.columns)
    masks, problems = parse(args.images, args.out, args.parser, args.device, table)
    print(f"{len(masks):,} masks in {args.out}, for `scnet prepare --masks`")
    if problems:
        raise UserError(f"{len(problems):,} images got no mask:\n{listing(problems, None)}")
