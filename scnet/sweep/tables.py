"""A sweep's rows as tables for people: Rank-1 and mAP in percent, with their spread."""

import re
from typing import Any

Row = dict[str, Any]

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


def markdown(rows: list[Row]) -> str:
    header, *body = (
        [re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", c) for c in line] for line in cells(rows)
    )
    rule = ["---", *["---:"] * (len(header) - 1)]
    return "".join(f"| {' | '.join(line)} |\n" for line in (header, rule, *body))


def latex(rows: list[Row]) -> str:
    table = cells(rows)
    header, *body = (
        " & ".join(c.translate(str.maketrans(LATEX)) for c in line) + r" \\" for line in table
    )
    opening = rf"\begin{{tabular}}{{l{'r' * (len(table[0]) - 1)}}}"
    return "\n".join(
        [opening, r"\hline", header, r"\hline", *body, r"\hline", r"\end{tabular}", ""]
    )
