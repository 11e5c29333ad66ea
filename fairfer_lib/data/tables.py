"""The one table reader: CSV, TSV, xlsx or Parquet in, trimmed text with the file's row numbers out."""

import csv
import io
import itertools
import re
import unicodedata
import zipfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from bs4 import UnicodeDammit

from fairfer_lib._utils.containers import as_series, check_same_order
from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.missing import is_missing
from fairfer_lib._utils.wording import counted, refuse_all, some_of

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet")
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\u2060\x1a\0"))
_HEADER_WITHIN = 50

Row = tuple[int, list[str]]


@dataclass
class Table:
    """Text or NA under lower-case column names, indexed by the row numbers that a user sees in the file."""

    path: Path
    cells: pd.DataFrame
    notes: list[str] = field(default_factory=list)

    def note(self, sentence: str) -> None:
        self.notes.append(f"{self.path.name}: {sentence}")

    def require(self, *names: str) -> None:
        if absent := [name for name in names if name not in self.cells]:
            raise InputError(
                f"{self.path} has no column named {' or '.join(absent)}. "
                f"Its columns: {some_of(self.cells.columns, 20)}."
            )

    def refuse(self, rows: pd.Series, column: str, cause: str) -> None:
        """Raise one error for the cells of ``column`` that the mask ``rows`` picks, if there are any."""
        values = self.cells.loc[rows, column].items()
        refuse_all(
            f"{self.path}, column '{column}': {cause}",
            [f"row {row}: {'no value' if pd.isna(value) else repr(value[:60])}" for row, value in values],
        )


