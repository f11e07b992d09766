"""Make human-parsing masks for images. The same command again goes on where it stopped."""

from argparse import ArgumentParser, Namespace
from typing import Any

from scnet.cli.options import add_device, add_encoding
from scnet.errors import UserError, listing

DEFAULT_PARSER = "mattmdjaga/segformer_b2_clothes"


def add_parser(parser: ArgumentParser, purpose: str, **options: Any) -> None:
    text = f"{purpose} a Hugging Face model or SCHP's .onnx file (default: {DEFAULT_PARSER})"
    parser.add_argument("--parser", metavar="P", help=text, **options)


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("images", metavar="IMAGES", help="a folder, or a manifest")
    parser.add_argument("out", metavar="OUT", help="the folder for the masks")
    add_parser(parser, "parse with", default=DEFAULT_PARSER)
    add_encoding(parser)
    add_device(parser)


def run(args: Namespace) -> None:
    from scnet.data.prepare.parsing import parse

    masks, problems = parse(args.images, args.out, args.parser, args.device, args.encoding)
    print(f"{len(masks):,} masks in {args.out}, for `scnet prepare --masks`")
    if problems:
        raise UserError(f"{len(problems):,} images got no mask:\n{listing(problems, None)}")
