"""Run an ablation or a search on Ray Tune. The same command again resumes."""

from argparse import ArgumentParser, Namespace

from scnet.cli.options import add_config, overrides_from
from scnet.cli.output import print_table
from scnet.config import presets
from scnet.errors import ScnetError
from scnet.sweep.spec import SWEEPS, load_sweep


def configure(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s NAME_OR_FILE --out DIR [--seeds N] [train's options]"
    parser.add_argument("sweep", metavar="NAME_OR_FILE", help=", ".join(presets(SWEEPS)))
    parser.add_argument("--out", required=True, metavar="DIR", help="the sweep's folder")
    parser.add_argument(
        "--seeds", type=int, default=3, metavar="N", help="runs of each variant (default: 3)"
    )
    parser.add_argument(
        "--trials",
        type=int,
        metavar="N",
        help="trials of a search (default: as the sweep file says)",
    )
    parser.add_argument("--nproc", type=int, default=1, metavar="N", help="ranks of each trial")
    parser.add_argument(
        "--cpus", type=int, metavar="N", help="cores for each rank (default: an equal share)"
    )
    parser.add_argument(
        "--gpus", type=float, metavar="X", help="GPUs for each rank; 0.5 puts two trials on one"
    )
    parser.add_argument(
        "--address", help="a Ray cluster's address, or `auto` (default: start a local Ray)"
    )
    add_config(parser)


def run(args: Namespace) -> None:
    sweep = load_sweep(args.sweep, *args.config, overrides=overrides_from(args))

    from scnet.sweep.run import run_sweep
    from scnet.sweep.tables import cells

    options = ("seeds", "trials", "nproc", "cpus", "gpus", "address")
    rows = run_sweep(sweep, args.out, **{name: getattr(args, name) for name in options})
    header, *body = cells(rows)
    print_table(header, body)
    if failed := sum(row["failed"] for row in rows):
        raise ScnetError(f"{failed} of the trials failed. The same command tries them again.")
