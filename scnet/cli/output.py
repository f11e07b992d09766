"""Results, on stdout."""

import json
from collections.abc import Iterable, Mapping, Sequence

SCORE_TITLES = {
    "rank1": "Rank-1",
    "rank5": "Rank-5",
    "rank10": "Rank-10",
    "rank20": "Rank-20",
    "map": "mAP",
    "minp": "mINP",
}


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    from scnet.console import format_table

    print(format_table(header, rows, "plain"))


def print_scores(
    scores: Mapping[str, Mapping[str, float]], as_json: bool = False, title: str = "setting"
) -> None:
    if as_json:
        print(json.dumps(scores, indent=2))
        return
    counts = list(dict.fromkeys(k for row in scores.values() for k in row if k not in SCORE_TITLES))
    rows = (
        [
            name,
            *(f"{row[key]:.1%}" for key in SCORE_TITLES),
            *(f"{row.get(key, 0):,}" for key in counts),
        ]
        for name, row in scores.items()
    )
    print_table([title, *SCORE_TITLES.values(), *counts], rows)
