"""Embed a folder, a manifest or a store into a gallery, which is a Parquet file."""

from argparse import ArgumentParser, Namespace

from scnet.cli import options


def configure(parser: ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument("images", metavar="IMAGES", help="a folder, a manifest or a store")
    parser.add_argument("out", metavar="OUT.parquet")
    parser.add_argument("--append", action="store_true", help="add the images that OUT lacks")
    options.add_pattern(parser)
    options.add_table(parser)
    options.add_skip_bad(parser)
    options.add_overwrite(parser)


def run(args: Namespace) -> None:
    from scnet.runtime.cpu import keep_freed_memory

    names = "images", "out", "skip_bad", "overwrite", "encoding", "append", "columns", "pattern"
    with keep_freed_memory():
        count = options.load_model(args).embed_to_file(
            **{name: getattr(args, name) for name in names}
        )
    print(f"{count:,} embeddings {'added to' if args.append else 'in'} {args.out}")
