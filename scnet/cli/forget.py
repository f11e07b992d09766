"""Erase people or images from a gallery."""

from argparse import ArgumentParser, Namespace


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("gallery", metavar="GALLERY.parquet", help="from `scnet embed`")
    for name, metavar in ("identity", "NAME"), ("path", "GLOB"):
        parser.add_argument(f"--{name}", nargs="+", action="extend", default=[], metavar=metavar)


def run(args: Namespace) -> None:
    from scnet.inference.forget import forget

    print(
        f"{forget(args.gallery, args.identity, args.path):,} embeddings erased from {args.gallery}"
    )
