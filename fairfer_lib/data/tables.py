"""The one table reader, which gives trimmed text under the file's row numbers, and the one CSV writer."""

import csv
import io
import itertools
import json
import re
import unicodedata
import zipfile
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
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
from fairfer_lib._utils.file_kinds import kind_of
from fairfer_lib._utils.limits import MAX_COLUMNS
from fairfer_lib._utils.missing import MISSING
from fairfer_lib._utils.wording import counted, refuse_all, some_of

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet")
# What a first column with no name is called, as pandas and R write their index.
ROW_NAMES = "row_names"
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\u2060"))
_HEADER_WITHIN = 50
_BATCH = 20_000
_TEXT = "string[pyarrow]"


@dataclass
class Table:
    """Text or NA under lower-case column names, indexed by the row numbers that a user sees in the file."""

    path: Path
    cells: pd.DataFrame
    notes: list[str] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)  # Columns of lists or records.
    row_names: pd.Series | None = None
    roles: dict[str, str] | None = None  # Each role's column, once they have been renamed.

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
        if not rows.any():
            return
        values = self.cells.loc[rows.index[rows], column].items()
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
    if kind := kind_of(path):
        raise InputError(f"{path} is {kind}.")
    decoded = UnicodeDammit(content or b"\n", user_encodings=["utf-8", "windows-1252"])
    text, encoding = decoded.unicode_markup or "", str(decoded.original_encoding)
    if "\0" in text or not encoding.startswith(("utf", "windows-1252")):
        raise InputError(f"{path} is not text in a known encoding. Save it as CSV, in UTF-8.")
    if encoding == "windows-1252":
        _refuse_two_encodings(path, content)
    if encoding != "utf-8":
        notes.append(f"{path.name}: it is not UTF-8, and was read as {encoding}.")
    # Text that was pasted from a page comes between fences.
    return re.sub(r"(?m)^```\w*(?=\r?$)", "", text) if text.startswith("```") else text


def _refuse_two_encodings(path: Path, content: bytes) -> None:
    """Rows pasted from elsewhere would give one group two spellings, whichever encoding were chosen."""
    lines = {n: line for n, line in enumerate(content.splitlines(), 1) if not line.isascii()}
    others = [n for n, line in lines.items() if line.decode(errors="ignore").encode() != line]
    if len(others) < len(lines):
        raise InputError(f"{path} is in UTF-8, except for row {some_of(others)}. Retype, and save as UTF-8.")


def read_table(
    path: Path,
    known_columns: Collection[str],
    *,
    headless: Sequence[str] = (),
    n_rows: int | None = None,
    first: int | None = None,
) -> Table:
    """Read a table, or only its ``first`` rows. ``known_columns`` tell its header from a title.

    ``headless`` names the columns of a layout that is also published with no header. Empty rows are skipped,
    unless counting them is what gives the ``n_rows`` that the table should have.
    """
    table = Table(path, pd.DataFrame())
    suffix = path.suffix.lower()
    if suffix in (".xls", ".ods", ".numbers"):
        raise InputError(f"{path}: {suffix} files cannot be read. Save the table as .xlsx or CSV.")
    if suffix in (".parquet", ".json", ".jsonl"):
        columns = _parquet_columns(table) if suffix == ".parquet" else _json_columns(table, first)
        filled = from_columns(columns[:first], path)
        if table.unread:
            filled.note(f"left out columns that hold lists or records: {some_of(table.unread)}.")
        return Table(path, filled.cells, table.notes + filled.notes, table.unread, filled.row_names)
    grid = (_workbook_grid if suffix in (".xlsx", ".xlsm") else _text_grid)(table, known_columns, first)
    filled_in = grid.fillna("").ne("").any(axis=1)
    start, names, _ = _find_header(grid[filled_in], known_columns)
    header = grid.loc[start].dropna().tolist() if start else []
    if headless and not names:
        start, header = 0, list(headless)
    if above := int(filled_in.loc[: start - 1].sum()):
        table.note(f"the header is row {start}; {counted(above, 'row')} above it went unread.")
    # A blank line may be a slip, but a row of empty cells is how an image with no labels is written.
    with_empty, body = grid.loc[start + 1 :].dropna(how="all"), grid[filled_in].loc[start + 1 :]
    if body.empty:
        raise InputError(f"{path} has no rows below a header.")
    if len(body) < len(with_empty) == n_rows:
        table.note(f"read {counted(n_rows - len(body), 'empty row')} as images with no labels.")
        body = with_empty
    _set_cells(table, header, _aligned(table, header, body))
    return table


