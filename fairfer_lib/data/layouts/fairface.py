"""FairFace: ``fairface_label_{train,val}.csv`` beside the ``train`` and ``val`` image folders."""

from pathlib import Path

from fairfer_lib.data.columns import as_labels, locate
from fairfer_lib.data.layouts.common import find_tables, join, split_tables
from fairfer_lib.data.manifest import Manifest
from fairfer_lib.data.tables import read_table

_PREFIX = "fairface_label_"
_SPLITS = ("train", "val")
_COLUMNS = {"file": "path", "gender": "gender", "race": "race", "age": "age"}


def recognise(path: Path) -> bool:
    stems = [_PREFIX + split for split in _SPLITS]
    return path.stem.lower() in stems if path.is_file() else bool(find_tables(path, stems))


def read(path: Path, split: str | None) -> Manifest:
    return join(_read_split(*part) for part in split_tables(path, _PREFIX, _SPLITS, split).items())


def _read_split(split: str, path: Path) -> Manifest:
    table = as_labels(read_table(path, _COLUMNS), _COLUMNS, unused=["service_test"])
    return Manifest(locate(table, path.parent, split), tuple(table.notes))
