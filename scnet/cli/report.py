"""Write one self-contained HTML page on a run, or on several side by side."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from scnet.cli.options import add_device, add_overwrite, add_show_faces, add_size, add_tracking


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "runs", nargs="+", metavar="RUN", help="run folders, or any MODEL with a store"
    )
    parser.add_argument("--out", type=Path, default=Path("report.html"), metavar="FILE.html")
    parser.add_argument(
        "--data.store",
        dest="store",
        metavar="STORE",
        help="the store to score on (default: the runs' own)",
    )
    for add in add_show_faces, add_overwrite, add_size, add_tracking, add_device:
        add(parser)


def run(args: Namespace) -> None:
    from scnet.report.page import write_report

    options = ("store", "show_faces", "overwrite", "tracking_uri", "device", "size")
    write_report(args.runs, args.out, **{name: getattr(args, name) for name in options})
    print(args.out)
