"""CMC, mAP and mINP for every setting in one pass over blocks of queries.

A match's rank is the number of other people's images that score at least as high, plus its place
among the matches. The first number is the same in every setting, and one sort of the values
gives it. Counting ties against the match means that they cannot flatter a model.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from statistics import fmean

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from scnet.data.protocol import Candidates, RankingGroup, Retrieval
from scnet.errors import UserError
from scnet.runtime.cpu import dot_products
from scnet.runtime.hardware import fit_in_memory

RANKS = (1, 5, 10, 20)
BLOCK_CELLS = 1 << 26
"""How many similarities are held at once."""
CANDIDATE_CELLS = 24
"""An image of the query's own identity takes as much memory as this many similarities."""
BYTES_PER_CELL = 32
"""On a GPU, whose sort also makes indices and scratch copies."""

type Similarities = Callable[[slice], Tensor]
"""Gives some queries' rows (B, G), which the caller may overwrite."""
type Scores = dict[str, dict[str, float]]
"""{"general": {"rank1": 0.41, ..., "queries": 392, "skipped": 101}, ...}"""


def deciding_setting(settings: Collection[str]) -> str:
    """Models are compared by cloth-changing mAP where the data has it, else by general mAP."""
    return "cloth_changing" if "cloth_changing" in settings else next(iter(settings))


def deciding_settings(names: Collection[str]) -> list[str]:
    """That of each store. With several stores, a score's name is `STORE/SETTING`."""
    by_store = defaultdict(list)
    for store, slash, setting in (name.rpartition("/") for name in names):
        by_store[store + slash].append(setting)
    return [prefix + deciding_setting(settings) for prefix, settings in by_store.items()]


def deciding_map(scores: Scores) -> float:
    """Each store counts alike."""
    return fmean(scores[name]["map"] for name in deciding_settings(scores))


def sort_rows(values: Tensor) -> Tensor:
    """May sort in place. On a CPU, numpy's vectorised sort is many times faster than torch's."""
    if values.device.type != "cpu":
        return values.sort(1).values
    with ThreadPoolExecutor(threads := torch.get_num_threads()) as pool:
        list(pool.map(np.ndarray.sort, np.array_split(values.numpy(), threads)))
    return values


def rank_block(similarity: Tensor, candidates: Candidates) -> dict[str, Tensor]:
    """For each setting, (M, 4): number, first rank, AP and INP of the M queries with a match.

    Overwrites `similarity` (B, G).
    """
    columns = torch.from_numpy(candidates.columns).to(similarity.device)
    own, order = similarity.gather(1, columns).sort(1, descending=True)
    others = sort_rows(similarity.scatter_(1, columns, -torch.inf))
    ahead = others.shape[1] - torch.searchsorted(others, own)

    outcomes, queries = {}, torch.from_numpy(candidates.queries).to(similarity.device)
    for name, matches in candidates.matches.items():
        hit = torch.from_numpy(matches).to(similarity.device).gather(1, order)
        found = hit.cumsum(1)
        rank, count = ahead + found, found[:, -1].double()
        first = rank.gather(1, (found == 0).sum(1, keepdim=True).clamp(max=rank.shape[1] - 1))
        precision = (found * hit).double() / rank.clamp(min=1)
        last = (rank * hit).amax(1)
        outcome = torch.stack([queries, first[:, 0], precision.sum(1) / count, count / last], 1)
        outcomes[name] = outcome[count > 0]
    return outcomes


def restrict(similarity: Tensor, rows: np.ndarray, group: RankingGroup) -> Tensor:
    """The part of a block that a group ranks. Only the last group gets the block itself."""
    if len(rows) < len(similarity):
        similarity = similarity[rows]
    setting = group.settings[0]
    return similarity[:, group.gallery] if setting.cameras or setting.single_shot else similarity


def rank_queries(similarities: Similarities, retrieval: Retrieval) -> dict[str, np.ndarray]:
    """`rank_block`'s outcomes for all queries, in each setting where some have a match."""
    cells = fit_in_memory(BLOCK_CELLS, BYTES_PER_CELL, similarities(slice(0, 1)).device)
    block = max(
        1, cells // max(len(retrieval.gallery), CANDIDATE_CELLS * retrieval.most_candidates())
    )
    groups = list(retrieval.ranking_groups())
    outcomes: dict[str, list[Tensor]] = defaultdict(list)
    candidates_by_block = zip(*(retrieval.candidates(c, block) for c in groups), strict=True)
    for index, all_candidates in enumerate(candidates_by_block):
        start = index * block
        similarity = similarities(slice(start, start + block))
        for group, candidates in zip(groups, all_candidates, strict=True):
            if len(candidates.queries):
                part = restrict(similarity, candidates.queries - start, group)
                for name, outcome in rank_block(part, candidates).items():
                    outcomes[name].append(outcome)
    names = (s.name for s in retrieval.settings if any(map(len, outcomes[s.name])))
    return {name: torch.cat(outcomes[name]).cpu().numpy() for name in names}


def rows_of_group(
    similarities: Similarities, retrieval: Retrieval, group: RankingGroup
) -> Iterator[tuple[Candidates, Tensor]]:
    """A block at a time: the candidates of a group's queries, and their rows on the host."""
    block = max(1, BLOCK_CELLS // 4 // len(retrieval.gallery))
    for index, own in enumerate(retrieval.candidates(group, block)):
        if len(own.queries):
            rows = similarities(slice(index * block, (index + 1) * block)).cpu()
            yield own, restrict(rows, own.queries - index * block, group)


def score_blocks(similarities: Similarities, retrieval: Retrieval) -> Scores:
    return summarise_outcomes(rank_queries(similarities, retrieval), retrieval)


def summarise_outcomes(outcomes: dict[str, np.ndarray], retrieval: Retrieval) -> Scores:
    groups = list(retrieval.ranking_groups())
    scores: Scores = {}
    for setting in (setting for setting in retrieval.settings if setting.name in outcomes):
        _, first, precision, inp = outcomes[setting.name].T
        draws = [len(group.queries) for group in groups if setting in group.settings]
        queries = len(first) // len(draws)
        scores[setting.name] = {f"rank{k}": float((first <= k).mean()) for k in RANKS} | {
            "map": float(precision.mean()),
            "minp": float(inp.mean()),
            "queries": queries,
            "skipped": draws[0] - queries,
            **retrieval.notes,
        }
    return scores


def compare(query: Tensor, gallery: Tensor, rerank: bool = False) -> Similarities:
    """Of features (Q, D) and (G, D), by their cosine, on the device where they are.

    Features in fp32 are brought to unit length in place, which spares a copy of the gallery.
    """
    query, gallery = (normalize(x, dim=1, out=x) for x in (query.float(), gallery.float()))
    if not (query.sum() + gallery.sum()).isfinite():
        raise UserError("The features hold NaN or infinite values, so they cannot be ranked.")
    if rerank:
        from scnet.evaluation.reranking import reranked  # training needs no SciPy

        return reranked(query, gallery)
    return lambda rows: dot_products(query[rows], gallery)


def score(query: Tensor, gallery: Tensor, retrieval: Retrieval, rerank: bool = False) -> Scores:
    return score_blocks(compare(query, gallery, rerank), retrieval)
