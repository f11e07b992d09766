"""Checks of a data set as a whole: can it be scored, does it leak, is it all there?"""

import pyarrow as pa
import pyarrow.compute as pc

from scnet.console import warn
from scnet.data.prepare.layouts.records import Layout
from scnet.data.protocol import Retrieval, tracklets_of
from scnet.data.store import SPLITS
from scnet.errors import UserError, listing


def audit(index: pa.Table, layout: Layout, drawn_split: bool) -> bool:
    """Refuses or warns. Returns whether this is a benchmark with its published counts."""
    splits = {name: index.filter(pc.equal(index["split"], name)) for name in SPLITS}
    require_whole_labels(splits["train"], "training")
    for title, prefix in ("validation", "val_"), ("test", ""):
        query, gallery = splits[f"{prefix}query"], splits[f"{prefix}gallery"]
        if len(both := pa.concat_tables([query, gallery])):
            require_whole_labels(both, title)
            retrieval = Retrieval(query, gallery, layout.protocol)
            drawn = " (which `--test-share 0` does without)" if drawn_split else ""
            retrieval.require_matches(f"The {title} set{drawn}")
            report_copies(splits["train"], both, f"in both the training and the {title} set")
            if not retrieval.labels.keys() & {"camera", "tracklet"}:
                report_copies(query, gallery, f"among both the {title} queries and their gallery")
            if known := len(pc.unique(shared(splits["train"], both, "identity")["identity"])):
                warn(f"a leak: {known:,} identities are in both the training and the {title} set")
    return matches_published(splits | {"all": index}, layout)


def require_whole_labels(images: pa.Table, title: str) -> None:
    for name in "camera", "outfit", "tracklet":
        if 0 < images[name].null_count < len(images):
            blank = images.filter(images[name].is_null())["path"].to_pylist()
            raise UserError(
                f"{len(blank):,} of the {len(images):,} {title} images have no {name}. "
                f"Give it for all or for none:\n{listing(blank, 5)}"
            )


def shared(first: pa.Table, second: pa.Table, column: str) -> pa.Table:
    """The rows of `second` whose value `first` has too."""
    return second.filter(pc.is_in(second[column], first[column].combine_chunks()))


def report_copies(first: pa.Table, second: pa.Table, where: str) -> None:
    if len(copies := shared(first, second, "digest")):
        originals = first["path"].take(
            pc.index_in(copies["digest"], first["digest"].combine_chunks())
        )
        pairs = [f"{a} = {b}" for a, b in zip(originals, copies["path"], strict=True)]
        warn(f"a leak: {len(pairs):,} images are {where}:\n{listing(pairs, 5)}")


def matches_published(splits: dict[str, pa.Table], layout: Layout) -> bool:
    differences = []
    for name, published in layout.published.items():
        images, video = splits[name], layout.protocol.video
        found = (
            len(pc.unique(images["identity"])),
            len(tracklets_of(images)[0] if video else images),
        )
        titles = "identities", "tracklets" if video else "images"
        for what, ours, theirs in zip(titles, found, published, strict=True):
            if theirs not in (None, ours):
                differences.append(f"{name}: {ours:,} {what}, published {theirs:,}")
    if differences:
        warn(f"the counts differ from those of `{layout.name}`:\n{listing(differences, None)}")
    return bool(layout.published) and not differences