def from_columns(columns: pd.DataFrame | Mapping[Any, Any], source: Path) -> Table:
    """The table that a file of these columns would give. A named index is a column, and rows count from 1."""
    _refuse_too_wide(source, len(columns.keys()))
    index = None
    if isinstance(columns, pd.DataFrame):
        if columns.index.names == [None] and not isinstance(columns.index, pd.RangeIndex):
            index = respell(pd.Series(columns.index, range(1, len(columns) + 1)), _text)
        named = [name for name in columns.index.names if name is not None and name not in columns]
        columns = columns.reset_index(named) if named else columns
    given = [(name, values) for name, values in columns.items() if name != "embedding"]
    check_same_order(**{str(name): values for name, values in given})
    header = [_text(name) for name, _ in given]
    series = [as_series(values, f"{source}: {name}") for name, values in given]
    if len(set(map(len, series))) > 1:
        lengths = some_of((f"{name} {len(each):,}" for name, each in zip(header, series, strict=True)), 20)
        raise InputError(f"{source}: the columns differ in length ({lengths}).")
    if not series or series[0].empty:
        raise InputError(f"{source} has no labels.")
    grid = pd.concat([respell(each, _text) for each in series], axis=1, ignore_index=True)
    table = Table(source, pd.DataFrame(), row_names=index)
    _set_cells(table, header, grid.set_axis(grid.index + 1))
    return table


def _refuse_too_wide(path: Path, width: int) -> None:
    if width > MAX_COLUMNS:
        raise InputError(
            f"{path} has {width:,} columns, and the limit is {MAX_COLUMNS:,}. Keep those with labels and "
            "predictions. Embeddings go in a .npy file beside the table."
        )


def respell(column: pd.Series, spell: Callable[[Any], str | None]) -> pd.Series:
    """``spell`` applied to each value that is not missing, at the cost of one call for each distinct one."""
    codes, distinct = pd.factorize(column)
    return pd.Series([*map(spell, distinct.tolist()), None]).take(codes).set_axis(column.index)


