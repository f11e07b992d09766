"""A sweep's rows as tables for people: Rank-1 and mAP in percent, with their spread."""

import re
from typing import Any

from scnet.console import format_table

type Row = dict[str, Any]

TITLES = {"rank1": "Rank-1", "map": "mAP"}
LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"} | {
    "<": "$<$",
    ">": "$>$",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
}


def score_columns(rows: list[Row]) -> dict[str, str]:
    """Each column to show, and its title. Validation stands in where nothing was tested."""
    names = dict.fromkeys(name for row in rows for name in row if name.endswith(("_rank1", "_map")))
    shown = [name for name in names if not name.startswith("val_")] or list(names)
    return {
        name: f"{name.rpartition('_')[0].replace('_', ' ')} {TITLES[name.rpartition('_')[2]]}"
        for name in shown
    }


def cell(row: Row, name: str, percent: bool) -> str:
    value, spread = row.get(name), row.get(f"{name}_std")
    if value is None:
        return ""
    if percent:
        return f"{100 * value:.1f}" + ("" if spread is None else f" ± {100 * spread:.1f}")
    return f"{value:.3g}" if isinstance(value, float) else " ".join(str(value).split())


def cells(rows: list[Row]) -> list[list[str]]:
    """The header, then the rows."""
    scores, plain = score_columns(rows), ["variant", "seeds"]
    if "status" in rows[0]:
        plain = ["variant", "status", *dict.fromkeys(n for row in rows for n in row if "." in n)]
        scores = {"validation": "validation mAP"} | scores
    body = ([cell(row, name, name in scores) for name in (*plain, *scores)] for row in rows)
    return [[*plain, *scores.values()], *body]


def formatted(table: list[list[str]], style: str) -> str:
    return format_table(table[0], table[1:], style) + "\n"


def markdown(rows: list[Row]) -> str:
    special = re.compile(r"([\\`*_\[\]<>|&~$])")
    return formatted(
        [[special.sub(r"\\\1", cell) for cell in line] for line in cells(rows)], "pipe"
    )


def latex(rows: list[Row]) -> str:
    """tabulate's own escaping misses `[`, `*` and `|`, which change a row's meaning."""
    escapes = str.maketrans(LATEX)
    return formatted(
        [[cell.translate(escapes) for cell in line] for line in cells(rows)], "latex_raw"
    )
