"""Preparing a tree of MEVID's shape, beside only listing it and decoding the frames kept."""

import os
from argparse import ArgumentParser
from collections import deque
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.measuring import measure, seconds
from benchmarks.sets import decode, figures
from scnet.data.prepare import prepare
from scnet.data.prepare.ingest import worker_pool
from scnet.data.prepare.video import evenly_spaced

PARTS = {"train": (0, 104, 6338), "test": (200, 54, 1754)}
"""The first person's number, the people and the tracklets."""
KEPT = 16


def lay_mevid(root: Path, frames: int) -> list[Path]:
    """Returns the frames that will be kept. The others are links to a few files, to save disk."""
    drawn, kept = figures(200, "jpeg"), []
    length = frames // sum(tracklets for *_, tracklets in PARTS.values()) + 1
    for part, (first, people, tracklets) in PARTS.items():
        names, rows = list[str](), []
        for number in range(tracklets):
            person, outfit, camera = first + number % people, number % 5, number % 11
            (folder := root / f"bbox_{part}/{person:04d}").mkdir(parents=True, exist_ok=True)
            rows.append(
                f"{len(names):.9e} {len(names) + length - 1:.9e} {person} {outfit} {camera}"
            )
            own = [
                f"{person:04d}O{outfit:03d}C{camera:03d}T{number:03d}F{n:05d}.jpg"
                for n in range(length)
            ]
            for name in (chosen := evenly_spaced(own, KEPT)):
                kept.append(folder / name)
                kept[-1].write_bytes(drawn[len(kept) % len(drawn)].marked(name.encode()))
            for name in set(own).difference(chosen):
                os.link(kept[-1], folder / name)
            names += own
        (root / f"{part}_name.txt").write_text("\n".join(names))
        (root / f"track_{part}_info.txt").write_text("\n".join(rows))
    (root / "query_IDX.txt").write_text("\n".join(map(str, range(0, 1754, 5))))
    return kept


def list_and_decode(root: Path, kept: list[Path]) -> None:
    deque(os.walk(root), 0)
    with worker_pool() as pool:
        deque(pool.map(decode, kept, chunksize=512), 0)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=1_000_000)
    with TemporaryDirectory() as scratch:
        kept = lay_mevid(root := Path(scratch, "mevid"), parser.parse_args().frames)
        os.sync()
        least = seconds(lambda: list_and_decode(root, kept))
        cost = measure("prepare", root, Path(scratch, "store"), f"--frames={KEPT}")
        call = seconds(lambda: prepare(root, Path(scratch, "again"), frames=KEPT))
    print(f"listing, and decoding {len(kept):,} frames: {least:.1f} s")
    print(f"scnet prepare: {cost} ({cost.seconds / least:.2f}x); as a call: {call:.1f} s")


if __name__ == "__main__":
    main()
