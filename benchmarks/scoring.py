"""Ranking beside the usual evaluator, and `scnet score` at DeepChange's size."""

from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import torch

from benchmarks.measuring import measure, seconds
from scnet.data.protocol import STANDARD, Protocol, Retrieval
from scnet.device import device_name, pick_device
from scnet.evaluation.ranking import score_blocks

QUERIES, GALLERY, PEOPLE, LENGTH = 17_527, 62_956, 521, 2048

Labels = dict[str, np.ndarray]


def draw(count: int, centres: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, Labels]:
    """Features that find their person about as often as a real model's, and uneven identities."""
    share = np.random.default_rng(0).lognormal(0, 0.8, len(centres))
    identity = rng.choice(len(centres), count, p=share / share.sum())
    features = rng.standard_normal((count, LENGTH), np.float32) + 0.23 * centres[identity]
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


def time_ranking(similarity: torch.Tensor, query: Labels, gallery: Labels) -> None:
    on_host, found = similarity.cpu().numpy(), []
    usual = seconds(lambda: found.append(usual_evaluator(on_host, query, gallery)))
    copies = [similarity.clone() for _ in range(3)]  # ranking overwrites them

    def rank() -> None:
        retrieval, values = Retrieval(pa.table(query), pa.table(gallery), Protocol()), copies.pop()
        found.append([s["map"] for s in score_blocks(values.__getitem__, retrieval).values()])

    ours = seconds(rank, 3)
    np.testing.assert_allclose(found[0], found[1], rtol=1e-4)
    print(f"ranking {len(similarity):,} x {GALLERY:,} in three settings, mAP {found[0][0]:.2f}:")
    print(f"  the usual evaluator {usual:.2f} s, scnet {ours:.3f} s ({usual / ours:.1f}x)")


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--rerank", action="store_true", help="time that too, which takes minutes")
    args, device, rng = parser.parse_args(), pick_device(), np.random.default_rng(1)
    print(device_name(device))
    centres = rng.standard_normal((PEOPLE, LENGTH), np.float32)
    (asking, query), (offered, gallery) = draw(QUERIES, centres, rng), draw(GALLERY, centres, rng)
    left, right = torch.from_numpy(asking).to(device), torch.from_numpy(offered).to(device)
    time_ranking(left[:1000] @ right.T, {name: v[:1000] for name, v in query.items()}, gallery)

    block = left.new_empty(1024, GALLERY)
    product = seconds(
        lambda: [torch.mm(p, right.T, out=block[: len(p)])[0, 0].item() for p in left.split(1024)]
    )
    with TemporaryDirectory() as scratch:
        arrays = {"query_features": asking, "gallery_features": offered}
        arrays |= {
            f"{side}_{k}": v
            for side, labels in (("query", query), ("gallery", gallery))
            for k, v in labels.items()
        }
        np.savez(file := Path(scratch, "features.npz"), allow_pickle=False, **arrays)
        print(
            f"{QUERIES:,} x {GALLERY:,} x {LENGTH}, {file.stat().st_size / 1e9:.2f} GB of features:"
        )
        print(f"  the matrix product alone {product:.1f} s")
        for options in ([], ["--rerank"])[: 1 + args.rerank]:
            time, memory = measure("score", file, *options)
            print(
                f"  score {''.join(options)} {time:.1f} s ({time / product:.2f}x), {memory:.2f} GB"
            )


if __name__ == "__main__":
    main()
