"""Show what a store holds."""

import json
from argparse import ArgumentParser, Namespace
from typing import Any

from scnet.cli.options import add_json
from scnet.cli.output import print_table


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("store", metavar="STORE")
    add_json(parser)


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

    summary = summarise(Store(args.store))
    if args.json:
        print(json.dumps(summary, indent=2))
    else:
        print_summary(summary)
