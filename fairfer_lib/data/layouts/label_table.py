"""A user's own table: a path column, and any of expression, subject, split, face box and attributes."""

from collections.abc import Sequence
from pathlib import Path

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.wording import some_of
from fairfer_lib.data.columns import locate, name_codes, read_label_table
from fairfer_lib.data.layouts.common import find_tables
from fairfer_lib.data.manifest import Manifest
from fairfer_lib.data.set_notes import read_notes


def recognise(folder: Path) -> bool:
    return bool(find_tables(folder, ["labels"]))


def read(path: Path, classes: Sequence[str] | None) -> Manifest:
    if path.is_dir():
        found = find_tables(path, ["labels"])
        if len(found) != 1:
            held = some_of(table.name for table in found) or "no labels.csv"
            raise InputError(f"{path} holds {held}. Give the path of the table itself.")
        path = found[0]
    table = read_label_table(path)
    table.require("path")
    rows = locate(table, path.parent)
    if "expression" in rows:
        names, notes = name_codes(rows["expression"].dropna().unique(), classes, path)
        rows["expression"] = rows["expression"].replace(names)
        table.notes += notes
    return Manifest(rows, (*read_notes(path), *table.notes))
