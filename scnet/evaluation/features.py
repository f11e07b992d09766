"""Scoring features that any program wrote to an .npz file."""

from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import pyarrow as pa
import torch

from scnet.data.protocol import Protocol, Retrieval
from scnet.device import explained
from scnet.errors import UserError
from scnet.evaluation.ranking import Scores, score
from scnet.runtime.hardware import keep_freed_memory

SIDES = ("query", "gallery")


def read_pairs(path: Path) -> dict[str, list[np.ndarray]]:
    """The query's and the gallery's array of each kind."""
    try:
        with path.open("rb") as raw, np.lib.npyio.NpzFile(raw, allow_pickle=False) as file:
            pairs = {}
            for kind in "features", "identity", "camera", "outfit":
                missing = [key for side in SIDES if (key := f"{side}_{kind}") not in file]
                if not missing:
                    pairs[kind] = [file[f"{side}_{kind}"] for side in SIDES]
                elif kind in ("features", "identity") or len(missing) == 1:
                    raise UserError(f"{path} lacks {missing[0]}. It holds: {', '.join(file)}.")
            return pairs
    except (ValueError, BadZipFile) as error:
        raise UserError(f"{path} is not an .npz file of plain arrays: {error}") from None


@explained("Scoring")
def score_file(path: Path, device: torch.device, rerank: bool = False) -> Scores:
    keep_freed_memory()
    labels = read_pairs(path)
    query, gallery = features = labels.pop("features")
    numeric = all(side.dtype.kind in "fiub" for side in features)
    if not numeric or query.ndim != 2 or query.shape[1:] != gallery.shape[1:]:
        raise UserError(
            f"The features must be numbers of shapes (Q, D) and (G, D), but are {query.dtype} "
            f"{query.shape} and {gallery.dtype} {gallery.shape}."
        )
    for kind, pair in labels.items():
        for side, values, vectors in zip(SIDES, pair, features, strict=True):
            if values.shape != (len(vectors),):
                raise UserError(f"{side}_{kind} has shape {values.shape}, not {(len(vectors),)}.")
    table = pa.table({kind: np.concatenate(pair) for kind, pair in labels.items()})
    retrieval = Retrieval(table[: len(query)], table[len(query) :], Protocol())
    retrieval.require_matches(str(path))
    return score(
        torch.from_numpy(query).to(device), torch.from_numpy(gallery).to(device), retrieval, rerank
    )
