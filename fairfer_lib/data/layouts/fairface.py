"""FairFace: ``fairface_label_{train,val}.csv`` beside the ``train`` and ``val`` image folders."""

from pathlib import Path

from fairfer_lib.data.columns import locate, tidy_labels
from fairfer_lib.data.layouts.common import find_tables, join, split_tables
from fairfer_lib.data.manifest import Manifest
from fairfer_lib.data.tables import read_table

_PREFIX = "fairface_label_"
_SPLITS = ("train", "val")
_COLUMNS = ["file", "gender", "race", "age"]


def recognise(path: Path) -> bool:
    stems = [_PREFIX + split for split in _SPLITS]
    return path.stem.lower() in stems if path.is_file() else bool(find_tables(path, stems))


def read(path: Path, split: str | None) -> Manifest:
    return join(_read_split(*part) for part in split_tables(path, _PREFIX, _SPLITS, split).items())


def _read_split(split: str, path: Path) -> Manifest:
    table = read_table(path, _COLUMNS)
    table.require(*_COLUMNS)
    table.cells = table.cells[_COLUMNS].rename(columns={"file": "path"})
    tidy_labels(table)
    return Manifest(locate(table, path.parent).assign(split=split), tuple(table.notes))
