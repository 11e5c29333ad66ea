"""Face boxes, under whatever names and convention a detector or a labelling tool wrote them."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.wording import some_of
from fairfer_lib.core.images import image_size
from fairfer_lib.data.columns import full_path, pixels
from fairfer_lib.data.manifest import BOX_COLUMNS
from fairfer_lib.data.tables import Table

# With x and y in place of @. Detectors count their corners from 0 or from 1.
_PARTS = {
    "centre": r"c@|@c|@cent(?:er|re)|cent(?:er|re)@|@mid",
    "start": r"@min|min@|@start|start@|topleft@|@topleft|tl@",
    "end": r"@max|max@|@end|end@|bottomright@|@bottomright|br@",
    **{number: f"@{number}" for number in ("0", "1", "2", "3", "")},
}
_WORDS = {"left": "xmin", "right": "xmax", "top": "ymin", "bottom": "ymax"}
_BOX = r"(?:face|facial|bounding|b?box|bb|rect(?:angle)?|roi|region|area|crop|det(?:ection)?|px|norm|coords?)"
_NO_FACE = r"eye|nose|mouth|lip|brow|chin|landmark|gaze|body|person|hand|screen"
_LAYOUTS = [
    ("start", "end"),
    ("0", "1"),
    ("1", "2"),
    *((at, "size") for at in ("start", "centre", "0", "1", "")),
]


def read_boxes(table: Table) -> None:
    """Turn the columns of one face box into ``BOX_COLUMNS``, in place. A box that is in doubt is refused."""
    if table.cells.columns.isin(BOX_COLUMNS[2:]).any() and BOX_COLUMNS[0] in table.cells:
        return
    # The names may start with a detector's, such as mtcnn_.
    starts = {name.partition("_")[0] + "_" for name in table.cells if not re.search(_NO_FACE, name)}
    prefixed = [parts for start in sorted(starts) if len(parts := _parts(table.cells, start)) > 3]
    parts = max([_parts(table.cells, ""), *prefixed], key=len)
    advice = f"Give the box in pixels as {', '.join(BOX_COLUMNS)}, or if the faces are cropped, remove it."
    layouts = [each for each in _LAYOUTS if all((axis, part) in parts for axis in "xy" for part in each)]
    if ("x", "3") in parts:  # Landmarks.
        return
    if not layouts:
        whole = [
            name
            for name in (*table.cells, *table.unread)
            if re.fullmatch(rf"({_BOX}_?)*(b?box|rect|roi)\w*", name)
        ]
        if unclear := whole or [*parts.values()][: 4 * (len(parts) > 2)]:
            raise InputError(
                f"{table.path}: {some_of(unclear)} may hold a face box, in no clear form. {advice}"
            )
        return
    at, to = layouts[0]
    names = [parts[axis, part] for part in (at, to) for axis in "xy"]
    about = f"{table.path}: the face boxes in {some_of(names)}"
    boxes = pixels(table, names).dropna()
    fractions = boxes.max(axis=None) < 1.5
    if fractions and not at:
        raise InputError(f"{about} are fractions, and may start from a corner or from the centre. {advice}")
    # Pixels need only a sample of the pictures, to see that they fit.
    paths = table.cells["path"][boxes.index[:: 1 if fractions else len(boxes) // 100 + 1]].dropna()
    found = [image_size(full_path(path, table.path.parent)) or (np.nan, np.nan) for path in paths]
    sizes = pd.DataFrame(found, paths.index, ["width", "height"]).reindex(boxes.index).to_numpy(float)
    start, second = np.hsplit(boxes.to_numpy() * (np.tile(sizes, 2) if fractions else 1), 2)
    size = second if to == "size" else second - start
    start = start - size / 2 if at == "centre" else start
    table.refuse(pd.Series((size <= 1).any(axis=1), boxes.index), names[2], "these face boxes have no area")
    inside = (np.minimum(start + size, sizes) - start.clip(0)).clip(0).prod(axis=1) / size.prod(axis=1)
    if (inside < 0.75).sum() > (inside >= 0.75).sum():
        raise InputError(f"{about} do not fit their pictures. {advice}")
    read = pd.DataFrame(np.hstack([start, size]), boxes.index, BOX_COLUMNS)
    table.cells = table.cells.drop(columns=list(parts.values())).join(read)
    table.note(f"the columns {some_of(names)} were read as a face box.")


def _parts(columns: Iterable[str], start: str) -> dict[tuple[str, str], str]:
    """The column that holds each part of a box, such as ("x", "start"). A box's width beats the picture's."""
    parts = {}
    for column in sorted(
        (c for c in columns if c.startswith(start)), key=lambda c: c not in ("width", "height")
    ):
        name = re.sub(rf"{_BOX}|[\W_]", "", column.removeprefix(start))
        name = _WORDS.get(name.strip("xy"), name)
        for axis, side in ("x", "width"), ("y", "height"):
            for part, pattern in {**_PARTS, "size": f"{side}|{side[0]}"}.items():
                if re.fullmatch(pattern.replace("@", axis), name):
                    parts[axis, part] = column
    return parts
