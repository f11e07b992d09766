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

from scnet.data.prepare.label_names import candidates, match_names
from scnet.data.prepare.layouts.records import SPLIT_NAMES, Found, Layout, Problem, Record
from scnet.errors import UserError
from scnet.runtime.images import SUFFIXES
from scnet.storage.files import read_text

REQUIRED = ("path", "identity")
SEPARATORS = ",;\t|"
HEADER_WITHIN = 50
CONTROL = re.compile(r"[\x00-\x1f\u200b\ufeff]")
IMAGE_NAME = re.compile("|".join(map(re.escape, SUFFIXES)), re.IGNORECASE)

Rows = Iterator[tuple[str, list[str]]]
"""Where each row stands, and its cells. The header comes first."""


def keyword(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", cell.strip().lower())


def quoted(names: Sequence[str]) -> str:
    return " and ".join(f"`{name}`" for name in names)


def is_header(cells: Sequence[str], required: Sequence[str]) -> bool:
    return len(candidates(cells, required)) == len(required)


def csv_rows(path: Path, required: Sequence[str], encoding: str | None) -> Rows:
    text = read_text(path, encoding)
    for separator in SEPARATORS:
        reader = csv.reader(
            io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True
        )
        line = 1
        try:
            header = next(
                (c for c in islice(reader, HEADER_WITHIN) if is_header(c, required)), None
            )
            if header is None:
                continue
            yield f"line {reader.line_num}", header
            line = reader.line_num + 1
            for cells in reader:
                if reader.line_num > line and swallows_rows(cells, separator, len(header)):
                    raise csv.Error("a cell runs on over other rows")
                yield f"line {line}", cells
                line = reader.line_num + 1
            return
        except csv.Error as error:
            raise UserError(
                f'{path}, line {line}: {error}. Remove the `"` that opens it, or close the quote.'
            ) from None
    raise UserError(
        f"{path} is not a CSV file with the columns {quoted(required)}. "
        f"It begins: {text[:80].strip()!r}"
    )


def swallows_rows(cells: list[str], separator: str, columns: int) -> bool:
    """A note may have several lines. A stray quote makes a cell whose lines look like rows."""
    return any(
        line.count(separator) >= max(columns - 1, 1) or IMAGE_NAME.search(line)
        for cell in cells
        for line in cell.splitlines()[1:]
    )


def parquet_rows(path: Path, required: Sequence[str], encoding: str | None) -> Rows:
    try:
        table = pq.read_table(path)
        used = [
            name
            for names in candidates(table.column_names, Record._fields).values()
            for name in names
        ]
        columns = [
            column.cast(pa.string()).fill_null("").to_pylist()
            if name in used
            else [""] * len(table)
            for name, column in zip(table.column_names, table.columns, strict=True)
        ]
    except pa.ArrowException as error:
        raise UserError(f"{path} is not a Parquet table of labels: {error}") from None
    if not is_header(table.column_names, required):
        raise UserError(f"{path} needs the columns {quoted(required)}.")
    yield "header", table.column_names
    for number, cells in enumerate(zip(*columns, strict=True), 1):
        yield f"row {number}", list(cells)


def read(path: Path, encoding: str | None = None, required: Sequence[str] = REQUIRED) -> Found:
    rows = (parquet_rows if path.suffix.lower() == ".parquet" else csv_rows)(
        path, required, encoding
    )
    titles = [cell.strip() for cell in next(rows)[1]]
    meanings = {
        name: meaning for meaning, name in match_names(titles, Record._fields, path.name).items()
    }
    header, first_title = [meanings.get(title, "") for title in titles], titles[0].lower()
    spellings: dict[tuple[str, str], str] = {}

    for place, cells in rows:
        where, cells = f"{path.name}, {place}", [cell.strip() for cell in cells]
        if not any(cells) or (cells[0].lower() == first_title and is_header(cells, required)):
            continue
        row = {name: cell for name, cell in zip(header, cells, strict=False) if name and cell}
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
                spelling = label.casefold().removesuffix(".0")
                earlier = spellings.setdefault((name + owner, spelling), label)
                if earlier != label:
                    raise UserError(
                        f"{where}: the {name} {label!r} differs from {earlier!r} in letter case "
                        "or `.0` alone. Spell them alike if they are the same, or further apart."
                    )
            yield Record(**{"identity": "", **row, "split": split})  # type: ignore[arg-type]


LAYOUT = Layout("manifest", ("manifest.csv|manifest.tsv|manifest.parquet",), read)
