"""A manifest: a table with a row for each image, or such a table for each split."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from scnet.data.prepare.label_names import is_junk, match_names, plain
from scnet.data.prepare.layouts.records import Found, Layout, Problem, Record, split_named
from scnet.data.prepare.tables import COLUMNS, TableFormat
from scnet.errors import UserError, listing

ENDINGS = (".csv", ".tsv", ".parquet", ".xlsx")
CONTROL = re.compile(r"[\x00-\x1f\u200b\ufeff]")
USUAL = TableFormat()

type Row = dict[str, str]


def split_in_name(file: Path) -> tuple[str, str] | None:
    """`people_val_query.csv` gives `people` and `val_query`."""
    words = re.split(r"[\W_]+", file.stem)
    for length in 2, 1:
        for at in reversed(range(len(words) - length + 1)):
            if split := split_named("_".join(words[at : at + length])):
                return "_".join(words[:at] + words[at + length :]), split
    return None


def split_files(folder: Path, table: TableFormat = USUAL) -> list[Path]:
    """The manifests in a folder that are named for splits, if there are several."""
    found = []
    for file in sorted(folder.iterdir()):
        if file.suffix.lower() in ENDINGS and file.name[0] not in ".~" and split_in_name(file):
            with suppress(UserError):
                next(table.rows(file))
                found.append(file)
    return found if len(found) > 1 else []


def read_rows(
    path: Path, table: TableFormat, split: str | None
) -> Iterator[tuple[str, Row] | Problem]:
    """`split` is the one in the file's name, which a column of splits overrides."""
    (_, first), *rows = table.rows(path)
    titles = table.titles(first)
    for number, title in enumerate(titles):
        values = (cells[number] for _, cells in rows if number < len(cells))
        if plain(title) in ("subset", "partition") and not any(map(split_named, values)):
            titles[number] = f"{title} (its values are no splits)"
    meanings = {name: meaning for meaning, name in match_names(titles, COLUMNS, path.name).items()}
    header = [meanings.get(title, "") for title in titles]
    needed = (*table.required, *(name for name in ("split", "dataset") if name in header))
    for place, cells in rows:
        where, cells = f"{path.name}, {place}", [cell.strip() for cell in cells]
        if not any(cells) or (plain(cells[0]) == plain(first[0]) and table.is_header(cells)):
            continue
        row = {name: cell for name, cell in zip(header, cells, strict=False) if name and cell}
        named = split_named(row["split"]) if "split" in row else split
        if any(cells[len(header) :]):
            yield Problem(where, f"has {len(cells)} cells under a header of {len(header)}")
        elif missing := [name for name in needed if name not in row]:
            yield Problem(where, f"has no {missing[0]}")
        elif odd := [cell for cell in row.values() if CONTROL.search(cell)]:
            yield Problem(where, f"has a control character in {odd[0]!r}")
        elif "split" in row and not named:
            yield Problem(
                where, f"has split {row['split']!r}, not train, val, test, query or gallery"
            )
        else:
            yield where, row | {"split": named or ""}


def read_tables(files: Sequence[Path], table: TableFormat) -> Found:
    """Several files each hold the split that their names give, and lie in one folder."""
    named = {file: split_in_name(file) if len(files) > 1 else None for file in files}
    if len(files) > 1 and (
        not all(named.values()) or len({(f.parent, n and n[0]) for f, n in named.items()}) > 1
    ):
        raise UserError(
            "Name the tables of one data set. They must lie in one folder, with names that differ "
            f"in the split alone, such as train.csv and query.csv. Found:\n{listing(files)}"
        )
    items = [
        item for file, name in named.items() for item in read_rows(file, table, name and name[1])
    ]
    several = len({item[1].get("dataset") for item in items if not isinstance(item, Problem)}) > 1
    spellings: dict[tuple[str, ...], str] = {}
    for item in items:
        yield item if isinstance(item, Problem) else as_record(*item, spellings, several)


def as_record(
    where: str, row: Row, spellings: dict[tuple[str, ...], str], several_sets: bool
) -> Record:
    for name in row.keys() & {"path", "mask"}:
        row[name] = row[name].replace("\\", "/").removeprefix("./")
    for name in (
        name for name in ("dataset", "identity", "camera", "outfit", "tracklet") if name in row
    ):
        row[name] = label = unicodedata.normalize("NFC", row[name])
        dataset = row.get("dataset", "") if name != "dataset" else ""
        owner = row.get("identity", "") if name == "outfit" else ""
        earlier = spellings.setdefault(
            (name, dataset, owner, label.casefold().removesuffix(".0")), label
        )
        if earlier != label:
            raise UserError(
                f"{where}: the {name} {label!r} differs from {earlier!r} in letter case "
                "or `.0` alone. Spell them alike if they are the same, or further apart."
            )
    dataset = row.pop("dataset", "")
    for name in row.keys() & {"identity", "camera", "tracklet"} if several_sets else ():
        row[name] = (
            row[name] if name == "identity" and is_junk(row[name]) else f"{dataset}/{row[name]}"
        )
    return Record(**{"identity": "", **row, "split": row["split"] or None})  # type: ignore[arg-type]


def read(source: Path, table: TableFormat = USUAL) -> Found:
    if source.is_file():
        return read_tables([source], table)
    return read_tables(split_files(source, table), table)


LAYOUT = Layout("manifest", ("|".join(f"manifest{ending}" for ending in ENDINGS),), read)
