"""A whole sweep: hold its folder, run the trials that are not over, and write the results."""

import re
import uuid
from ast import literal_eval
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from scnet.config import dump_config
from scnet.console import say
from scnet.data.stores import Stores
from scnet.errors import UserError, require_extra
from scnet.storage.files import write_text
from scnet.storage.folders import SWEEP
from scnet.sweep import results
from scnet.sweep.checks import has_split, settle
from scnet.sweep.parent import Parent
from scnet.sweep.runner import Runner
from scnet.sweep.spec import MOST_TRIALS, Sweep
from scnet.sweep.trial import Trial, folder_name
from scnet.training.folder import changed_keys, check_continues, fixed_keys

WINNER = "best.yaml"


def stored_search(shared: dict[str, Any]) -> dict[str, Any]:
    """Version 1 of sweep.json held the search as Python text, with `Range(low=1, ...)` in it."""
    if not isinstance(search := shared.pop("search"), str):
        return search
    as_dict = r"{'low': \1, 'high': \2, 'log': \3}"
    return literal_eval(re.sub(r"Range\(low=(.+?), high=(.+?), log=(\w+)\)", as_dict, search))


@contextmanager
def claim(out: Path, sweep: Sweep) -> Iterator[str]:
    """Holds the folder and yields the sweep's id. Variants and seeds may be added between runs."""
    ours: dict[str, Any] = {"search": sweep.search_json()}
    train = sweep.config.train
    if sweep.search:  # its trials are compared with each other, so they must be alike in these too
        ours |= {"train.max_steps": train.max_steps, "train.eval_every": train.eval_every}
    with SWEEP.claim(
        out, {"id": uuid.uuid4().hex, "shared": fixed_keys(sweep.config) | ours}
    ) as header:
        theirs = {"search": stored_search(header["shared"])} | header["shared"]
        differing = [key for key, value in ours.items() if theirs.get(key) != value]
        differing += [
            line.partition(":")[0] for line in changed_keys(header["shared"], sweep.config)
        ]
        if differing:
            raise UserError(
                f"{out} holds a sweep with another {', '.join(differing)}. Name a new `--out`."
            )
        yield header["id"]


def unfinished(trials: list[Trial]) -> dict[int, Trial]:
    left = {number: trial for number, trial in enumerate(trials) if not trial.is_over()}
    say(f"trials: {len(trials)} in all, {len(trials) - len(left)} finished")
    return left


def run_variants(sweep: Sweep, seeds: int, runner: Runner) -> tuple[list[Trial], list[results.Row]]:
    first = sweep.config.train.seed
    trials = [
        Trial(
            name,
            sweep.changed(changes | {"train.seed": seed}),
            runner.out / "trials" / f"{folder_name(name)}-seed{seed}",
        )
        for seed in range(first, first + seeds)
        for name, changes in sweep.variants.items()
    ]
    stores = {paths: Stores(paths) for paths in {trial.config.data.stores for trial in trials}}
    for trial in trials:
        check_continues(trial.folder, trial.config, stores[trial.config.data.stores].fingerprint)
    runner.run(unfinished(trials), trials.__getitem__)
    return trials, results.by_variant(trials)


def run_search(sweep: Sweep, count: int, runner: Runner) -> tuple[list[Trial], list[results.Row]]:
    require_extra("tune", "optuna")
    from scnet.sweep.search import Search

    search = Search(sweep, runner.out)
    search.enrol(count)
    study = search.study()
    places = [search.place(number) for number in range(len(study.trials))]
    runner.run(unfinished(places), search.trial, partial(search.report, study))

    if (best := search.winner(len(places))) is not None:
        config = sweep.changed(search.draw(best) | {"tracking.parent": None})
        write_text(path := runner.out / WINNER, dump_config(config))
        say(f"{places[best].variant} is the best on validation; its config is {path}")
        outcome, testable = places[best].outcome(), has_split(config)
        if outcome and testable and "test" not in outcome.metrics:
            runner.run({best: places[best]}, partial(search.trial, score_test=True))
    return places, [
        results.of_search(places[n], search.value(n), drawn.params, wins=n == best)
        for n, drawn in enumerate(study.trials)
    ]


def run_sweep(
    sweep: Sweep,
    out: str | Path,
    *,
    seeds: int = 3,
    trials: int | None = None,
    nproc: int = 1,
    cpus: int | None = None,
    gpus: float | None = None,
    address: str | None = None,
) -> list[results.Row]:
    """What `scnet sweep` does. Returns the rows of results.csv."""
    out = Path(out).absolute()
    trials = sweep.trials if trials is None else trials
    total = trials if sweep.search else seeds * len(sweep.variants)
    if not 1 <= total <= MOST_TRIALS:
        raise UserError(f"That makes {total:,} trials, and a sweep has 1 to {MOST_TRIALS:,}.")
    if nproc < 1 or (cpus is not None and cpus < 1) or not 0 <= (gpus or 0) <= 1:
        raise UserError("`--nproc` and `--cpus` must be 1 or more, and `--gpus` between 0 and 1.")
    if nproc > 1 and gpus not in (None, 0, 1):
        raise UserError("The ranks of one trial cannot share a GPU. Leave `--gpus` out.")
    if gpus == 0 and sweep.config.train.device == "cuda":
        raise UserError("`--gpus 0` trains on CPUs. Leave it out, or `--train.device cuda`.")
    SWEEP.read(out)
    sweep = settle(sweep, nproc, out)

    with claim(out, sweep) as sweep_id, Parent(sweep.config, sweep_id, out) as parent:
        sweep = replace(
            sweep, config=sweep.changed(parent.for_children(remote=address is not None))
        )
        own_code = any(sweep.changed(changes).own_code for _, changes in sweep.probes())
        with ExitStack() as session:
            runner = Runner(out, total, nproc, cpus, gpus, address, sweep.config, session, own_code)
            if sweep.search:
                ran, rows = run_search(sweep, trials, runner)
            else:
                ran, rows = run_variants(sweep, seeds, runner)
        parent.conclude(ran, results.write(rows, sweep, out))
    return rows
