"""Embed a folder, a manifest or a store into a Parquet file."""

from argparse import ArgumentParser, Namespace

import scnet
from scnet.cli.options import add_encoding, add_model, add_overwrite, add_skip_bad


def configure(parser: ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument("images", metavar="IMAGES", help="a folder, a manifest or a store")
    parser.add_argument("out", metavar="OUT.parquet")
    add_encoding(parser)
    add_skip_bad(parser)
    add_overwrite(parser)


def run(args: Namespace) -> None:
    model = scnet.load(args.model, args.device, args.tracking_uri)
    count = model.embed_to_file(args.images, args.out, args.skip_bad, args.overwrite, args.encoding)
    print(f"{count:,} embeddings in {args.out}")
