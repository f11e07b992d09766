"""From trials' outcomes to rows, and from rows to results.csv, tables and a plot."""

import csv
from collections import defaultdict
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from scnet.data.store import Store
from scnet.storage.files import atomic, write_text
from scnet.sweep import tables
from scnet.sweep.plot import write_plot
from scnet.sweep.spec import Sweep
from scnet.sweep.tables import Row
from scnet.sweep.trial import Trial
from scnet.training import Metrics

__all__ = ["Row", "by_variant", "of_search", "write"]


def averaged(runs: list[Metrics]) -> Row:
    """`general_map`, `general_map_std`, `val_general_map`... The spread needs two seeds."""
    columns: dict[str, list[float]] = defaultdict(list)
    for metrics in runs:
        for split, prefix in ("test", ""), ("val", "val_"):
            for setting, scores in metrics.get(split, {}).items():
                for name in [name for name in scores if name not in ("queries", "skipped")]:
                    columns[f"{prefix}{setting}_{name}"].append(scores[name])
    row: Row = {}
    for name, values in columns.items():
        row |= {name: fmean(values), f"{name}_std": stdev(values) if len(values) > 1 else None}
    return row


def by_variant(trials: list[Trial]) -> list[Row]:
    outcomes = defaultdict(list)
    for trial in trials:
        outcomes[trial.variant].append(trial.outcome())
    rows = []
    for variant, ends in outcomes.items():
        runs = [end.metrics for end in ends if end and end.status == "finished"]
        counts = {"variant": variant, "seeds": len(runs), "failed": len(ends) - len(runs)}
        rows.append(counts | averaged(runs))
    return rows


def of_search(trial: Trial, value: float | None, drawn: dict[str, Any], wins: bool) -> Row:
    outcome = trial.outcome()
    status = outcome.status if outcome else "failed"
    # An earlier winner, of the same search with fewer trials, keeps its test scores to itself.
    shown = {k: v for k, v in outcome.metrics.items() if wins or k == "val"} if outcome else {}
    row = {
        "variant": trial.variant,
        "seeds": int(status == "finished"),
        "failed": int(status == "failed"),
        "status": "best" if wins else status,
        "validation": value,
    }
    return row | drawn | averaged([shown])


def as_text(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell


def add_published(rows: list[Row], sweep: Sweep) -> None:
    """Only beside the paper's own data: other sets are laid out like LTCC too."""
    for row in rows:
        stores = sweep.changed(sweep.variants.get(row["variant"], {})).data.stores
        known = sweep.published.get(row["variant"])
        if known and len(stores) == 1 and (header := Store(stores[0]).header)["as_published"]:
            for name, percent in zip(
                ("rank1", "map"), known.get(header["layout"], ()), strict=False
            ):
                row[f"published_cloth_changing_{name}"] = round(percent / 100, 5)


def write(rows: list[Row], sweep: Sweep, out: Path) -> list[Path]:
    add_published(rows, sweep)
    paths = [out / f"results.{ending}" for ending in ("csv", "md", "tex", "png")]
    with atomic(paths[0]) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        table = csv.DictWriter(file, list(dict.fromkeys(name for row in rows for name in row)))
        table.writeheader()
        table.writerows({name: as_text(cell) for name, cell in row.items()} for row in rows)
    write_text(paths[1], tables.markdown(rows))
    write_text(paths[2], tables.latex(rows))
    write_plot(rows, paths[3])
    return paths
