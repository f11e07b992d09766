"""Draw a small data set, then prepare, train, evaluate, register and report on it."""

import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path

from scnet.cli.options import add_device
from scnet.cli.output import print_scores
from scnet.config import load_config
from scnet.console import say
from scnet.storage.folders import DEMO
from scnet.tracking.uri import sqlite_uri

NEXT = """
Next:
  open {page} in a browser
  mlflow ui --backend-store-uri {uri}
  scnet evaluate models:/scnet-demo/latest {store} --tracking.uri {uri}
and on your own data:
  scnet prepare FOLDER stores/mine
  scnet train --config vit-cpu --data.store stores/mine --out runs/mine"""


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, default=Path("scnet-demo"), metavar="DIR")
    add_device(parser)


def run(args: Namespace) -> None:
    with DEMO.claim(args.out, {}):
        run_demo(args)


def run_demo(args: Namespace) -> None:
    from scnet.data.figures import draw_figures
    from scnet.data.prepare import prepare
    from scnet.report.page import write_report
    from scnet.training import train
    from scnet.training.run import Run

    store, out, uri = args.out / "store", args.out / "run", sqlite_uri(args.out / "mlflow.db")
    if not store.exists():
        say("drawing people who change their clothes")
        prepare(draw_figures(args.out / "figures"), store, mask_scheme="scnet")
    config = load_config(
        "cpu",
        "demo",
        overrides={
            "data.store": str(store),
            "train.device": args.device,
            "tracking.uri": uri,
            "tracking.register": "scnet-demo",
        },
    )

    setup = Run(config, out)
    untrained = setup.data.evaluator(setup.build_method().encoder(), setup.data.splits.test)
    print_scores(untrained, title="before training")
    print_scores(train(config, out)["test"], title="after training ")
    write_report([out], page := args.out / "report.html", overwrite=True, device=args.device)
    places = {"page": page, "uri": uri, "store": store}
    print(NEXT.format_map({name: shlex.quote(str(place)) for name, place in places.items()}))
