"""Find each query's best matches among embedded images."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

import scnet
from scnet.cli.options import add_json, add_model, add_overwrite, add_show_faces
from scnet.storage.files import check_free


def configure(parser: ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument("gallery", type=Path, metavar="GALLERY.parquet", help="from `scnet embed`")
    parser.add_argument("queries", nargs="+", metavar="QUERY", help="images, or folders of them")
    parser.add_argument("--top", type=int, default=10, metavar="K", help="(default: %(default)s)")
    add_json(parser)
    parser.add_argument("--picture", type=Path, metavar="FILE.png", help="draw the matches")
    add_show_faces(parser)
    add_overwrite(parser)


def run(args: Namespace) -> None:
    from scnet.data.prepare.listing import list_images

    queries: list[str] = []
    for name in args.queries:
        inside = list_images(Path(name))[1] if Path(name).is_dir() else None
        queries += [str(Path(name, path)) for path in inside] if inside else [name]
    if args.picture:
        check_free(args.picture, args.overwrite, queries)
    model = scnet.load(args.model, args.device, args.tracking_uri)
    found = model.search(args.gallery, queries, args.top)

    if args.json:
        pairs = zip(queries, found, strict=True)
        print(
            json.dumps(
                [{"query": q, "matches": [m._asdict() for m in ms]} for q, ms in pairs], indent=2
            )
        )
    else:
        for query, matches in zip(queries, found, strict=True):
            print(query, *(f"  {match.score:.4f}  {match.path}" for match in matches), sep="\n")
    if args.picture:
        from scnet.inference.gallery import Gallery
        from scnet.report.matches import write_matches

        images = Gallery(args.gallery, model.digest).images
        write_matches(queries, found, images, args.picture, args.show_faces)
