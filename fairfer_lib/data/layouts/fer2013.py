"""FER2013 as first published: one CSV that holds the pixels themselves."""

from pathlib import Path

import numpy as np
import pandas as pd
from filelock import FileLock
from PIL import Image

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.files import atomic_path, cache_root, file_fingerprint, fingerprint
from fairfer_lib.data.columns import as_labels
from fairfer_lib.data.labels import EXPRESSIONS
from fairfer_lib.data.layouts.common import decode, find_tables
from fairfer_lib.data.manifest import Manifest
from fairfer_lib.data.tables import read_table

CLASSES = ("anger", "disgust", "fear", "happiness", "sadness", "surprise", "neutral")
SIDE = 48
# Raise this when unpacking changes, so that no cache keeps the old result.
_UNPACKING_VERSION = 1
_STEMS = ("fer2013", "icml_face_data")
PLUS_STEM = "fer2013new"
_COLUMNS = {"emotion": "expression", "usage": "split"}


def recognise(path: Path) -> bool:
    if path.is_dir():
        return any(recognise(table) for table in find_tables(path, _STEMS))
    with path.open("rb") as stream:
        header = stream.readline(200).lower()
    return (b"emotion" in header and b"pixels" in header) or (
        path.stem.lower() in _STEMS and b"path" not in header and b"file" not in header
    )


def read(path: Path) -> Manifest:
    images = unpacked(path)
    if plus := find_tables(path if path.is_dir() else path.parent, [PLUS_STEM]):
        note = f"These are FER2013's own labels. For those of FER+, give the path of {plus[0].name}."
        return Manifest(images.table, (*images.notes, note))
    return images


def unpacked(path: Path) -> Manifest:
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
