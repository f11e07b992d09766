"""Erase people or images from a gallery."""

from argparse import ArgumentParser, Namespace
from functools import partial


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("gallery", metavar="GALLERY.parquet", help="from `scnet embed`")
    several = partial(parser.add_argument, nargs="+", action="extend", default=[])
    several("--identity", metavar="NAME", help="erase every image of these people")
    several("--path", metavar="GLOB", help="erase images by their path, as in 'tuesday/*'")


def run(args: Namespace) -> None:
    from scnet.inference.forget import forget

    print(
        f"{forget(args.gallery, args.identity, args.path):,} embeddings erased from {args.gallery}"
    )