def column_name(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", unicodedata.normalize("NFC", cell).strip("#*:' ").lower())


def _text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    text = str(value)
    text = (text if text.isascii() else text.translate(_INVISIBLE)).strip()
    # The two ways to keep a spreadsheet from reading 3-9 as a date, or =x as a formula.
    if text.startswith('="') and text.endswith('"'):
        return text[2:-1]
    return text[1:] if text.startswith("'") and re.match(r"'[\d=+@-]", text) else text


def text_cell(value: Any) -> Any:
    """An apostrophe goes before text that a spreadsheet would run as a formula. The reader takes it off."""
    return f"'{value}" if isinstance(value, str) and re.match(r"[=+\-@\t\r]", value) else value


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write CSV in which all text stays text."""
    text = table.select_dtypes(exclude=["number", "bool"]).columns
    guarded = table.assign(**{name: table[name].map(text_cell) for name in text})
    guarded.rename(columns=text_cell).to_csv(path, index=False, lineterminator="\n")


def _in_batches(rows: Iterable[Any], frame: Callable[[list[Any]], pd.DataFrame]) -> pd.DataFrame:
    """Rows numbered from 1. As Python objects, a million of them at once would take a gigabyte."""
    rows = iter(rows)
    batches = iter(lambda: list(itertools.islice(rows, _BATCH)), [])
    whole = pd.concat([*map(frame, batches)] or [pd.DataFrame()], ignore_index=True)
    return whole.set_axis(whole.index + 1)


def _grid(rows: Iterable[list[str]]) -> pd.DataFrame:
    """Trimmed text, with NA beyond the end of a short row."""
    grid = _in_batches(rows, lambda batch: pd.DataFrame(batch, dtype=_TEXT))
    for position, cells in grid.items():
        if cells.str.contains(r"^[ ='\"]| $|[^ -~]").any():
            grid[position] = respell(cells, _text)
    return grid


def _find_header(grid: pd.DataFrame, known: Collection[str]) -> tuple[int, int, float]:
    """The header's row number, how many known names it has, and the width that it shares with other rows.

    It is the first row, unless that is plainly a title: narrower than the row with most known names or, if
    no row has any, one cell above wider rows.
    """
    rows = {row: list(cells.dropna()) for row, cells in grid[:_HEADER_WITHIN].iterrows()}
    widths = {row: len(np.trim_zeros(list(map(len, cells)), "b")) for row, cells in rows.items()}
    names = {row: len({*map(column_name, rows[row])} & {*known}) for row in rows if widths[row]}
    if not names:
        return 0, 0, 0
    best = max(names, key=names.__getitem__)
    if not names[best] or any(widths[row] >= widths[best] for row in names if row < best):
        wide = [row for row in names if widths[row] > 1]
        best = wide[0] if 2 * len(wide) > len(names) else min(names)
    return best, names[best], min(widths[best], float(np.median([len(rows[row]) for row in names])))


def _text_grid(table: Table, known: Collection[str], first: int | None) -> pd.DataFrame:
    content = read_text(table.path, table.notes).encode()

    def split(separator: str, rows: int | None) -> pd.DataFrame:
        lines = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8", newline="")
        reader = csv.reader(itertools.islice(lines, rows), delimiter=separator, skipinitialspace=True)
        try:
            top = list(itertools.islice(reader, 1))
            _refuse_too_wide(table.path, sum(bool(cell) for row in top for cell in row))
            return _grid(itertools.chain(top, reader))
        except csv.Error:
            raise InputError(
                f"{table.path}: a quotation mark above line {reader.line_num} is never closed."
            ) from None

    # csv.Sniffer is misled by titles, decimal commas and cells that list several groups.
    fits = {each: _find_header(split(each, _HEADER_WITHIN), known)[1:] for each in ",;\t|"}
    separator = max(fits, key=fits.__getitem__)
    grid = split(separator, first)
    # An unclosed quote swallows the rows below it into one cell.
    separators = int(np.clip(fits[separator][1] - 1, 0, 100))
    swallowed = rf"[\r\n](?:[^\r\n]*?[{separator}]){{{separators}}}"
    for _, cells in grid.items():
        if len(rows := grid.index[cells.str.contains(swallowed, na=False)]):
            raise InputError(f"{table.path}, row {rows[0]}: a quotation mark is never closed.")
    return grid


def _workbook_grid(table: Table, known: Collection[str], first: int | None) -> pd.DataFrame:
    # Imported here because it is slow to import, and most runs read no workbook.
    import openpyxl

    try:
        workbook = openpyxl.load_workbook(table.path, data_only=True)
        formulas = openpyxl.load_workbook(table.path)
    except (OSError, KeyError, ValueError, SyntaxError, zipfile.BadZipFile) as error:
        raise InputError(f"{table.path} cannot be opened as an xlsx workbook: {error}") from None
    sheets = {sheet.title: _sheet_grid(sheet, first) for sheet in workbook.worksheets}
    sheets = {title: grid for title, grid in sheets.items() if grid.ne("").any(axis=None)}
    if not sheets:
        return pd.DataFrame()
    fits = {title: _find_header(grid, known)[1] for title, grid in sheets.items()}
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


def _sheet_grid(sheet: Any, first: int | None) -> pd.DataFrame:
    rows = [["" if value is None else _text(value) for value in row] for row in sheet.values]
    # A label merged down a column is seen on every row, but stored only on the first.
    for merged in sheet.merged_cells.ranges:
        for row in rows[merged.min_row : merged.max_row]:
            row[merged.min_col - 1] = rows[merged.min_row - 1][merged.min_col - 1]
    return _grid(rows[:first])


def parquet_schema(path: Path) -> pa.Schema:
    try:
        return pq.read_schema(path)
    except (OSError, pa.ArrowException) as error:
        kind = kind_of(path) if path.is_file() else None
        raise InputError(
            f"{path} is {kind}." if kind else f"{path} cannot be opened as Parquet: {error}"
        ) from None


def image_columns(schema: pa.Schema) -> list[str]:
    """The columns that hold image files as the Hugging Face hub stores them."""
    records = [column for column in schema if pa.types.is_struct(column.type)]
    return [column.name for column in records if {part.name for part in column.type} == {"bytes", "path"}]


def _parquet_columns(table: Table) -> pd.DataFrame:
    schema = parquet_schema(table.path)
    _refuse_too_wide(table.path, len(schema))
    images = image_columns(schema)[:1]
    lists = [each.name for each in schema if re.fullmatch(r"\w*list<\w+: \w*string>", str(each.type))]
    other = [
        each.name for each in schema if pa.types.is_nested(each.type) and each.name not in images + lists
    ]
    table.unread = [name for name in other if name != "embedding"]
    flat = [name for name in schema.names if name not in other + images]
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
    columns |= {name: columns[name].map(_one_cell) for name in lists}
    for name, feature in hub.get("info", {}).get("features", {}).items():
        if name in columns and isinstance(feature, dict) and feature.get("_type") == "ClassLabel":
            columns[name] = columns[name].replace(dict(enumerate(feature["names"])))
    # pandas stores an index that has no name under names like these.
    index = [columns.pop(name) for name in list(columns) if name.startswith("__index_")]
    return pd.DataFrame(columns).set_axis(index[0].to_numpy()) if len(index) == 1 else pd.DataFrame(columns)


def _json_columns(table: Table, first: int | None) -> pd.DataFrame:
    text = read_text(table.path, table.notes)
    expected = f'{table.path} must hold one record per image, such as {{"path": "a.jpg"}}.'

    def parse(number: int, line: str) -> Any:
        try:
            return json.loads(line)
        except json.JSONDecodeError as error:
            raise InputError(f"{table.path}, line {number + error.lineno}: not JSON. {error.msg}.") from None

    def frame(records: list[Any]) -> pd.DataFrame:
        if not all(isinstance(record, dict) for record in records):
            raise InputError(expected)
        return pd.DataFrame(records, dtype=object)

    lines = itertools.islice(io.StringIO(text, newline=None), first)
    records = (parse(number, line) for number, line in enumerate(lines) if line.strip())
    columns = _in_batches(parse(0, text) if text.lstrip().startswith("[") else records, frame)
    nested = [name for name, values in columns.items() if {list, dict} & set(map(type, values))]
    columns[nested] = columns[nested].map(_one_cell)
    table.unread = [name for name in nested if {list, dict} & set(map(type, columns[name]))]
    if nested and len(table.unread) == columns.shape[1]:
        raise InputError(expected)
    return columns.drop(columns=table.unread)


def _one_cell(value: Any) -> Any:
    """A list of labels as a spreadsheet would hold it."""
    labels = isinstance(value, list | np.ndarray) and all(isinstance(each, str) for each in value)
    return ";".join(value) if labels else value


def _aligned(table: Table, header: list[str], body: pd.DataFrame) -> pd.DataFrame:
    """The rows with one cell under each name of the header."""
    beyond = body.iloc[:, len(header) :].fillna("").ne("").any(axis=1)
    if beyond.all() and body.shape[1] == len(header) + 1 and body[0].is_unique and len(body) > 1:
        raise InputError(
            f"{table.path}: every row has one cell more than the header, as when R's write.table adds row "
            "names. Write it with row.names = FALSE, or give every column a name. Otherwise, quote cells "
            "that hold a separator."
        )
    refuse_all(
        f"{table.path} has rows with more cells than its header. Quote cells that hold a separator",
        [f"row {row}: {some_of(cells.dropna(), 12)}" for row, cells in body[beyond].iterrows()],
    )
    body = body.reindex(columns=range(len(header))).astype(_TEXT)
    if (repeats := body.fillna("").eq(header).all(axis=1)).any():
        table.note(f"skipped the repeated header on row {some_of(body.index[repeats])}.")
    if (short := body.loc[:, list(map(bool, header))].isna().any(axis=1)).any():
        table.note(f"the last cells are absent from row {some_of(body.index[short])}, and count as missing.")
    return body[~repeats]


def _set_cells(table: Table, header: list[str], grid: pd.DataFrame) -> None:
    names = ["" if name.startswith("unnamed:") else name for name in map(column_name, header)]
    _refuse_too_wide(table.path, sum(map(bool, names)))
    if twice := sorted(name for name, count in Counter(names).items() if name and count > 1):
        raise InputError(f"{table.path} has more than one column named {some_of(twice)}. Rename or remove.")
    columns = {}
    for position, name in enumerate(names):
        cells = grid[position].astype(_TEXT)
        if name:
            columns[name] = respell(cells.mask(cells.str.lower().isin(MISSING)), str)
        elif cells.fillna("").ne("").any():
            table.note(f"left out column {position + 1}, which has no name.")
            if position == 0:
                table.row_names = cells.mask(cells == "")
    table.cells = pd.DataFrame(columns, index=grid.index)
