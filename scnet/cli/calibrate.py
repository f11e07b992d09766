"""Find, on validation people, the score below which a match means "not in the gallery"."""

import json
from argparse import ArgumentParser, Namespace

from scnet.cli import options

SUMMARY = """\
--min-score {min_score:.6f}
for a gallery of {gallery_people:,} people, from {validation_people:,} validation people, with 95% intervals:
  strangers who get a match  {false_alarms:6.1%}  ({false_alarms_interval[0]:.1%} to {false_alarms_interval[1]:.1%})
  true matches that are lost {matches_lost:6.1%}  ({matches_lost_interval[0]:.1%} to {matches_lost_interval[1]:.1%})"""  # noqa: E501


def configure(parser: ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument("store", metavar="STORE", help="with people whom the model has not seen")
    text = "the share of strangers who may get a match (default: %(default)s)"
    parser.add_argument("--false-alarms", type=float, default=0.01, metavar="X", help=text)
    size = parser.add_mutually_exclusive_group()
    text = "people in the gallery that you will search (default: as many as validation has)"
    size.add_argument("--gallery-size", type=int, metavar="N", help=text)
    size.add_argument("--gallery", metavar="GALLERY.parquet", help="count them in this gallery")
    options.add_json(parser)


def run(args: Namespace) -> None:
    from scnet.data.stores import Stores

    stores = Stores([args.store])

    from scnet.evaluation.calibrate import calibrate
    from scnet.inference.gallery import Gallery

    model = options.load_model(args)
    size = Gallery(args.gallery, model.digest).people() if args.gallery else args.gallery_size
    found = calibrate(
        model.model, stores, args.false_alarms, size, model.device, model.encoder.dtype
    )
    print(json.dumps(found, indent=2) if args.json else SUMMARY.format_map(found))
