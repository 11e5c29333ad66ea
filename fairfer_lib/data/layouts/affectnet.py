"""AffectNet's two releases: cropped faces with .npy annotations, and whole photographs listed in CSVs."""

from pathlib import Path

import numpy as np
import pandas as pd

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.wording import counted, refuse_all, some_of
from fairfer_lib.data.columns import as_labels, canonical_split, locate
from fairfer_lib.data.layouts.common import (
    decode,
    find_tables,
    is_system_file,
    join,
    split_tables,
    wanted_splits,
)
from fairfer_lib.data.manifest import BOX_COLUMNS, NO_EXPRESSION, Manifest
from fairfer_lib.data.tables import read_table

CLASSES = ("neutral", "happiness", "sadness", "surprise", "fear", "disgust", "anger", "contempt")
_NOT_EXPRESSIONS = ("none", "uncertain", "non-face")
_ALL_CODES = (*CLASSES, *_NOT_EXPRESSIONS)
_CROPPED_SPLITS = ("train_set", "val_set")
_CSV_SPLITS = ("training", "validation")
_CSV_HEADER = ["subdirectory_filepath", *BOX_COLUMNS, "facial_landmarks", "expression", "valence", "arousal"]
_CSV_COLUMNS = {"subdirectory_filepath": "path"} | {name: name for name in ("expression", *BOX_COLUMNS)}
# Listed, but missing or empty in the release itself.
_KNOWN_DAMAGE = (
    "9db2af5a1da8bd77355e8c6a655da519a899ecc42641bf254107bfc0.jpg",
    "29a31ebf1567693f4644c8ba3476ca9a72ee07fe67a5860d98707a0a.jpg",
)
_PHOTOGRAPHS = "Manually_Annotated_Images"


def recognise_cropped(root: Path) -> bool:
    return any((root / split / "annotations").is_dir() for split in _CROPPED_SPLITS)


def read_cropped(root: Path, split: str | None) -> Manifest:
    folders = {canonical_split(name): root / name for name in _CROPPED_SPLITS if (root / name).is_dir()}
    if not folders:
        raise InputError(f"{root} holds neither train_set nor val_set.")
    return join(_read_annotations(*part) for part in wanted_splits(folders, split, root).items())


def _read_annotations(split: str, folder: Path) -> Manifest:
    images = {p.stem: p for p in sorted(folder.glob("images/*")) if not is_system_file(p.name)}
    annotations = [p for p in folder.glob("annotations/*_exp.npy") if not is_system_file(p.name)]
    if not annotations:
        raise InputError(f"{folder} holds no annotations/N_exp.npy files.")
    expressions = {float(code): name for code, name in enumerate(_ALL_CODES)}
    records, faults = {}, []
    for annotation in sorted(annotations, key=lambda path: (len(path.name), path.name)):
        stem = annotation.name.removesuffix("_exp.npy")
        image = images.pop(stem, None) or folder / "images" / f"{stem}.jpg"
        try:
            # The code may be stored as a number or as text.
            code = float(np.load(annotation, allow_pickle=False).item())
            expression = expressions[code]
        except (OSError, ValueError, TypeError, KeyError, EOFError):
            faults.append(str(annotation))
        else:
            records[f"{folder.name}/annotations/{annotation.name}"] = (str(image), expression, split)
    refuse_all("These annotations do not hold one expression number from 0 to 10", faults)
    rows = pd.DataFrame(records.values(), columns=["path", "expression", "split"], index=list(records))
    notes = [f"{folder.name}: left out {counted(len(images), 'image')} with no annotation."] if images else []
    return _keep_expressions(rows, notes, folder.name)


def recognise_csv(root: Path) -> bool:
    return photograph_folder(root).is_dir() and bool(find_tables(_list_folder(root), _CSV_SPLITS))


def photograph_folder(root: Path) -> Path:
    nested = root / "Manually_Annotated" / _PHOTOGRAPHS
    return nested if nested.is_dir() else root / _PHOTOGRAPHS


def _list_folder(root: Path) -> Path:
    nested = root / "Manually_Annotated_file_lists"
    return nested if nested.is_dir() else root


def read_csv(path: Path, split: str | None) -> Manifest:
    lists = _read_lists(path, split).items()
    return without_known_damage(
        join(_keep_expressions(part.table, list(part.notes), name) for name, part in lists)
    )


def without_known_damage(manifest: Manifest) -> Manifest:
    paths = manifest.table["path"]
    listed = map(Path, paths[paths.str.endswith(_KNOWN_DAMAGE)])
    if not (damaged := [path for path in listed if not path.is_file() or not path.stat().st_size]):
        return manifest
    note = f"Left out {some_of(path.name for path in damaged)}: missing or empty, as AffectNet is published."
    absent = paths.isin(list(map(str, damaged)))
    uncounted = {**manifest.uncounted, "missing from AffectNet": int(absent.sum())}
    return Manifest(manifest.table[~absent], (*manifest.notes, note), uncounted)


def face_boxes(root: Path) -> pd.DataFrame:
    """The box of every photograph of the CSV release, whatever its expression, indexed by path."""
    rows = join(_read_lists(root, None).values()).table
    return rows.drop_duplicates("path").set_index("path")[BOX_COLUMNS]


def _read_lists(path: Path, split: str | None) -> dict[str, Manifest]:
    root, source = (path.parent, path) if path.is_file() else (path, _list_folder(path))
    lists = {}
    for name, list_path in split_tables(source, "", _CSV_SPLITS, split).items():
        table = read_table(list_path, _CSV_COLUMNS, headless=_CSV_HEADER)
        as_labels(table, _CSV_COLUMNS, unused=[name for name in _CSV_HEADER if name not in _CSV_COLUMNS])
        table.cells["expression"] = decode(table, "expression", _ALL_CODES)
        rows = locate(table, photograph_folder(root), name)
        lists[list_path.name] = Manifest(rows, tuple(table.notes))
    return lists


def _keep_expressions(rows: pd.DataFrame, notes: list[str], source: str) -> Manifest:
    other = rows["expression"].isin(_NOT_EXPRESSIONS)
    if other.any():
        count = counted(int(other.sum()), "image")
        notes.append(f"{source}: left out {count} coded 8-10 (none, uncertain, non-face).")
    return Manifest(rows[~other], tuple(notes), {NO_EXPRESSION: int(other.sum())} if other.any() else {})
