"""From a data set on disk to a store. All bad input is met here."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from scnet.config.schema import Device
from scnet.console import say
from scnet.data.prepare.assign import assign_splits, without_useless_validation
from scnet.data.prepare.audit import audit
from scnet.data.prepare.find_masks import masks_beside, settle_scheme
from scnet.data.prepare.ingest import Findings, Reader, ingest
from scnet.data.prepare.label_names import JUNK, is_junk
from scnet.data.prepare.layouts import manifest, recognise
from scnet.data.prepare.layouts.records import Layout, Problem, Record, settle_problems
from scnet.data.prepare.mask_files import attach_masks
from scnet.data.prepare.near_copies import with_tracklets
from scnet.data.prepare.staging import check_target, staged
from scnet.data.prepare.tables import TableFormat
from scnet.data.prepare.video import frames_of, require_tracklet
from scnet.data.store import Store, fingerprint_of, write_index, write_shards
from scnet.errors import UserError, listing


def find_layout(
    sources: list[Path], name: str | None, pattern: str | None, table: TableFormat
) -> tuple[Layout, Path]:
    """The layout, whose reader takes the path that comes with it."""
    if len(sources) == 1 and sources[0].is_dir() and table.columns:
        sources = manifest.split_files(sources[0], table) or sources
    if len(sources) > 1:
        if not all(source.is_file() for source in sources):
            raise UserError(
                "Name one folder, or a table for each split. Give each set its own store."
            )
        return replace(
            manifest.LAYOUT, read=lambda _: manifest.read_tables(sources, table)
        ), sources[0]
    layout, start = recognise(sources[0], name, pattern)
    if layout is manifest.LAYOUT:
        return replace(layout, read=lambda path: manifest.read(path, table)), start
    if table.columns:
        raise UserError(f"`--columns` is for a manifest. Name that file, and not {start}.")
    return layout, start


def read_records(
    layout: Layout, start: Path, frames: int | None
) -> tuple[list[Record], list[Problem]]:
    records: dict[tuple[str, str | None], Record] = {}
    problems, junk = [], 0
    for item in frames_of(layout.read(start), frames):
        if isinstance(item, Problem):
            problems.append(item)
        elif not isinstance(item.identity, str):
            raise UserError(f"The layout gave {item.path} a label that is not text. Use str().")
        elif is_junk(item.identity):
            junk += 1
        elif records.setdefault((item.path, item.split), item) is not item:
            problems.append(Problem(item.path, "is listed twice"))
    if junk:
        say(f"{junk:,} images of identity {JUNK} are junk, and are not used")
    if not records:
        raise UserError(f"{start} has no usable images as `{layout.name}`.\n{listing(problems)}")
    remark = f"; {layout.remark}" if layout.remark else ""
    say(f"{len(records):,} images in {start}, in the layout `{layout.name}`{remark}")
    return list(records.values()), problems


def with_parsed_masks(
    root: Path, records: list[Record], parser: str, folder: Path, device: Device
) -> list[Record]:
    from scnet.data.prepare.parsing import parse_files  # brings in torch

    training = [record.path for record in records if record.split == "train"]
    masks, _ = parse_files(root, training, folder, parser, device)  # `ingest` lists the bad images
    return [record._replace(mask=masks.get(record.path)) for record in records]


def prepare(
    source: str | Path | Sequence[str | Path],
    store: str | Path,
    *,
    layout: str | None = None,
    pattern: str | None = None,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
    frames: int | None = None,
    video: bool = False,
    masks: str | Path | None = None,
    mask_scheme: str | None = None,
    parser: str | None = None,
    device: Device = "auto",
    test_share: float = 0.25,
    skip_bad: bool = False,
    overwrite: bool = False,
) -> Store:
    """What `scnet prepare` does."""
    if parser and (masks or mask_scheme):
        raise UserError(
            "`--parser` makes the masks, so give neither `--masks` nor `--mask-scheme`."
        )
    if frames is not None and frames < 1:
        raise UserError(f"`--frames` is {frames}, but must be 1 or more.")
    target = Path(store).resolve()
    check_target(target, overwrite)
    sources = [Path(source)] if isinstance(source, str | Path) else list(map(Path, source))
    kind, start = find_layout(sources, layout, pattern, TableFormat(encoding, dict(columns or {})))
    root = start.parent if start.is_file() else start
    records, problems = read_records(kind, start, frames)
    if video or frames:
        kind = replace(kind, protocol=replace(kind.protocol, video=True))
        for record in records:
            require_tracklet(record)
    drawn_split = any(record.split is None for record in records)
    records = assign_splits(records, test_share, kind.protocol.video)
    records = without_useless_validation(records, kind.protocol) if kind.guessed else records

    asked = bool(parser or masks or any(record.mask for record in records))
    if parser:
        folder = target.with_name(f"{target.name}.masks")
        records, mask_scheme = with_parsed_masks(root, records, parser, folder, device), "scnet"
    elif masks:
        records = attach_masks(root, records, Path(masks))
    records, scheme = (
        (records, settle_scheme(root, records, mask_scheme))
        if asked
        else masks_beside(root, records, mask_scheme)
    )

    with staged(target, overwrite) as draft:
        # A benchmark's protocol stays as published, so its near-copies are not looked for.
        reader, findings = Reader(str(root), scheme, not kind.published), Findings(problems)
        index, masks_digest = write_shards(draft, ingest(reader, records, findings))
        settle_problems(problems, len(index) + len(problems), skip_bad)
        index = with_tracklets(index, findings.thumbnails)
        header = {
            "fingerprint": fingerprint_of(index, kind.protocol, masks_digest),
            "protocol": kind.protocol.to_json(),
            "layout": kind.name,
            "mask_scheme": scheme,
            "skipped": [problem._asdict() for problem in problems],
            "as_published": audit(index, kind, drawn_split),
            "drawn_split": drawn_split,
        }
        write_index(draft, index, header)
    if scheme is None:
        say(
            f"There are no masks. SCNet and recolouring need them: `scnet parse {store}` adds them."
        )
    return Store(store)
