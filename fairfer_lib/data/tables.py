"""The one table reader: a file or columns in hand in, trimmed text with the file's row numbers out."""

import csv
import io
import itertools
import json
import re
import statistics
import unicodedata
import zipfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from bs4 import UnicodeDammit

from fairfer_lib._utils.containers import as_series, check_same_order
from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.missing import is_missing
from fairfer_lib._utils.wording import counted, refuse_all, some_of
from fairfer_lib.data.file_kinds import looks_like_image, other_kind

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet")
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\u2060"))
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
            [
                f"row {row}: {'no value' if pd.isna(value) else repr(str(value)[:60])}"
                for row, value in values
            ],
        )


def read_text(path: Path, notes: list[str]) -> str:
    """The text of a file in UTF-8 or, with a note, in UTF-16 or the Western Windows encoding."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if kind := other_kind(path):
        raise InputError(f"{path} is {kind}.")
    if looks_like_image(path):
        raise InputError(f"{path} is one image. Give a folder of images, or a table that lists them.")
    decoded = UnicodeDammit(content or b"\n", user_encodings=["utf-8", "windows-1252"])
    text, encoding = decoded.unicode_markup or "", str(decoded.original_encoding)
    if "\0" in text or not encoding.startswith(("utf", "windows-1252")):
        raise InputError(f"{path} is not text in a known encoding. Save it as CSV, in UTF-8.")
    if encoding == "windows-1252":
        _refuse_two_encodings(path, content)
    if encoding != "utf-8":
        notes.append(f"{path.name}: it is not UTF-8, and was read as {encoding}.")
    return text


def _refuse_two_encodings(path: Path, content: bytes) -> None:
    """Rows pasted from elsewhere would give one group two spellings, whichever encoding were chosen."""
    lines = {n: line for n, line in enumerate(content.splitlines(), 1) if not line.isascii()}
    others = [n for n, line in lines.items() if line.decode(errors="ignore").encode() != line]
    if len(others) < len(lines):
        raise InputError(f"{path} is in UTF-8, except for row {some_of(others)}. Retype, and save as UTF-8.")


def read_table(
    path: Path, known_columns: Collection[str], *, headless: Sequence[str] = (), n_rows: int | None = None
) -> Table:
    """Read a table. ``known_columns`` tell its header from any title above it, and its sheet from others.

    ``headless`` names the columns of a layout that is also published with no header. Empty rows are skipped,
    unless counting them is what gives the ``n_rows`` that the table should have.
    """
    table = Table(path, pd.DataFrame())
    suffix = path.suffix.lower()
    if suffix in (".xls", ".ods", ".numbers"):
        raise InputError(f"{path}: {suffix} files cannot be read. Save the table as .xlsx or CSV.")
    if suffix in (".parquet", ".json", ".jsonl"):
        columns = _parquet_columns(table) if suffix == ".parquet" else _json_columns(table)
        filled = from_columns(columns, path)
        return Table(path, filled.cells, table.notes + filled.notes)
    every = (_workbook_rows if suffix in (".xlsx", ".xlsm") else _text_rows)(table, known_columns)
    rows = [row for row in every if any(row[1])]
    start = _find_header(rows, known_columns)
    if headless and rows and not _known(rows[start], known_columns):
        rows, start = [(0, list(headless)), *rows], 0
    if len(rows) <= start + 1:
        raise InputError(f"{path} has no rows below a header.")
    (number, header), body = rows[start], rows[start + 1 :]
    if start:
        table.note(f"the header is row {number}; {counted(start, 'row')} above it went unread.")
    # A blank line may be a slip, but a row of empty cells is how an image with no labels is written.
    with_empty = [row for row in every if row[0] > number and row[1]]
    if len(body) < len(with_empty) == n_rows:
        table.note(f"read {counted(n_rows - len(body), 'empty row')} as images with no labels.")
        body = with_empty
    _fill(table, header, body)
    return table


def from_columns(columns: pd.DataFrame | Mapping[Any, Any], source: Path) -> Table:
    """The table that a file of these columns would give. Rows count from 1."""
    check_same_order(**{str(name): values for name, values in columns.items()})
    header = [_text(name) for name in columns]
    series = [as_series(values, f"{source}: {name}") for name, values in columns.items()]
    if len(set(map(len, series))) > 1:
        lengths = some_of((f"{name} {len(each):,}" for name, each in zip(header, series, strict=True)), 20)
        raise InputError(f"{source}: the columns differ in length ({lengths}).")
    if not series or series[0].empty:
        raise InputError(f"{source} has no labels.")
    table = Table(source, pd.DataFrame())
    _set_cells(table, header, list(map(_texts, series)), range(1, len(series[0]) + 1))
    return table


def _texts(column: pd.Series) -> list[str]:
    codes, distinct = pd.factorize(column)
    return np.array([*map(_text, distinct.tolist()), ""], object)[codes].tolist()


def column_name(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", unicodedata.normalize("NFC", cell).strip("#*:' ").lower())


def _text(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    text = str(value)
    if not text.isascii():
        text = text.translate(_INVISIBLE)
    text = text.strip()
    # The wrapper with which people keep a spreadsheet from reading 3-9 as a date.
    return text[2:-1] if text.startswith('="') and text.endswith('"') else text


def _known(row: Row, known: Collection[str]) -> int:
    return len(set(map(column_name, row[1])).intersection(known))


def _width(row: Row) -> int:
    return max((position for position, cell in enumerate(row[1], 1) if cell), default=0)


def _find_header(rows: Sequence[Row], known: Collection[str]) -> int:
    """The header's position: the first row, unless that is plainly a title.

    Titles are narrower than the row with most known names or, if no row has any, one cell above wider rows.
    """
    rows = rows[:_HEADER_WITHIN]
    names, widths = [_known(row, known) for row in rows], list(map(_width, rows))
    if any(names):
        best = names.index(max(names))
        if all(width < widths[best] for width in widths[:best]):
            return best
    wide = [position for position, width in enumerate(widths) if width > 1]
    return wide[0] if 2 * len(wide) > len(rows) else 0


def _fit(rows: Iterable[Row], known: Collection[str]) -> tuple[int, float]:
    """How much rows look like the table: the known names in their header, and then their width."""
    rows = list(itertools.islice((row for row in rows if any(row[1])), _HEADER_WITHIN))
    if not rows:
        return 0, 0
    header = rows[_find_header(rows, known)]
    return _known(header, known), min(_width(header), statistics.median(len(cells) for _, cells in rows))


def _text_rows(table: Table, known: Collection[str]) -> list[Row]:
    path = table.path
    content = read_text(path, table.notes).encode()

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

    return list(split(max(",;\t", key=lambda delimiter: _fit(split(delimiter, False), known)), True))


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
    sheets = {title: rows for title, rows in sheets.items() if any(any(cells) for _, cells in rows)}
    if not sheets:
        return []
    fits = {title: _fit(rows, known)[0] for title, rows in sheets.items()}
    best = [title for title in sheets if fits[title] == max(fits.values())]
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
    return list(enumerate(grid, 1))


def parquet_schema(path: Path) -> pa.Schema:
    try:
        return pq.read_schema(path)
    except (OSError, pa.ArrowException) as error:
        kind = other_kind(path) if path.is_file() else None
        raise InputError(
            f"{path} is {kind}." if kind else f"{path} cannot be opened as Parquet: {error}"
        ) from None


def image_columns(schema: pa.Schema) -> list[str]:
    """The columns that hold image files as the Hugging Face hub stores them."""
    records = [column for column in schema if pa.types.is_struct(column.type)]
    return [column.name for column in records if {part.name for part in column.type} == {"bytes", "path"}]


def _parquet_columns(table: Table) -> dict[str, Any]:
    schema = parquet_schema(table.path)
    images = image_columns(schema)[:1]
    other = [each.name for each in schema if pa.types.is_nested(each.type) and each.name not in images]
    if unread := [name for name in other if name != "embedding"]:
        table.note(f"left out columns that hold lists or records: {some_of(unread)}.")
    flat = [name for name in schema.names if name not in other + images and not name.startswith("__index_")]
    try:
        with pq.ParquetFile(table.path) as source:
            stored = source.read([*flat, *(f"{name}.path" for name in images)])
        hub = json.loads((schema.metadata or {}).get(b"huggingface", b"{}"))
    except (OSError, ValueError, pa.ArrowException) as error:
        raise InputError(f"{table.path} cannot be opened as Parquet: {error}") from None
    if len(set(stored.column_names)) < stored.num_columns:
        raise InputError(f"{table.path} has two columns of one name: {some_of(stored.column_names, 20)}.")
    columns = {
        name: (stored[name].flatten()[0] if name in images else stored[name]).to_pandas(
            integer_object_nulls=True
        )
        for name in stored.column_names
    }
    for name, feature in hub.get("info", {}).get("features", {}).items():
        if name in columns and isinstance(feature, dict) and feature.get("_type") == "ClassLabel":
            columns[name] = columns[name].replace(dict(enumerate(feature["names"])))
    return columns


def _json_columns(table: Table) -> dict[str, Any]:
    text = read_text(table.path, table.notes)
    listed = text.lstrip().startswith("[")
    records: list[Any] = []
    for number, line in enumerate([text] if listed else text.split("\n"), 1):
        try:
            records += json.loads(line) if listed else [json.loads(line)] if line.strip() else []
        except json.JSONDecodeError as error:
            raise InputError(
                f"{table.path}, line {number + error.lineno - 1}: not JSON. {error.msg}."
            ) from None
    if not all(isinstance(record, dict) for record in records):
        raise InputError(f'{table.path} must hold one record per image, such as {{"path": "a.jpg"}}.')
    names = dict.fromkeys(name for record in records for name in record)
    columns = {name: [record.get(name) for record in records] for name in names}
    if nested := [name for name in names if any(isinstance(value, list | dict) for value in columns[name])]:
        table.note(f"left out columns that hold lists or records: {some_of(nested)}.")
    if nested and len(nested) == len(columns):
        raise InputError(f'{table.path} must hold one record per image, such as {{"path": "a.jpg"}}.')
    return {name: values for name, values in columns.items() if name not in nested}


def _fill(table: Table, header: list[str], rows: list[Row]) -> None:
    if repeats := [number for number, cells in rows if cells == header]:
        table.note(f"skipped the repeated header on row {some_of(repeats)}.")
        rows = [row for row in rows if row[1] != header]
    width = len(header)
    refuse_all(
        f"{table.path} has rows with more cells than its header's {width}. Quote cells that hold a separator",
        [f"row {number}: {some_of(cells, 12)}" for number, cells in rows if any(cells[width:])],
    )
    if short := [number for number, cells in rows if any(header[len(cells) :])]:
        table.note(f"the last cells are absent from row {some_of(short)}, and count as missing.")
    columns = [
        [cells[position] if position < len(cells) else "" for _, cells in rows] for position in range(width)
    ]
    _set_cells(table, header, columns, [number for number, _ in rows])


def _set_cells(table: Table, header: list[str], columns: list[list[str]], numbers: Sequence[int]) -> None:
    names = ["" if name.startswith("unnamed:") else name for name in map(column_name, header)]
    if twice := sorted({name for name in names if name and names.count(name) > 1}):
        raise InputError(f"{table.path} has more than one column named {some_of(twice)}. Rename or remove.")
    named = {}
    for position, (name, cells) in enumerate(zip(names, columns, strict=True), 1):
        if name:
            named[name] = [None if is_missing(cell) else cell for cell in cells]
        elif any(cells):
            table.note(f"left out column {position}, which has no name.")
    table.cells = pd.DataFrame(named, index=numbers)
