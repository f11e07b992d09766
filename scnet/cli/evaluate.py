"""Score a model on the test set of one store, or of several."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import get_args

from scnet.cli.options import add_json, add_model, add_overwrite, add_rerank
from scnet.cli.output import print_scores
from scnet.cli.startup import import_timm_quickly
from scnet.config.schema import Decoder
from scnet.errors import UserError
from scnet.storage.files import check_free

FILES = {
    "features": ("FILE.npz", "write the features, as `scnet score` reads them"),
    "queries": ("FILE.jsonl", "write each query's AP and rank list"),
    "open-set": ("FILE.json", "write the open-set curve and the score histograms"),
}


def configure(parser: ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument("stores", nargs="+", metavar="STORE")
    add_rerank(parser)
    add_json(parser)
    for option, (name, text) in FILES.items():
        parser.add_argument(f"--{option}", type=Path, metavar=name, help=text)
    add_overwrite(parser)
    parser.add_argument(
        "--decoder",
        choices=get_args(Decoder),
        default="auto",
        help="`auto` is DALI where it is installed",
    )


def run(args: Namespace) -> None:
    from scnet.data.stores import Stores

    stores, files = Stores(args.stores), [args.features, args.queries, args.open_set]
    named = [path.resolve() for path in files if path]
    if (named and len(args.stores) > 1) or len(set(named)) < len(named):
        raise UserError(
            "`--features`, `--queries` and `--open-set` take one store, and a file each."
        )
    for path in named:
        check_free(path, args.overwrite, [args.model])

    import_timm_quickly()
    from scnet.device import embedding_dtype, pick_device
    from scnet.evaluation.details import Details
    from scnet.evaluation.evaluate import evaluate
    from scnet.tracking.locate import open_model

    model = open_model(args.model, args.tracking_uri, args.size)
    model.encoder.mirror = args.mirror
    dtype = embedding_dtype(device := pick_device(args.device), args.precision)
    scores = evaluate(model, stores, device, args.decoder, args.rerank, Details(*files), dtype)
    print_scores(scores, args.json)
