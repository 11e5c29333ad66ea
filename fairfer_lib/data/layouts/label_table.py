"""A user's own table: a path column, and any of expression, subject, split, face box and attributes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import yaml

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.settings import Settings, read_yaml
from fairfer_lib._utils.wording import some_of
from fairfer_lib.data.boxes import read_boxes
from fairfer_lib.data.columns import SPLITS, as_labels, canonical_split, locate
from fairfer_lib.data.labels import EXPRESSIONS, canonical_expression
from fairfer_lib.data.layouts.common import find_tables, join
from fairfer_lib.data.layouts.exports import undo_export
from fairfer_lib.data.manifest import Manifest
from fairfer_lib.data.roles import Roles, known_columns, name_columns
from fairfer_lib.data.tables import read_table

# The names that the Hugging Face hub and Roboflow give the table in each split's folder.
_EXPORTED = ("metadata", "_classes", "_annotations")


def recognise(folder: Path) -> bool:
    return bool(_tables(folder))


def _tables(root: Path) -> dict[Path, str | None]:
    """The label tables of a folder, each with the split that its place implies."""
    if found := find_tables(root, ["labels"]) or _exported(root):
        return dict.fromkeys(found)
    folders = sorted([*root.glob("*/"), *root.glob("data/*/")])
    splits = {folder: split for folder in folders if (split := canonical_split(folder.name)) in SPLITS}
    tables: dict[Path, str | None] = {path: splits[each] for each in splits for path in _exported(each)}
    if tables and (bare := splits.keys() - {path.parent for path in tables}):
        names = some_of(sorted(folder.name for folder in bare))
        raise InputError(
            f"{root} has label tables in some splits, but not in {names}. Give one split's folder."
        )
    return tables


def _exported(folder: Path) -> list[Path]:
    # Any data set may have a metadata.csv about something else.
    found = find_tables(folder, _EXPORTED)
    return [path for path in found if any(name in path.read_bytes() for name in (b"file_name", b"filename"))]


def read(path: Path, roles: Roles | None = None) -> Manifest:
    tables = _tables(path) if path.is_dir() else {path: None}
    if not tables or len({table.parent for table in tables}) < len(tables):
        held = some_of(table.name for table in tables) or "no labels.csv"
        raise InputError(f"{path} holds {held}. Give the path of the table itself.")
    return join(_read_table(*each, roles) for each in tables.items())


def _read_table(path: Path, split: str | None, roles: Roles | None) -> Manifest:
    table = read_table(path, known_columns(roles))
    if roles is None:
        undo_export(table)
    headers = list(table.cells)
    name_columns(table, roles)
    if "path" not in table.cells:
        raise InputError(
            f"{path} has no column named path. Its columns: {some_of(headers, 20)}. Give that name to the "
            "one that lists the images or, for an audit's test set, give --columns path=COLUMN,..."
        )
    read_boxes(table)
    as_labels(table)
    rows = locate(table, path.parent, split)
    if roles is None and path.stem == "metadata" and "expression" not in rows:
        folders = [canonical_expression(Path(image).parent.name) for image in rows["path"]]
        if set(folders) <= set(EXPRESSIONS):
            rows["expression"] = folders
            table.note("it has no expressions, so they were read from the folders' names.")
    return Manifest(rows, (*read_notes(path), *table.notes), roles=table.roles or {})


class _NotesFile(Settings):
    """Notes that stay beside a label table, so that whoever reads the set learns how it was made."""

    version: Literal[1] = 1
    notes: list[str]


def write_notes(table: Path, notes: Sequence[str]) -> None:
    content = _NotesFile(notes=list(notes)).model_dump()
    table.with_suffix(".notes.yml").write_bytes(yaml.safe_dump(content, sort_keys=False, encoding="utf-8"))


def read_notes(table: Path) -> list[str]:
    path = table.with_suffix(".notes.yml")
    return _NotesFile.check(read_yaml(path), path).notes if path.exists() else []
