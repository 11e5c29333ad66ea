"""FER+: FER2013's images, with the votes of ten labellers in place of its expressions."""

from pathlib import Path

import pandas as pd

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.wording import counted
from fairfer_lib.data.columns import as_labels, locate
from fairfer_lib.data.layouts import fer2013
from fairfer_lib.data.layouts.common import find_tables, join
from fairfer_lib.data.manifest import Manifest
from fairfer_lib.data.tables import Table, read_table

_CLASSES = ["neutral", "happiness", "surprise", "sadness", "anger", "disgust", "fear", "contempt"]
_VOTES = [*_CLASSES, "unknown", "nf"]
_FOLDERS = {"train": "FER2013Train", "valid": "FER2013Valid", "test": "FER2013Test"}


def _image_folders(root: Path) -> dict[str, Path]:
    places = {split: (root / name, root / "data" / name) for split, name in _FOLDERS.items()}
    found = {split: place for split, both in places.items() for place in both if place.is_dir()}
    return found | {split: root for split, name in _FOLDERS.items() if root.name == name}


def recognise(path: Path) -> bool:
    if path.is_file():
        return path.stem.lower() == fer2013.PLUS_STEM
    # Copies that are sorted into class folders keep these folders' names, but have no votes.
    folders = _image_folders(path).values()
    listed = find_tables(path, [fer2013.PLUS_STEM]) or any((each / "label.csv").is_file() for each in folders)
    return bool(listed) and (bool(folders) or not fer2013.recognise(path))


def read(path: Path) -> Manifest:
    lists = [path] if path.is_file() else find_tables(path, [fer2013.PLUS_STEM])
    if lists:
        return _read_list(lists[0])
    if not (folders := _image_folders(path)):
        raise InputError(
            f"{path} holds neither fer2013new.csv nor FER2013Train, FER2013Valid or FER2013Test."
        )
    return join(_read_folder(*each) for each in folders.items())


def _read_list(path: Path) -> Manifest:
    table = read_table(path, ["usage", "image_name", *_VOTES])
    _count_votes(table)
    as_labels(table, {"image_name": "path", "expression": "expression", "usage": "split"})
    cells, folders = table.cells, _image_folders(path.parent)
    if any(next(folder.glob("*.png"), None) for folder in folders.values()):
        places = cells["split"].map(lambda split: f"{folders.get(split, _FOLDERS.get(split))}/")
        cells["path"] = places + cells["path"]
    elif fer2013.recognise(path.parent):
        images = fer2013.unpacked(path.parent).table
        # The two files have only their order in common.
        names = cells["path"].dropna()
        if len(images) != len(cells) or not names.is_monotonic_increasing:
            raise InputError(f"{path} must keep one row for each row of fer2013.csv, in the published order.")
        cells["path"] = images["path"].tolist()
    else:
        raise InputError(
            f"{path} holds only FER+'s votes. Put fer2013.csv, or the FER2013Train folders, beside it."
        )
    return _with_expression(table, None)


def _read_folder(split: str, folder: Path) -> Manifest:
    table = read_table(folder / "label.csv", _VOTES, headless=["path", "box", *_VOTES])
    _count_votes(table)
    return _with_expression(as_labels(table, unused=["box"]), split)


def _count_votes(table: Table) -> None:
    table.require(*_VOTES)
    votes = table.cells[_VOTES].apply(pd.to_numeric, errors="coerce")
    for name in _VOTES:
        table.refuse(votes[name].isna(), name, "expected a number of votes")
    winner = votes.idxmax(axis=1)
    clear = (votes.eq(votes.max(axis=1), axis=0).sum(axis=1) == 1) & winner.isin(_CLASSES)
    table.cells = table.cells.drop(columns=_VOTES).assign(expression=winner.where(clear))


def _with_expression(table: Table, split: str | None) -> Manifest:
    left_out = counted(int(table.cells["expression"].isna().sum()), "image")
    table.note(
        f"FER+'s expression is the one with most votes; left out {left_out} tied, unknown or not a face."
    )
    table.cells = table.cells.dropna(subset="expression")
    return Manifest(locate(table, table.path.parent, split), tuple(table.notes))
