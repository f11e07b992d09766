"""Ranking beside the usual evaluator, and scoring and re-ranking at several scales."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor
from torch.nn.functional import linear

from benchmarks.measuring import apart, measure, read_scales, seconds
from scnet.cli.output import print_table
from scnet.data.protocol import STANDARD, Protocol, Retrieval
from scnet.device import device_name, pick_device
from scnet.evaluation.features import read_arrays, read_pairs, score_file
from scnet.evaluation.ranking import score_blocks
from scnet.runtime.cpu import dot_products, keep_freed_memory

QUERIES, GALLERY, PEOPLE, LENGTH = 17_527, 62_956, 521, 2048

type Labels = dict[str, np.ndarray]


def draw(count: int, centres: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, Labels]:
    """Features that find their person about as often as a real model's, and uneven identities."""
    share = np.random.default_rng(0).lognormal(0, 0.8, len(centres))
    identity = rng.choice(len(centres), count, p=share / share.sum())
    features = rng.standard_normal((count, LENGTH), np.float32)
    features += (0.23 * centres)[identity]
    labels = {"camera": rng.integers(17, size=count), "outfit": rng.integers(6, size=count)}
    return features, labels | {"identity": identity}


def usual_evaluator(similarity: np.ndarray, query: Labels, gallery: Labels) -> list[float]:
    """The mAP of each setting, by an argsort and a loop over the queries for each."""
    maps = []
    for setting in STANDARD:
        precisions = []
        for number, order in enumerate(np.argsort(-similarity, axis=1)):
            same = {name: values[order] == query[name][number] for name, values in gallery.items()}
            ignored = same["camera"]
            if setting.outfit != "any":
                ignored = ignored | (same["outfit"] == (setting.outfit == "other"))
            hits = same["identity"][~(same["identity"] & ignored)]
            if hits.any():
                precisions.append((hits.cumsum() / np.arange(1, len(hits) + 1))[hits].mean())
        maps.append(float(np.mean(precisions)))
    return maps


@keep_freed_memory()  # for both
def time_ranking(similarity: torch.Tensor, query: Labels, gallery: Labels) -> None:
    on_host, found = similarity.cpu().numpy(), []
    usual = seconds(lambda: found.append(usual_evaluator(on_host, query, gallery)), 3)
    copies = [similarity.clone() for _ in range(4)]  # ranking overwrites them

    def rank() -> None:
        retrieval, values = Retrieval(pa.table(query), pa.table(gallery), Protocol()), copies.pop()
        found.append([s["map"] for s in score_blocks(values.__getitem__, retrieval).values()])

    ours = seconds(rank, 3)
    np.testing.assert_allclose(found[0], found[-1], rtol=1e-4)
    print(f"ranking {len(similarity):,} x {GALLERY:,} in three settings, mAP {found[0][0]:.2f}:")
    print(f"  the usual evaluator {usual:.2f} s, scnet {ours:.3f} s ({usual / ours:.1f}x)")


def write_features(file: Path, scale: float) -> None:
    """The gallery and the people grow with `scale`. Beyond 1, the queries do not."""
    rng = np.random.default_rng(1)
    arrays: dict[str, np.ndarray] = {}
    centres = rng.standard_normal((round(PEOPLE * scale), LENGTH), np.float32)
    for side, count in ("query", QUERIES * min(scale, 1)), ("gallery", GALLERY * scale):
        features, labels = draw(round(count), centres, rng)
        arrays |= {f"{side}_{k}": v for k, v in (labels | {"features": features}).items()}
    np.savez(file, allow_pickle=False, **arrays)


@keep_freed_memory()
def time_products(file: Path) -> list[float]:
    """By torch's `@` and by scnet's way, in blocks of 1,024 queries that nothing is done with."""
    query, gallery = (
        torch.from_numpy(x).to(pick_device())
        for x in read_pairs(read_arrays(file), file)["features"]
    )

    def through(product: Callable[[Tensor, Tensor], Tensor]) -> None:
        for block in query.split(1024):
            product(block, gallery)[0, 0].item()

    return [seconds(partial(through, product)) for product in (linear, dot_products)]


def time_call(file: Path, rerank: bool) -> float:
    return seconds(lambda: score_file(file, pick_device(), rerank))


def time_scoring(file: Path, rerank: bool) -> list[str]:
    call = apart(partial(time_call, file, rerank))
    return [f"{call:.1f} s", str(measure("score", file, *["--rerank"] * rerank))]


def time_scale(file: Path, scale: float) -> list[str]:
    """Above a scale of 1, only scoring itself."""
    apart(partial(write_features, file, scale))
    cells = [f"{scale:g}x, {file.stat().st_size / 1e9:.2f} GB", *time_scoring(file, rerank=False)]
    if scale > 1:
        return cells + [""] * 4
    products = apart(partial(time_products, file))
    return [*cells, *(f"{time:.1f} s" for time in products), *time_scoring(file, rerank=True)]


def main() -> None:
    scales, rng = read_scales(__doc__), np.random.default_rng(1)
    print(device_name(device := pick_device()))
    centres = rng.standard_normal((PEOPLE, LENGTH), np.float32)
    (asking, query), (offered, gallery) = draw(1000, centres, rng), draw(GALLERY, centres, rng)
    time_ranking(torch.from_numpy(asking @ offered.T).to(device), query, gallery)
    with TemporaryDirectory() as scratch:
        rows = [time_scale(Path(scratch, "features.npz"), scale) for scale in scales]
    products = "torch's product", "scnet's product"
    print_table(["features", "call", "command", *products, "re-ranked: call", "command"], rows)


if __name__ == "__main__":
    main()
