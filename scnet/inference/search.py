"""Exact search through a gallery, a row group at a time."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from scnet.data.ahead import map_ahead
from scnet.data.protocol import codes
from scnet.errors import UserError
from scnet.inference.gallery import Gallery
from scnet.runtime.cpu import dot_products

QUERY_BLOCK = 512
"""Queries at a time, so that memory does not grow with queries times rows."""


class Scored(NamedTuple):
    path: str
    score: float
    """Cosine similarity."""


class Match(Scored):
    """Unpacks as `path, score`. Its labels are None where the gallery has none."""

    identity: str | None = None
    camera: str | None = None
    tracklet: str | None = None

    def to_json(self) -> dict[str, object]:
        return self._asdict() | vars(self)


def people_of(gallery: Gallery) -> np.ndarray:
    """A number for each row's person. A row with no identity is a person of its own."""
    identity = gallery.labels(["identity"])["identity"]
    if len(identity) and identity.null_count == len(identity):
        raise UserError(f"{gallery.path} has no identities to answer by. Embed labelled images.")
    return np.where(pc.is_null(identity), -1 - np.arange(len(identity)), codes(identity))


def best_of_each_person(scores: Tensor, people: Tensor) -> Tensor:
    """Scores (Q, N) at -inf, but for the first best one of each of the `people` (Q, N) in a row."""
    by_score = scores.argsort(dim=1, descending=True, stable=True)
    grouped, places = people.gather(1, by_score).sort(dim=1, stable=True)
    repeated = grouped.diff(dim=1, prepend=grouped[:, :1] - 1) == 0
    worse = torch.zeros_like(repeated).scatter_(1, by_score.gather(1, places), repeated)
    return scores.masked_fill(worse, -torch.inf)


def best_in_group(similarity: Tensor, top: int, people: Tensor | None) -> tuple[Tensor, Tensor]:
    """The `top` scores of each row of (Q, N), and their columns: one a person, given `people`."""
    if people is None:
        return similarity.topk(min(top, similarity.shape[1]))
    present, person = people.unique(return_inverse=True)
    last, owner = len(person) - 1, person.expand_as(similarity)
    best = similarity.new_full((len(similarity), len(present)), -torch.inf)
    best.scatter_reduce_(1, owner, similarity, "amax")
    columns = torch.arange(len(person), dtype=torch.int32, device=person.device)
    tied = torch.where(similarity == best.gather(1, owner), columns, last)
    first = tied.new_full(best.shape, last).scatter_reduce_(1, owner, tied, "amin")
    scores, chosen = best.topk(min(top, len(present)))
    return scores, first.gather(1, chosen).long()


def search(
    gallery: Gallery, queries: np.ndarray, top: int, device: torch.device, by_person: bool = False
) -> list[list[Match]]:
    asked, threads = torch.from_numpy(queries).to(device), min(torch.get_num_threads(), 8)
    people = torch.from_numpy(people_of(gallery)).to(device) if by_person else None
    scores, rows, start = asked[:, :0], asked[:, :0].long(), 0
    groups = [(part, n) for part in gallery.parts for n in range(part.file.num_row_groups)]
    with ThreadPoolExecutor(threads) as pool:
        for vectors in map_ahead(pool, lambda group: group[0].vectors(group[1]), groups, threads):
            offered = torch.from_dlpack(vectors).to(device)
            owners = None if people is None else people[start : start + len(vectors)]
            blocks = (dot_products(block, offered) for block in asked.split(QUERY_BLOCK))
            found = [best_in_group(similarity, top, owners) for similarity in blocks]
            best, columns = map(torch.cat, zip(*found, strict=True))
            scores, rows = torch.cat([scores, best], 1), torch.cat([rows, columns + start], 1)
            if people is not None:
                scores = best_of_each_person(scores, people[rows])
            scores, kept = scores.topk(min(top, scores.shape[1]))
            rows, start = rows.gather(1, kept), start + len(vectors)
    return as_matches(gallery.labels(["path", "identity", "camera", "tracklet"]), scores, rows)


def as_matches(labels: pa.Table, scores: Tensor, rows: Tensor) -> list[list[Match]]:
    numbers = pa.py_buffer(rows.flatten().cpu().numpy())  # `pa.array` would import pandas
    taken = labels.take(pa.Array.from_buffers(pa.int64(), rows.numel(), [None, numbers]))
    found = iter(taken.to_pylist())

    def match(score: float) -> Match:
        row = next(found)
        vars(each := Match(row.pop("path"), score)).update((k, v) for k, v in row.items() if v)
        return each

    return [[m for m in map(match, row) if m.score > -np.inf] for row in scores.tolist()]
