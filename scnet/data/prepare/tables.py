"""The rows of a CSV, Parquet or Excel table, as people save them."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from scnet.data.prepare.label_names import NAMES, candidates, plain
from scnet.errors import UserError, first_line
from scnet.runtime.images import SUFFIXES
from scnet.storage.files import read_text

COLUMNS = tuple(name for name in NAMES if name != "features")
SEPARATORS = ",;\t|"
HEADER_WITHIN = 50
IMAGE_NAME = re.compile("|".join(map(re.escape, SUFFIXES)), re.IGNORECASE)

type Rows = Iterator[tuple[str, list[str]]]
"""Where each row stands, and its cells. The header comes first."""


@dataclass(frozen=True)
class TableFormat:
    encoding: str | None = None
    columns: dict[str, str] = field(default_factory=dict)
    """The table's own name for a column, where it is none of the usual ones."""
    required: tuple[str, ...] = ("path", "identity")

    def __post_init__(self) -> None:
        if unknown := [name for name in self.columns if name not in COLUMNS]:
            raise UserError(f"`--columns` has `{unknown[0]}`. It takes: {', '.join(COLUMNS)}.")

    def titles(self, cells: Sequence[str]) -> list[str]:
        """With the columns that `columns` names renamed, and their rivals blanked."""
        meanings = {plain(title): meaning for meaning, title in self.columns.items() if title}
        rivals = {name for names in candidates(cells, self.columns).values() for name in names}
        return [meanings.get(plain(cell), "" if cell in rivals else cell.strip()) for cell in cells]

    def is_header(self, cells: Sequence[str]) -> bool:
        wanted = {*self.required, *(meaning for meaning, title in self.columns.items() if title)}
        return len(candidates(self.titles(cells), wanted)) == len(wanted)

    def lacking(self, path: Path, begins: object) -> UserError:
        wanted = {name: name for name in self.required} | self.columns
        names = " and ".join(f"`{title}`" for title in wanted.values() if title)
        return UserError(
            f"{path} is not a table with the columns {names}. It begins: {begins!r}. If they have "
            "other names, say so, as in `--columns path=photo,identity=who`."
        )

    def rows(self, path: Path) -> Rows:
        readers = {".parquet": parquet_rows, ".xlsx": excel_rows}
        return readers.get(path.suffix.lower(), csv_rows)(path, self)


def csv_rows(path: Path, table: TableFormat) -> Rows:
    text = read_text(path, table.encoding)
    for separator in SEPARATORS:
        reader = csv.reader(
            io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True
        )
        line = 1
        try:
            header = next((c for c in islice(reader, HEADER_WITHIN) if table.is_header(c)), None)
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
    raise table.lacking(path, text[:80].strip())


def swallows_rows(cells: list[str], separator: str, columns: int) -> bool:
    """A note may have several lines. A stray quote makes a cell whose lines look like rows."""
    return any(
        line.count(separator) >= max(columns - 1, 1) or IMAGE_NAME.search(line)
        for cell in cells
        for line in cell.splitlines()[1:]
    )


def parquet_rows(path: Path, table: TableFormat) -> Rows:
    try:
        content = pq.read_table(path)
        titles = table.titles(content.column_names)
        used = {name for names in candidates(titles, COLUMNS).values() for name in names}
        columns = [
            column.cast(pa.string()).fill_null("").to_pylist()
            if title in used
            else [""] * len(content)
            for title, column in zip(titles, content.columns, strict=True)
        ]
    except pa.ArrowException as error:
        raise UserError(f"{path} is not a Parquet table of labels: {error}") from None
    if not table.is_header(content.column_names):
        raise table.lacking(path, content.column_names)
    yield "header", content.column_names
    for number, cells in enumerate(zip(*columns, strict=True), 1):
        yield f"row {number}", list(cells)


def excel_rows(path: Path, table: TableFormat) -> Rows:
    from openpyxl import load_workbook

    try:
        sheets = {}
        for sheet in load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True):
            sheet.reset_dimensions()  # some programs state too few rows
            sheets[sheet.title] = [
                ["" if c is None else str(c) for c in row] for row in sheet.values
            ]
    except Exception as error:  # a damaged file can fail anywhere in zipfile or the XML parser
        raise UserError(f"{path} is not an Excel workbook: {first_line(error)}") from None
    headers = {
        name: found[0]
        for name, rows in sheets.items()
        if (found := [n for n, cells in enumerate(rows[:HEADER_WITHIN]) if table.is_header(cells)])
    }
    if not headers:
        raise table.lacking(path, next(iter(sheets.values()))[:2])
    if len(headers) > 1:
        raise UserError(
            f"{path} has tables on the sheets {', '.join(headers)}. Join them, with a `split`."
        )
    ((name, start),) = headers.items()
    yield from ((f"row {n}", cells) for n, cells in enumerate(sheets[name][start:], start + 1))
