"""From a data set on disk to a store. All bad input is met here."""

from contextlib import suppress
from pathlib import Path

from scnet.config.schema import Device
from scnet.console import say
from scnet.data.prepare.assign import assign_splits
from scnet.data.prepare.audit import audit
from scnet.data.prepare.ingest import Findings, Reader, ingest
from scnet.data.prepare.label_names import JUNK
from scnet.data.prepare.layouts import manifest, recognise
from scnet.data.prepare.layouts.records import Problem, Record, settle_problems
from scnet.data.prepare.mask_files import attach_masks
from scnet.data.prepare.masks import read_indices
from scnet.data.prepare.near_copies import with_tracklets
from scnet.data.prepare.scheme_check import choose_scheme
from scnet.data.prepare.staging import check_target, staged
from scnet.data.prepare.walk import MASK_FOLDERS, child, holds_masks
from scnet.data.store import Store, write_index, write_shards
from scnet.errors import UserError, listing
from scnet.runtime.images import BadFileError, read_file

SCHEME_SAMPLE = 200


def settle_scheme(root: Path, records: list[Record], stated: str | None) -> str | None:
    """None for a set with no masks."""
    paths = [record.mask for record in records if record.mask]
    if not paths:
        return None
    sample = []
    for path in paths[:: -(-len(paths) // SCHEME_SAMPLE)]:
        with suppress(BadFileError):  # listed with all the others when it is ingested
            labels = read_indices(read_file(root / path))
            stride = -(-max(labels.shape) // 256)
            sample.append(labels[::stride, ::stride].copy())
    return choose_scheme(sample, stated) if sample else stated or "scnet"


def without_junk(records: list[Record]) -> list[Record]:
    kept = [record for record in records if record.identity.removesuffix(".0") != JUNK]
    if junk := len(records) - len(kept):
        say(f"{junk:,} images of identity {JUNK} are junk, and are not used")
    return kept


def without_repeats(records: list[Record], problems: list[Problem]) -> list[Record]:
    first: dict[tuple[str, str | None], Record] = {}
    for record in records:
        if first.setdefault((record.path, record.split), record) is not record:
            problems.append(Problem(record.path, "is listed twice"))
    return list(first.values())


def own_masks(root: Path) -> Path | None:
    folders = filter(None, (child(root, name) for name in MASK_FOLDERS))
    return next(filter(holds_masks, folders), None)


def with_parsed_masks(
    root: Path, records: list[Record], parser: str, folder: Path, device: Device
) -> list[Record]:
    from scnet.data.prepare.parsing import parse_files  # brings in torch

    training = [record.path for record in records if record.split == "train"]
    masks, _ = parse_files(root, training, folder, parser, device)  # `ingest` lists the bad images
    return [record._replace(mask=masks.get(record.path)) for record in records]


def prepare(
    source: str | Path,
    store: str | Path,
    *,
    layout: str | None = None,
    masks: str | Path | None = None,
    mask_scheme: str | None = None,
    parser: str | None = None,
    device: Device = "auto",
    encoding: str | None = None,
    test_share: float = 0.25,
    skip_bad: bool = False,
    overwrite: bool = False,
) -> Store:
    """What `scnet prepare` does."""
    if parser and (masks or mask_scheme):
        raise UserError(
            "`--parser` makes the masks, so give neither `--masks` nor `--mask-scheme`."
        )
    target = Path(store).resolve()
    check_target(target, overwrite)
    kind, start = recognise(Path(source), layout)
    root = start.parent if start.is_file() else start
    records: list[Record] = []
    problems: list[Problem] = []
    for item in manifest.read(start, encoding) if kind is manifest.LAYOUT else kind.read(start):
        records.append(item) if isinstance(item, Record) else problems.append(item)
    records = without_junk(records)
    if not records:
        raise UserError(f"{start} has no usable images as `{kind.name}`.\n{listing(problems)}")
    remark = f"; {kind.remark}" if kind.remark else ""
    say(f"{len(records):,} images in {start}, in the layout `{kind.name}`{remark}")
    drawn_split = records[0].split is None
    records = assign_splits(without_repeats(records, problems), test_share)

    if parser:
        folder = target.with_name(f"{target.name}.masks")
        records, mask_scheme = with_parsed_masks(root, records, parser, folder, device), "scnet"
    elif masks:
        records = attach_masks(root, records, Path(masks))
    elif not any(r.mask for r in records) and (own := own_masks(root)):
        say(f"masks are taken from {own}")
        records = attach_masks(root, records, own)
    scheme = settle_scheme(root, records, mask_scheme)

    with staged(target, overwrite) as draft:
        # A benchmark's protocol stays as published.
        reader, findings = Reader(str(root), scheme, not kind.published), Findings(problems)
        index, masks_digest = write_shards(draft, ingest(reader, records, findings))
        settle_problems(problems, len(index) + len(problems), skip_bad)
        index = with_tracklets(index, findings.thumbnails)
        skipped = [problem._asdict() for problem in problems]
        notes: dict[str, object] = {"layout": kind.name, "mask_scheme": scheme, "skipped": skipped}
        notes |= {"as_published": audit(index, kind, drawn_split), "drawn_split": drawn_split}
        write_index(draft, index, masks_digest, kind.protocol, notes)
    if scheme is None:
        say("There are no masks, so this store trains `baseline`. For SCNet, add `--parser`.")
    return Store(store)
