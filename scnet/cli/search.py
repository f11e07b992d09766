"""Find each query's best matches among embedded images."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from scnet.cli import options
from scnet.storage.files import check_free


def configure(parser: ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument("gallery", type=Path, metavar="GALLERY.parquet", help="from `scnet embed`")
    parser.add_argument("queries", nargs="+", metavar="QUERY", help="images, or folders of them")
    text = "matches for each query (default: %(default)s)"
    parser.add_argument("--top", type=int, default=10, metavar="K", help=text)
    text = "name each identity once, by its best image"
    parser.add_argument("--by-person", action="store_true", help=text)
    text = "drop matches below this score, which `scnet calibrate` finds"
    parser.add_argument("--min-score", type=float, metavar="X", help=text)
    options.add_json(parser)
    parser.add_argument("--picture", type=Path, metavar="FILE.png", help="draw the matches")
    options.add_show_faces(parser)
    options.add_overwrite(parser)


def query_files(name: str) -> list[str]:
    if not Path(name).is_dir():
        return [name]
    from scnet.data.prepare.listing import list_images

    return [str(Path(name, record.path)) for record in list_images(Path(name))[1]]


def run(args: Namespace) -> None:
    queries = [file for name in args.queries for file in query_files(name)]
    if args.picture:
        check_free(args.picture, args.overwrite, queries)
    model = options.load_model(args)
    found = model.search(
        args.gallery, queries, args.top, by_person=args.by_person, min_score=args.min_score
    )

    pairs = zip(queries, found, strict=True)
    if args.json:
        print(
            json.dumps(
                [{"query": q, "matches": [m.to_json() for m in ms]} for q, ms in pairs], indent=2
            )
        )
    for query, matches in () if args.json else pairs:
        lines = [f"{m.score:.4f}  {m.path}  {m.identity or ''}".rstrip() for m in matches]
        print(query, *(lines or ["not in the gallery"]), sep="\n  ")
    if args.picture:
        from scnet.inference.gallery import Gallery
        from scnet.report.matches import write_matches

        write_matches(queries, found, Gallery(args.gallery).images, args.picture, args.show_faces)
