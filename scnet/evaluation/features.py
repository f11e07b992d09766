"""Scoring features that any program wrote to an .npz or a .mat file."""

import json
import re
from decimal import Decimal, InvalidOperation
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch

from scnet.console import say
from scnet.data.prepare.label_names import JUNK, match_names
from scnet.data.protocol import Protocol, Retrieval
from scnet.device import explained
from scnet.errors import UserError, first_line
from scnet.evaluation.ranking import Scores, score
from scnet.runtime.cpu import keep_freed_memory

SIDES = ("query", "gallery")
KINDS = ("features", "identity", "camera", "outfit", "tracklet")
PROTOCOL = "protocol"
"""The array in which `scnet evaluate` notes a benchmark's own rules."""


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    with path.open("rb") as file:
        try:
            if path.suffix.lower() != ".mat":
                with np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
                    return {
                        key: arrays[key] for key in arrays if side_and_name(key) or key == PROTOCOL
                    }
            from scipy.io import loadmat

            return {key: array for key, array in loadmat(file).items() if side_and_name(key)}
        except Exception as error:  # a damaged file can fail anywhere in zipfile, zlib or numpy
            raise UserError(
                f"{path} is not an .npz file of plain arrays, nor a .mat file up to version 7: "
                + first_line(error)
            ) from None


def side_and_name(key: str) -> tuple[str, str] | None:
    """`q_camids` is the query's `camids`."""
    if match := re.fullmatch(r"(query|gallery|[qg](?=_|f$))_?(.+)", key, re.IGNORECASE):
        return SIDES[match[1][0].lower() == "g"], match[2]
    return None


def read_pairs(arrays: dict[str, np.ndarray], path: Path) -> dict[str, list[np.ndarray]]:
    """The query's and the gallery's array of each kind."""
    found = {}
    for side in SIDES:
        keys = {cut[1]: key for key in arrays if (cut := side_and_name(key)) and cut[0] == side}
        for kind, name in match_names(keys, KINDS, f"the {side} of {path.name}").items():
            found[f"{side}_{kind}"] = arrays[keys[name]]
    pairs = {}
    for kind in KINDS:
        missing = [key for side in SIDES if (key := f"{side}_{kind}") not in found]
        if not missing:
            pairs[kind] = [found[f"{side}_{kind}"] for side in SIDES]
        elif kind in ("features", "identity") or len(missing) == 1:
            raise UserError(f"{path} lacks {missing[0]}. It holds: {', '.join(arrays)}.")
    return pairs


def joined_labels(kind: str, pair: list[np.ndarray], counts: list[int]) -> np.ndarray:
    """Both sides' labels as text, with equal numbers spelled alike: 1, 1.0 and "1"."""
    for side, values, count in zip(SIDES, pair, counts, strict=True):
        if values.shape not in ((count,), (1, count), (count, 1)):
            raise UserError(f"{side}_{kind} has shape {values.shape}, not {(count,)}.")
        if values.dtype.kind not in "biufSU":
            raise UserError(f"{side}_{kind} must hold numbers or text, not {values.dtype}.")
    is_text = [values.dtype.kind in "SU" for values in pair]
    pair = [np.char.decode(v, errors="replace") if v.dtype.kind == "S" else v for v in pair]
    text = np.char.strip(
        np.concatenate(
            [(v.astype(int) if v.dtype == bool else v).ravel().astype(str) for v in pair]
        )
    )
    if all(is_text) and kind == "identity":  # as in a manifest, `007` and `7` are two people
        return text
    spellings, places = np.unique(text, return_inverse=True)
    try:
        numbers = [Decimal(spelling) for spelling in spellings.tolist()]
    except InvalidOperation:
        if all(is_text):
            return text
        raise UserError(
            f"One of query_{kind} and gallery_{kind} holds numbers, and the other text such as "
            f"`{spellings[-1]}`. Write both alike."
        ) from None
    if not all(number.is_finite() for number in numbers):
        raise UserError(f"Some images have no {kind} (NaN). Give it for all or for none.")
    return np.array([f"{number.normalize() + 0:f}" for number in numbers])[places]


@explained("Scoring")
@keep_freed_memory()
def score_file(path: Path, device: torch.device, rerank: bool = False) -> Scores:
    labels, protocol = read_pairs(arrays := read_arrays(path), path), Protocol()
    if PROTOCOL in arrays:
        try:
            protocol = Protocol.from_json(json.loads(str(arrays[PROTOCOL])))
        except (ValueError, TypeError, KeyError):
            raise UserError(
                f"`{PROTOCOL}` in {path} is not one that scnet wrote. Remove it."
            ) from None
    del arrays
    query, gallery = features = labels.pop("features")
    numeric = all(side.dtype.kind in "fiub" for side in features)
    if not numeric or query.ndim != 2 or query.shape[1:] != gallery.shape[1:]:
        raise UserError(
            f"The features must be numbers of shapes (Q, D) and (G, D), but are {query.dtype} "
            f"{query.shape} and {gallery.dtype} {gallery.shape}."
        )
    counts = [len(query), len(gallery)]
    columns = {kind: joined_labels(kind, pair, counts) for kind, pair in labels.items()}
    table, kept = pa.table(columns), columns["identity"] != JUNK
    tables = [table[: len(query)], table[len(query) :]]
    if not kept.all():
        say(f"{np.count_nonzero(~kept):,} images of identity {JUNK} are junk, and are not used")
        for side, rows in enumerate(np.split(kept, [len(query)])):
            tables[side], features[side] = tables[side].filter(rows), features[side][rows]
    retrieval = Retrieval(tables[0], tables[1], protocol)
    retrieval.require_matches(str(path))
    on_device = [torch.from_numpy(np.ascontiguousarray(x, np.float32)).to(device) for x in features]
    return score(on_device[0], on_device[1], retrieval, rerank)
