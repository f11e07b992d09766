"""The `scnet` command. Each subcommand is a module with `configure(parser)` and `run(args)`.

Heavy imports wait inside `run`, so that help and mistakes in the arguments come at once.
"""

import argparse
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from scnet.cli.options import own_code_options
from scnet.cli.startup import spare_full_collections
from scnet.config.sources import check_keys
from scnet.console import console
from scnet.distributed.launch import Placement
from scnet.errors import ScnetError, StoppedError, UserError
from scnet.version import __version__

COMMANDS = (
    "demo",
    "prepare",
    "inspect",
    "parse",
    "train",
    "sweep",
    "evaluate",
    "score",
    "embed",
    "search",
    "forget",
    "calibrate",
    "serve",
    "report",
    "promote",
    "export",
    "doctor",
)


def build_parser(argv: Sequence[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "scnet",
        description="Train and evaluate SCNet, for cloth-changing person re-identification.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    parser.add_argument("--local_rank", help=argparse.SUPPRESS)  # the deepspeed launcher adds it
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in COMMANDS:
        module = import_module(f"scnet.cli.{name}")
        command = commands.add_parser(
            name, help=module.__doc__, description=module.__doc__, allow_abbrev=False
        )
        module.configure(command)
        for option in own_code_options(argv) if command.get_default("data.store") else ():
            command.add_argument(option, default=argparse.SUPPRESS, help=argparse.SUPPRESS)
        command.set_defaults(run=module.run, prog=command.prog)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    spare_full_collections()
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)  # to clean up alike
    try:
        args, unknown = build_parser(sys.argv[1:] if argv is None else argv).parse_known_args(argv)
        if unknown:
            reject(args, unknown)
        args.run(args)
    except ScnetError as error:
        if not (error.on_all_ranks and Placement.from_launcher().local_rank):
            console.print(error if isinstance(error, StoppedError) else f"error: {error}")
        return error.status
    except OSError as error:
        console.print(f"error: {error}")
        return 2
    except KeyboardInterrupt:
        console.print("interrupted")
        return 130
    finally:
        signal.signal(signal.SIGTERM, previous)
    return 0


def reject(args: argparse.Namespace, unknown: list[str]) -> None:
    if "config" in args:
        check_keys([word[2:].partition("=")[0] for word in unknown if word.startswith("--")])
    raise UserError(f"Unknown arguments: {' '.join(unknown)}. See `{args.prog} --help`.")
