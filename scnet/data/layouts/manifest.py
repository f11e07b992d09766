"""A manifest: a CSV or Parquet table with a row for each image."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from charset_normalizer import from_bytes

from scnet.console import warn
from scnet.data.layouts.records import SPLIT_NAMES, Found, Layout, Problem, Record
from scnet.errors import UserError

REQUIRED = ("path", "identity")
SEPARATORS = ",;\t|"
HEADER_WITHIN = 50
CONTROL = re.compile(r"[\x00-\x1f\u200b\ufeff]")

Rows = Iterator[tuple[str, list[str]]]
"""Where each row stands, and its cells. The header comes first."""


def keyword(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", cell.strip().lower())


def quoted(names: Sequence[str]) -> str:
    return " and ".join(f"`{name}`" for name in names)


def csv_rows(path: Path, required: Sequence[str]) -> Rows:
    text = str(from_bytes(path.read_bytes()).best() or "")
    for separator in SEPARATORS:
        reader = csv.reader(
            io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True
        )
        try:
            for cells in islice(reader, HEADER_WITHIN):
                if set(required) <= set(map(keyword, cells)):
                    yield f"line {reader.line_num}", cells
                    yield from ((f"line {reader.line_num}", cells) for cells in reader)
                    return
        except csv.Error as error:
            raise UserError(f"{path}, line {reader.line_num}: {error}") from None
    raise UserError(
        f"{path} is not a CSV file with the columns {quoted(required)}. "
        f"It begins: {text[:80].strip()!r}"
    )


def parquet_rows(path: Path, required: Sequence[str]) -> Rows:
    try:
        table = pq.read_table(path)
        table = table.select(
            [name for name in table.column_names if keyword(name) in Record._fields]
        )
        columns = [column.cast(pa.string()).fill_null("").to_pylist() for column in table.columns]
    except pa.ArrowException as error:
        raise UserError(f"{path} is not a Parquet table of labels: {error}") from None
    if not set(required) <= set(map(keyword, table.column_names)):
        raise UserError(f"{path} needs the columns {quoted(required)}.")
    yield "header", table.column_names
    for number, cells in enumerate(zip(*columns, strict=True), 1):
        yield f"row {number}", list(cells)


def read(path: Path, required: Sequence[str] = REQUIRED) -> Found:
    rows = (parquet_rows if path.suffix.lower() == ".parquet" else csv_rows)(path, required)
    header = [keyword(cell) for cell in next(rows)[1]]
    if repeated := [name for name in Record._fields if header.count(name) > 1]:
        raise UserError(f"{path} has the column `{repeated[0]}` twice. Keep one.")
    if unused := [name for name in header if name and name not in Record._fields]:
        warn(f"columns not used: {', '.join(unused)} (known: {', '.join(Record._fields)})")
    spellings: dict[tuple[str, str], str] = {}

    for place, cells in rows:
        where, cells = f"{path.name}, {place}", [cell.strip() for cell in cells]
        if not any(cells) or (cells[0].lower() == header[0] and [*map(keyword, cells)] == header):
            continue
        row = {
            n: cell for n, cell in zip(header, cells, strict=False) if cell and n in Record._fields
        }
        needed = (*required, "split") if "split" in header else required
        split = SPLIT_NAMES.get(keyword(row.get("split", "")))
        if any(cells[len(header) :]):
            yield Problem(where, f"has {len(cells)} cells under a header of {len(header)}")
        elif missing := [name for name in needed if name not in row]:
            yield Problem(where, f"has no {missing[0]}")
        elif odd := [cell for cell in row.values() if CONTROL.search(cell)]:
            yield Problem(where, f"has a control character in {odd[0]!r}")
        elif "split" in row and not split:
            yield Problem(
                where, f"has split {row['split']!r}, not train, val, test, query or gallery"
            )
        else:
            for name in row.keys() & {"path", "mask"}:
                row[name] = row[name].replace("\\", "/").removeprefix("./")
            for name in row.keys() - {"path", "mask", "split"}:
                row[name] = label = unicodedata.normalize("NFC", row[name])
                owner = row.get("identity", "") if name == "outfit" else ""
                earlier = spellings.setdefault((name + owner, label.casefold()), label)
                if earlier != label:
                    raise UserError(
                        f"{where}: the {name} {label!r} differs from {earlier!r} in letter case "
                        "alone. Spell them alike if they are the same, or else further apart."
                    )
            yield Record(**{"identity": "", **row, "split": split})  # type: ignore[arg-type]


LAYOUT = Layout("manifest", ("manifest.csv|manifest.tsv|manifest.parquet",), read)
