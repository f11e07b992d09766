"""Check a store, and show what it holds."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from scnet.cli.options import add_json, add_overwrite, add_show_faces
from scnet.cli.output import print_table
from scnet.config import load_config
from scnet.storage.files import check_free


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("store", metavar="STORE")
    add_json(parser)
    parser.add_argument(
        "--sheet", type=Path, metavar="FILE.png", help="draw images, parts and black images"
    )
    add_show_faces(parser)
    add_overwrite(parser)
    parser.add_argument(
        "--config",
        nargs="+",
        default=[],
        metavar="PRESET_OR_FILE",
        help="the sheet's size and augmentation",
    )


def print_summary(summary: dict[str, Any]) -> None:
    for title, rows in ("split", summary["splits"]), ("setting", summary["settings"]):
        if rows:
            cells = ([name, *(f"{n:,}" for n in row.values())] for name, row in rows.items())
            print_table([title, *next(iter(rows.values()))], cells)
            print()
    print(
        f"layout {summary['layout']}, {summary['bytes'] / 1e6:,.1f} MB, "
        f"{len(summary['skipped']):,} files left out, fingerprint {summary['fingerprint']}"
    )


def run(args: Namespace) -> None:
    from scnet.data.store import Store
    from scnet.data.summary import summarise

    store = Store(args.store)
    if args.sheet:
        check_free(args.sheet, args.overwrite)
    store.verify()
    if args.sheet:
        from scnet.report.sheet import write_sheet

        write_sheet(store, load_config(*args.config), args.sheet, args.show_faces)
    summary = summarise(store)
    if args.json:
        print(json.dumps(summary, indent=2))
    else:
        print_summary(summary)
