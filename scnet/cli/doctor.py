"""Check this machine and all ranks, and time a few steps. Paste the output into a bug report."""

from argparse import SUPPRESS, ArgumentParser, Namespace
from functools import partial

from scnet.cli.options import add_config, add_nproc, overrides_from
from scnet.config import load_config
from scnet.distributed.launch import Placement
from scnet.errors import ScnetError, listing
from scnet.training import on_ranks


def configure(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [train's options]"
    parser.epilog = "With no --config, it trains the demo's tiny model on drawn figures."
    parser.add_argument("--out", help=SUPPRESS)  # so that `doctor` can stand in for `train`
    add_nproc(parser)
    add_config(parser)


def run(args: Namespace) -> None:
    config = load_config(*args.config or ("cpu", "demo"), overrides=overrides_from(args))

    from scnet.training.doctor import examine

    findings = on_ranks(partial(examine, config, bool(args.config)), config, args.nproc)
    width = max(len(finding.name) for finding in findings)
    for name, text, fine in findings if Placement.from_launcher().rank == 0 else []:
        print(f"{name:{width}}  {'' if fine else 'FAILED: '}{text}", flush=True)
    if failed := [finding for finding in findings if not finding.fine]:
        causes = (f"{name}: {text.splitlines()[0]}" for name, text, _ in failed)
        raise ScnetError(f"These checks failed:\n{listing(list(causes))}")
