"""Check this machine and, under a launcher, that all ranks meet and see the same store."""

from argparse import ArgumentParser, Namespace

from scnet.config import TrainConfig
from scnet.errors import ScnetError
from scnet.training.launch import Placement


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--data.store", dest="store", metavar="STORE", help="a store to open")


def run(args: Namespace) -> None:
    from scnet.training.cluster import join
    from scnet.training.doctor import examine

    with join(TrainConfig(timeout=20), Placement.from_launcher()) as ranks:
        findings = examine(ranks, args.store)
        width = max(len(name) for name, _, _ in findings)
        for name, text, fine in findings if ranks.leads else []:
            print(f"{name:{width}}  {'' if fine else 'FAILED: '}{text}", flush=True)
        with ranks.together():
            if failed := [name for name, _, fine in findings if not fine]:
                raise ScnetError(f"These checks failed: {', '.join(failed)}.")
