"""Hu et al.'s splits and demographic labels, laid over the images of AffectNet or RAF-DB."""

from collections.abc import Callable
from pathlib import Path

from fairfer_lib.data.columns import locate, tidy_labels
from fairfer_lib.data.layouts import affectnet, rafdb
from fairfer_lib.data.layouts.common import join, split_tables
from fairfer_lib.data.manifest import Manifest
from fairfer_lib.data.tables import read_table

_SPLITS = ("train", "valid", "val", "test")
_COLUMNS = ["name", "expression", "gender", "race", "age"]


def read(root: Path, labels: Path, split: str | None) -> Manifest:
    tables = split_tables(labels, "", _SPLITS, split)
    manifest = join(_read_split(name, path, root) for name, path in tables.items())
    if affectnet.recognise_csv(root):
        # That release is uncropped, and only its own lists say where the face is.
        return Manifest(manifest.table.join(affectnet.face_boxes(root), on="path"), manifest.notes)
    return manifest


def _read_split(split: str, path: Path, root: Path) -> Manifest:
    table = read_table(path, _COLUMNS)
    table.require(*_COLUMNS)
    table.cells = table.cells[_COLUMNS].rename(columns={"name": "path"})
    tidy_labels(table)
    table.refuse(
        table.cells["expression"].fillna("").astype(str).str.isdecimal(),
        "expression",
        "expected names such as Happiness, since data sets number expressions differently",
    )
    published_place = _image_finder(root)

    def find(name: str) -> str:
        relative = Path(name.replace("\\", "/"))
        return str(relative if (root / relative).is_file() else published_place(relative))

    table.cells["path"] = table.cells["path"].map(find, na_action="ignore")
    return Manifest(locate(table, root).assign(split=split), tuple(table.notes))


def _image_finder(root: Path) -> Callable[[Path], Path]:
    """Where the release under ``root`` keeps the image that a label file names."""
    basic, photographs = rafdb.basic_folder(root), affectnet.photograph_folder(root)
    if (basic / "Image" / "aligned").is_dir():
        return lambda name: rafdb.aligned_image(basic, name.name)
    if photographs.is_dir():
        return lambda name: photographs / name
    return lambda name: name if name.parent.name == "images" else name.parent / "images" / name.name
