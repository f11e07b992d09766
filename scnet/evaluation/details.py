"""What `scnet evaluate` writes on request: features, each query's result, the open-set curve."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from scnet.data.protocol import Retrieval
from scnet.evaluation.open_set import OpenSet
from scnet.evaluation.ranking import Similarities, rows_of_group
from scnet.storage.files import atomic, write_text

LISTED = 20


@dataclass(frozen=True)
class Details:
    """The files to write."""

    features: Path | None = None
    queries: Path | None = None
    open_set: Path | None = None

    def write(
        self,
        features: list[Tensor],
        similarities: Similarities,
        outcomes: dict[str, np.ndarray],
        split: Retrieval,
    ) -> None:
        if self.features:
            write_features(self.features, features, split)
        if self.queries:
            with atomic(self.queries) as draft, draft.open("w", encoding="utf-8") as file:
                file.writelines(
                    json.dumps(line) + "\n" for line in query_results(similarities, outcomes, split)
                )
        if self.open_set:
            scores = OpenSet.of(similarities, split)
            content = {
                "gallery_people": scores.gallery,
                "curve": scores.curve(),
                "histograms": scores.histograms(),
            }
            write_text(self.open_set, json.dumps(content))


def write_features(path: Path, features: list[Tensor], split: Retrieval) -> None:
    """As `scnet score` reads them, with the protocol. A tracklet has one row."""
    arrays = {"protocol": np.array(json.dumps(split.protocol.to_json() | {"video": False}))}
    for side, images, vectors in zip(
        ("query", "gallery"), (split.query, split.gallery), features, strict=True
    ):
        arrays[f"{side}_features"] = vectors.cpu().numpy()
        for name in "identity", "camera", "outfit", "tracklet":
            if not split.images[name].null_count:
                arrays[f"{side}_{name}"] = np.array(images[name].to_pylist())
    with atomic(path) as draft, draft.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)


def query_results(
    similarities: Similarities, outcomes: dict[str, np.ndarray], split: Retrieval
) -> Iterator[dict[str, object]]:
    """For each setting and scored query: its AP, and its rank list less what is ignored."""
    asked, offered = (side["path"].to_pylist() for side in (split.query, split.gallery))
    for group in split.ranking_groups():
        paths = [offered[n] for n in group.gallery]
        for name in (s.name for s in group.settings if s.name in outcomes and not s.single_shot):
            results = {int(q): (int(first), ap) for q, first, ap, _ in outcomes[name].tolist()}
            for own, rows in rows_of_group(similarities, split, group):
                for n in np.flatnonzero(own.matches[name].any(1)):
                    first, ap = results[own.queries[n]]
                    yield {
                        "setting": name,
                        "query": asked[own.queries[n]],
                        "ap": ap,
                        "first_match": first,
                        "ranked": rank_list(rows[n], own.columns[n], own.matches[name][n], paths),
                    }


def rank_list(
    row: Tensor, columns: np.ndarray, matches: np.ndarray, paths: list[str]
) -> list[dict[str, object]]:
    """One query's best images. Its own `columns` that are no `matches` are ignored."""
    row[torch.from_numpy(np.setdiff1d(columns, columns[matches]))] = -torch.inf
    best = row.topk(min(LISTED, int(row.isfinite().sum())))
    return [
        {"path": paths[n], "score": round(score, 6), "match": bool(n in columns)}
        for score, n in zip(best.values.tolist(), best.indices.tolist(), strict=True)
    ]
