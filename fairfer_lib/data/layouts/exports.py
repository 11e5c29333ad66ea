"""Tables that labelling tools export, turned into plain label tables."""

import re
from pathlib import Path
from urllib.parse import unquote

import pandas as pd

from fairfer_lib._utils.wording import counted, some_of
from fairfer_lib.data.layouts.common import find_images
from fairfer_lib.data.tables import Table

_STUDIO_RECORDS = ["id", "annotation_id", "annotator", "created_at", "updated_at", "lead_time"]
_CORNERS = ["xmin", "ymin", "xmax", "ymax"]


def undo_export(table: Table) -> None:
    """Rewrite ``table`` in place if Label Studio or Roboflow wrote it."""
    names = set(table.cells)
    if {"image", "annotation_id", "annotator"} <= names:
        _from_label_studio(table)
    elif {"filename", "class", *_CORNERS} <= names:
        _from_corners(table)
    elif table.path.stem == "_classes" and "filename" in names:
        _from_one_hot(table)


def _from_label_studio(table: Table) -> None:
    records = [name for name in _STUDIO_RECORDS if name in table.cells]
    table.cells = table.cells.drop(columns=records)
    table.note(f"left out Label Studio's own columns: {some_of(records, 6)}.")
    if "choice" in table.cells and not {"expression", "emotion", "label"} & set(table.cells):
        table.cells = table.cells.rename(columns={"choice": "expression"})
        table.note("the column 'choice' was read as 'expression'.")
    served = table.cells["image"].fillna("").str.match(r"(https?://[^/]+)?/data/(upload|local-files)/")
    if not served.any():
        return
    # These are addresses on the tool's server, so the images are looked for by name below the table.
    by_name: dict[str, list[str]] = {}
    for path in find_images(table.path.parent)[0]:
        by_name.setdefault(Path(path).name, []).append(path)

    def candidates(address: str) -> list[str]:
        relative = unquote(address).rpartition("?d=")[2]
        name = relative.rpartition("/")[2]
        # An upload's name gains eight hexadecimal digits.
        found = by_name.get(name) or by_name.get(re.sub(r"^[0-9a-f]{8}-", "", name), [])
        return [path for path in found if Path(path).as_posix().endswith(f"/{relative}")] or found

    found = table.cells.loc[served, "image"].map(candidates)
    unclear = (found.map(len) != 1).reindex(served.index, fill_value=False)
    table.refuse(unclear, "image", "the table's folder must hold exactly one image of each of these names")
    table.cells.loc[served, "image"] = found.map(min)


def _from_corners(table: Table) -> None:
    left, top, right, bottom = (pd.to_numeric(table.cells[name], errors="coerce") for name in _CORNERS)
    box = {"face_x": left, "face_y": top, "face_width": right - left, "face_height": bottom - top}
    for name, pixels in zip(_CORNERS, (left, top, right, bottom), strict=True):
        table.refuse(pixels.isna(), name, "a face box needs four plain numbers of pixels")
    cells = table.cells.drop(columns=[*_CORNERS, "width", "height"], errors="ignore").assign(**box)
    table.cells = cells if "expression" in cells else cells.rename(columns={"class": "expression"})
    table.note("the corners were read as a face box, and 'class' as 'expression' unless there is one.")


def _from_one_hot(table: Table) -> None:
    classes = [name for name in table.cells if table.cells[name].isin(["0", "1"]).all()]
    if not classes:
        return
    marked = table.cells[classes] == "1"
    single = marked.sum(axis=1) == 1
    table.cells = table.cells.drop(columns=classes).assign(expression=marked.idxmax(axis=1).where(single))
    table.note(f"the columns {some_of(classes, 12)} were read as 'expression'.")
    if unclear := int((~single).sum()):
        table.note(f"no expression for {counted(unclear, 'image')} marked with several classes, or none.")
