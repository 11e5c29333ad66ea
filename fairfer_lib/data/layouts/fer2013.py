"""FER2013, as one CSV that holds the pixels themselves, and FER+, which gives its images ten votes each."""

from pathlib import Path

import numpy as np
import pandas as pd
from filelock import FileLock
from PIL import Image

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.files import atomic_path, cache_root, file_fingerprint, fingerprint
from fairfer_lib._utils.wording import counted
from fairfer_lib.data.columns import as_labels, locate
from fairfer_lib.data.labels import EXPRESSIONS
from fairfer_lib.data.layouts.common import decode, find_tables, join
from fairfer_lib.data.manifest import NO_EXPRESSION, Manifest
from fairfer_lib.data.tables import Table, read_table

CLASSES = ("anger", "disgust", "fear", "happiness", "sadness", "surprise", "neutral")
SIDE = 48
# Raise this when unpacking changes, so that no cache keeps the old result.
_UNPACKING_VERSION = 1
_STEMS = ("fer2013", "icml_face_data")
_PLUS_STEM = "fer2013new"
_COLUMNS = {"emotion": "expression", "usage": "split"}
_PLUS_CLASSES = ["neutral", "happiness", "surprise", "sadness", "anger", "disgust", "fear", "contempt"]
_VOTES = [*_PLUS_CLASSES, "unknown", "nf"]
_FOLDERS = {"train": "FER2013Train", "valid": "FER2013Valid", "test": "FER2013Test"}


def recognise(path: Path) -> bool:
    if path.is_dir():
        return any(recognise(table) for table in find_tables(path, _STEMS))
    with path.open("rb") as stream:
        header = stream.readline(200).lower()
    return (b"emotion" in header and b"pixels" in header) or (
        path.stem.lower() in _STEMS and b"path" not in header and b"file" not in header
    )


def read(path: Path) -> Manifest:
    images = _unpacked(path)
    if plus := find_tables(path if path.is_dir() else path.parent, [_PLUS_STEM]):
        note = f"These are FER2013's own labels. For those of FER+, give the path of {plus[0].name}."
        return Manifest(images.table, (*images.notes, note))
    return images


def _unpacked(path: Path) -> Manifest:
    if path.is_dir():
        if not (found := find_tables(path, _STEMS)):
            raise InputError(f"{path} holds no fer2013.csv.")
        path = found[0]
    folder = cache_root() / "fer2013" / fingerprint(file_fingerprint(path), _UNPACKING_VERSION)
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        # The index is written last, so it stands for a complete folder unless someone has tidied up since.
        index = folder / "labels.parquet"
        rows = pd.read_parquet(index) if index.exists() else None
        if rows is None or not {image.name for image in folder.glob("*.png")}.issuperset(rows["path"]):
            rows = _unpack(path, folder)
            with atomic_path(index) as partial:
                rows.to_parquet(partial)
    return Manifest(
        rows.assign(path=[str(folder / name) for name in rows["path"]]), tuple(rows.attrs["notes"])
    )


def _unpack(path: Path, folder: Path) -> pd.DataFrame:
    table = read_table(path, [*_COLUMNS, "pixels"])
    table.require("emotion", "pixels")
    names = [f"{position:05d}.png" for position in range(len(table.cells))]
    saved = [_save(text, folder / name) for text, name in zip(table.cells["pixels"], names, strict=True)]
    table.refuse(
        ~pd.Series(saved, table.cells.index), "pixels", f"expected {SIDE**2:,} numbers from 0 to 255"
    )
    table.cells["path"] = names
    as_labels(
        table, {name: ours for name, ours in _COLUMNS.items() if name in table.cells}, unused=["pixels"]
    )
    rows = table.cells
    # Some copies have replaced the numbers with names.
    if not rows["expression"].isin(EXPRESSIONS).all():
        rows["expression"] = decode(table, "expression", CLASSES)
    rows = rows.set_axis([f"row {row}" for row in rows.index])
    rows.attrs["notes"] = table.notes
    return rows


def _save(pixels: object, target: Path) -> bool:
    try:
        levels = np.array(str(pixels).split(), dtype=np.int64).reshape(SIDE, SIDE)
    except (ValueError, OverflowError):
        return False
    if levels.min() < 0 or levels.max() > 255:
        return False
    # Renamed into place without the sync of atomic_path, which would cost minutes over 35,887 files.
    partial = target.with_suffix(".partial")
    Image.fromarray(levels.astype(np.uint8)).save(partial, format="PNG", compress_level=1)
    partial.replace(target)
    return True


def _image_folders(root: Path) -> dict[str, Path]:
    places = {split: (root / name, root / "data" / name) for split, name in _FOLDERS.items()}
    found = {split: place for split, both in places.items() for place in both if place.is_dir()}
    return found | {split: root for split, name in _FOLDERS.items() if root.name == name}


def recognise_plus(path: Path) -> bool:
    if path.is_file():
        return path.stem.lower() == _PLUS_STEM
    # Copies that are sorted into class folders keep these folders' names, but have no votes.
    folders = _image_folders(path).values()
    listed = find_tables(path, [_PLUS_STEM]) or any((each / "label.csv").is_file() for each in folders)
    return bool(listed) and (bool(folders) or not recognise(path))


def read_plus(path: Path) -> Manifest:
    lists = [path] if path.is_file() else find_tables(path, [_PLUS_STEM])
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
        table.refuse(~cells["split"].isin(_FOLDERS), "split", "expected Training, PublicTest or PrivateTest")
        cells["path"] = cells["split"].map(_FOLDERS | folders).map("{}/".format) + cells["path"]
    elif recognise(path.parent):
        images = _unpacked(path.parent).table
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
    clear = (votes.eq(votes.max(axis=1), axis=0).sum(axis=1) == 1) & winner.isin(_PLUS_CLASSES)
    table.cells = table.cells.drop(columns=_VOTES).assign(expression=winner.where(clear))


def _with_expression(table: Table, split: str | None) -> Manifest:
    unclear = int(table.cells["expression"].isna().sum())
    left_out = counted(unclear, "image")
    table.note(
        f"FER+'s expression is the one with most votes; left out {left_out} tied, unknown or not a face."
    )
    table.cells = table.cells.dropna(subset="expression")
    uncounted = {NO_EXPRESSION: unclear} if unclear else {}
    return Manifest(locate(table, table.path.parent, split), tuple(table.notes), uncounted)