def read_text(path: Path) -> str:
    """The text of a file in UTF-8, UTF-16 or the Western Windows encoding."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    return UnicodeDammit(content or b"\n", user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""


def read_table(path: Path, known_columns: Collection[str]) -> Table:
    """Read a table. ``known_columns`` tell its header from any title above it, and its sheet from others."""
    table = Table(path, pd.DataFrame())
    suffix = path.suffix.lower()
    if suffix in (".xls", ".ods", ".numbers"):
        raise InputError(f"{path}: {suffix} files cannot be read. Save the table as .xlsx or CSV.")
    if suffix == ".parquet":
        rows = _parquet_rows(table)
    elif suffix in (".xlsx", ".xlsm"):
        rows = _workbook_rows(table, known_columns)
    else:
        rows = _text_rows(path, known_columns)
    rows = [row for row in rows if any(row[1])]
    start = 0 if suffix == ".parquet" else _find_header(rows, known_columns)[1]
    if len(rows) <= start + 1:
        raise InputError(f"{path} has no rows below a header.")
    if start:
        table.note(f"the header is row {rows[start][0]}; {counted(start, 'row')} above it went unread.")
    _fill(table, rows[start][1], rows[start + 1 :])
    return table


def from_columns(columns: pd.DataFrame | Mapping[Any, Any], source: Path) -> Table:
    """The table that a file of these columns would give. Rows count from 1."""
    check_same_order(**{str(name): values for name, values in columns.items()})
    header = [str(name) for name in columns]
    series = [as_series(values, f"{source}: {name}") for name, values in columns.items()]
    if len(set(map(len, series))) > 1:
        lengths = some_of((f"{name} {len(each):,}" for name, each in zip(header, series, strict=True)), 20)
        raise InputError(f"{source}: the columns differ in length ({lengths}).")
    texts = [map(_text, each.astype(object).where(each.notna(), None)) for each in series]
    table = Table(source, pd.DataFrame())
    _fill(table, header, [(row, list(cells)) for row, cells in enumerate(zip(*texts, strict=True), 1)])
    return table


def column_name(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", cell.strip("#*:' ").lower())


def _text(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    text = str(value)
    if not text.isascii() or "\x1a" in text or "\0" in text:
        text = text.translate(_INVISIBLE)
    text = text.strip()
    # The wrapper with which people keep a spreadsheet from reading 3-9 as a date.
    return text[2:-1] if text.startswith('="') and text.endswith('"') else text


def _find_header(rows: Sequence[Row], known: Collection[str]) -> tuple[tuple[int, int], int]:
    """How much the likeliest row looks like a header (known names, then width), and its position."""
    names = [set(map(column_name, cells)) - {""} for _, cells in rows[:_HEADER_WITHIN]]
    scores = [(len(row.intersection(known)), len(row)) for row in names] or [(0, 0)]
    return max(scores), scores.index(max(scores))


def _text_rows(path: Path, known: Collection[str]) -> list[Row]:
    content = read_text(path).encode()

    def split(delimiter: str, strict: bool) -> Iterator[Row]:
        lines = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8", newline="")
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        number = 1
        try:
            for cells in reader:
                # An unclosed quote swallows the rows below it into one cell.
                if strict and number < reader.line_num and _holds_rows(cells, delimiter):
                    raise csv.Error("a quotation mark is never closed")
                yield number, [_text(cell) for cell in cells]
                number = reader.line_num + 1
        except csv.Error as error:
            if strict:
                raise InputError(f"{path}, row {number}: {error}.") from None

    def fit(delimiter: str) -> tuple[int, int]:
        return _find_header(list(itertools.islice(split(delimiter, False), _HEADER_WITHIN)), known)[0]

    return list(split(max(",;\t|", key=fit), True))


def _holds_rows(cells: list[str], delimiter: str) -> bool:
    lines = [line for cell in cells for line in cell.splitlines()[1:]]
    return any(line.count(delimiter) >= max(len(cells) - 1, 1) for line in lines)


def _workbook_rows(table: Table, known: Collection[str]) -> list[Row]:
    # Imported here because it is slow to import, and most runs read no workbook.
    import openpyxl

    try:
        workbook = openpyxl.load_workbook(table.path, data_only=True)
        formulas = openpyxl.load_workbook(table.path)
    except (OSError, KeyError, ValueError, SyntaxError, zipfile.BadZipFile) as error:
        raise InputError(f"{table.path} cannot be opened as an xlsx workbook: {error}") from None
    sheets = {sheet.title: _sheet_rows(sheet) for sheet in workbook.worksheets}
    sheets = {title: rows for title, rows in sheets.items() if rows}
    if not sheets:
        return []
    fits = {title: _find_header(rows, known)[0][0] for title, rows in sheets.items()}
    best = [title for title in sheets if fits[title] == max(fits.values())]
    best = [title for title in best if workbook[title].sheet_state == "visible"] or best
    if len(best) > 1:
        raise InputError(f"{table.path}: any of the sheets {some_of(best)} could be the table. Keep one.")
    if len(sheets) > 1:
        table.note(f"only the sheet '{best[0]}' was read, of {some_of(sheets)}.")
    values = workbook[best[0]]
    refuse_all(
        f"{table.path} has formulas with no saved result. Open and save it, or store them as text",
        [
            f"cell {cell.coordinate}: {cell.value}"
            for cell in itertools.chain.from_iterable(formulas[best[0]].iter_rows())
            if cell.data_type == "f" and (saved := values[cell.coordinate]).value is None
            if saved.data_type == "n"
        ],
    )
    return sheets[best[0]]


def _sheet_rows(sheet: Any) -> list[Row]:
    grid = [[_text(value) for value in row] for row in sheet.iter_rows(values_only=True)]
    # A label merged down a column is seen on every row, but stored only on the first.
    for merged in sheet.merged_cells.ranges:
        for row in grid[merged.min_row : merged.max_row]:
            row[merged.min_col - 1] = grid[merged.min_row - 1][merged.min_col - 1]
    return [(number, cells) for number, cells in enumerate(grid, 1) if any(cells)]


def _parquet_rows(table: Table) -> list[Row]:
    try:
        schema = pq.read_schema(table.path)
        nested = [column.name for column in schema if pa.types.is_nested(column.type)]
        flat = [name for name in schema.names if name not in nested and not name.startswith("__index_")]
        columns = pq.read_table(table.path, columns=flat).to_pydict()
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{table.path} cannot be opened as Parquet: {error}") from None
    if unread := [name for name in nested if name != "embedding"]:
        table.note(f"left out columns that hold lists or records: {some_of(unread)}.")
    # A row of nulls is still a row here: it may stand beside an embedding.
    records = zip(*columns.values(), strict=True)
    return [(0, flat), *((row, [_text(v) or "NA" for v in values]) for row, values in enumerate(records, 1))]


def _fill(table: Table, header: list[str], rows: list[Row]) -> None:
    names = [unicodedata.normalize("NFC", column_name(cell)) for cell in header]
    names = ["" if name.startswith("unnamed:") else name for name in names]
    if twice := sorted({name for name in names if name and names.count(name) > 1}):
        raise InputError(f"{table.path} has more than one column named {some_of(twice)}. Rename or remove.")
    if repeats := [number for number, cells in rows if cells == header]:
        table.note(f"skipped the repeated header on row {some_of(repeats)}.")
        rows = [row for row in rows if row[1] != header]
    width = len(names)
    refuse_all(
        f"{table.path} has rows with more cells than its header's {width}. Quote cells that hold a separator",
        [f"row {number}: {some_of(cells, 12)}" for number, cells in rows if any(cells[width:])],
    )
    if short := [number for number, cells in rows if any(names[len(cells) :])]:
        table.note(f"the last cells are absent from row {some_of(short)}, and count as missing.")
    columns = {}
    for position, name in enumerate(names):
        cells = [row[position] if position < len(row) else "" for _, row in rows]
        if name:
            columns[name] = [None if is_missing(cell) else cell for cell in cells]
        elif any(cells):
            table.note(f"left out column {position + 1}, which has no name.")
    table.cells = pd.DataFrame(columns, index=[number for number, _ in rows])
