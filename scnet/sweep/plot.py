"""A sweep's scores as dots, with a bar of one standard deviation over the seeds."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from scnet.storage.files import atomic
from scnet.sweep.tables import Row, score_columns

MOST_ROWS = 60


def write_plot(rows: list[Row], path: Path) -> None:
    panels = {n: title for n, title in score_columns(rows).items() if not n.startswith("published")}
    if "validation" in rows[0] or not panels:
        panels = {"validation": "validation mAP"}
        rows = sorted(rows, key=lambda row: -(row.get("validation") or 0))
    rows = rows[:MOST_ROWS]

    def percent(name: str) -> np.ndarray:
        return 100 * np.array([row.get(name) for row in rows], float)

    figure = Figure((3 + 2.4 * len(panels), 1.2 + 0.3 * len(rows)), layout="constrained")
    all_axes = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    places = range(len(rows))
    for axes, (name, title) in zip(all_axes, panels.items(), strict=True):
        axes.errorbar(
            percent(name), places, xerr=percent(f"{name}_std"), fmt="o", label="this sweep"
        )
        if any(f"published_{name}" in row for row in rows):
            axes.plot(percent(f"published_{name}"), places, "x", color="grey", label="published")
            axes.legend(fontsize="small")
        axes.set_title(f"{title} (%)", fontsize="medium")
        axes.grid(alpha=0.3)
    labels = [f"{row['variant'][:50]} {row.get('status', '')}".strip() for row in rows]
    all_axes[0].set_yticks(places, labels, parse_math=False)
    all_axes[0].invert_yaxis()
    with atomic(path) as draft:
        figure.savefig(draft, format="png", dpi=130)
