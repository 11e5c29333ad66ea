"""Any data set in, one checked manifest out."""

import os
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.files import describe_failure
from fairfer_lib._utils.wording import counted, refuse_all, some_of
from fairfer_lib.data.columns import canonical_split, name_codes
from fairfer_lib.data.layouts import affectnet, fer2013, folders, hu, hub, label_table, probes, rafdb
from fairfer_lib.data.layouts.common import require_split
from fairfer_lib.data.manifest import BOX_COLUMNS, EXCLUDED, LISTED_TWICE, NO_SPLIT, OTHER_SPLIT, Manifest
from fairfer_lib.data.roles import Roles
from fairfer_lib.data.tables import read_text

# How each layout is recognised, and read from a path and a split. The first that fits is taken.
_LAYOUTS: dict[str, tuple[Callable[[Path], bool], Callable[[Path, str | None], Manifest]]] = {
    "table": (label_table.recognise, lambda path, _: label_table.read(path)),
    "fairface": (probes.recognise_fairface, probes.read_fairface),
    "affectnet": (affectnet.recognise_cropped, affectnet.read_cropped),
    "affectnet-csv": (affectnet.recognise_csv, affectnet.read_csv),
    "rafdb": (rafdb.recognise, lambda path, _: rafdb.read(path)),
    "ferplus": (fer2013.recognise_plus, lambda path, _: fer2013.read_plus(path)),
    "fer2013-csv": (fer2013.recognise, lambda path, _: fer2013.read(path)),
    "hu": (hu.recognise, hu.read),
    "utkface": (probes.recognise_utkface, lambda path, _: probes.read_utkface(path)),
    "hub-parquet": (hub.recognise, hub.read),
    "folders": (Path.is_dir, lambda path, _: folders.read(path)),
}
_ALSO_FILES = ("hub-parquet", "fairface", "ferplus", "fer2013-csv")
FORMATS = tuple(_LAYOUTS)


def read_dataset(
    path: str | Path,
    *,
    format: str | None = None,
    split: str | None = None,
    classes: Sequence[str] | None = None,
    labels: str | Path | None = None,
    exclude: str | Path | None = None,
    roles: Roles | None = None,
) -> Manifest:
    """List a data set's images with their labels, having checked that every image is there.

    ``format`` is one of ``FORMATS``, and is recognised from the layout if not given. ``split`` keeps only
    train, valid or test. ``classes`` names numbered expressions, in order. ``labels`` is the folder of Hu
    et al.'s label files for the images under ``path``. ``exclude`` is a text file of images to leave out,
    one name or path a line. ``roles`` names the columns of a label table.
    """
    if format is not None and format not in FORMATS:
        raise InputError(f"Unknown data set format '{format}'. Choose from {', '.join(FORMATS)}.")
    if labels is not None and format not in (None, "hu"):
        raise InputError(f"'labels' belongs to the format hu, not {format}.")
    if roles and (labels is not None or format not in (None, "table")):
        raise InputError(
            f"--columns names the columns of a label table, and not of the format {format or 'hu'}."
        )
    source = _absolute(path)
    given = [_absolute(each) for each in (path, labels, exclude) if each is not None]
    if absent := [each for each in given if not each.exists()]:
        raise InputError(f"No such file or folder: {some_of(absent)}")
    split = None if split is None else canonical_split(split)
    try:
        if labels is not None:
            listed = hu.read(source, split, _absolute(labels))
        elif roles:
            listed = label_table.read(source, roles)
        else:
            listed = _LAYOUTS[format or _recognise(source)][1](source, split)
    except OSError as error:
        raise InputError(describe_failure(error)) from None
    rows, notes, uncounted = listed.table, list(listed.notes), Counter(listed.uncounted)
    if "expression" in rows:
        names, code_notes = name_codes(rows["expression"].dropna().unique(), classes, source)
        rows, notes = rows.assign(expression=rows["expression"].replace(names)), notes + code_notes
    if split is not None:
        require_split(split, set(rows["split"].dropna()) if "split" in rows else (), source)
        if unassigned := int(rows["split"].isna().sum()):
            notes.append(f"Left out {counted(unassigned, 'image')} with no split.")
        kept = rows["split"] == split
        uncounted += Counter({NO_SPLIT: unassigned, OTHER_SPLIT: int((~kept).sum()) - unassigned})
        rows = rows[kept]
    if exclude is not None:
        excluded = is_excluded(rows["path"], _absolute(exclude), notes)
        uncounted += Counter({EXCLUDED: int(excluded.sum())})
        rows = rows[~excluded]
    on_disk = {path: _on_disk(path) for path in rows["path"]}
    with_repeats = rows.assign(path=[on_disk[path] or path for path in rows["path"]])
    rows = _without_repeats(with_repeats, source, notes)
    uncounted += Counter({LISTED_TWICE: len(with_repeats) - len(rows)})
    if rows.empty:
        raise InputError(" ".join([f"{source}: no images are left.", *notes]))
    missing = [
        f"{origin}: {image}" for origin, image in rows["path"].items() if not on_disk.get(image, image)
    ]
    refuse_all(f"{source}: cannot find {len(missing):,} of {counted(len(rows), 'listed image')}", missing)
    first = [name for name in ("path", "expression") if name in rows]
    rows = rows[[*first, *rows.columns.drop(first)]].reset_index(drop=True)
    return Manifest(rows, tuple(notes), dict(uncounted), roles=listed.roles)


def _on_disk(path: str) -> str | None:
    """The file's own spelling of ``path``, if there is one: macOS writes an accent apart from its letter."""
    # os.path is several times faster than pathlib here, which counts over 400,000 rows.
    if os.path.isfile(path):  # noqa: PTH113
        return path
    if path.isascii():
        return None
    found = Path()
    for part in Path(path).parts:
        forms = part, unicodedata.normalize("NFC", part), unicodedata.normalize("NFD", part)
        spellings = [found / each for each in forms]
        found = next((each for each in spellings if each.exists()), spellings[0])
    return str(found) if found.is_file() else None


def _absolute(path: str | Path) -> Path:
    return Path(os.path.normpath(Path(path).expanduser().absolute()))


def _recognise(path: Path) -> str:
    return next(
        (name for name in (_ALSO_FILES if path.is_file() else FORMATS) if _LAYOUTS[name][0](path)), "table"
    )


def is_excluded(paths: pd.Series, exclude: Path, notes: list[str]) -> np.ndarray:
    """Which paths the file lists. Lines that match none are noted, so every set notes a mistyped name."""
    lines = [line.strip().strip('"') for line in read_text(exclude, notes).splitlines()]
    entries = {_parts(line): line for line in lines if line and not line.startswith("#")}
    lengths = {len(parts) for parts in entries}
    hits = [
        [parts[-length:] for length in lengths if parts[-length:] in entries] for parts in map(_parts, paths)
    ]
    matches = pd.Series([entries[parts] for hit in hits for parts in set(hit)], dtype=object).value_counts()
    notes.append(f"{exclude.name}: left out {counted(sum(map(bool, hits)), 'listed image')}.")
    if unmatched := [line for line in entries.values() if line not in matches]:
        notes.append(f"{exclude.name}: no image here matches {some_of(unmatched)}.")
    if shared := sorted(matches.index[matches > 1]):
        notes.append(f"{exclude.name}: several images match each of {some_of(shared)}; all were left out.")
    return np.array([bool(hit) for hit in hits], bool)


def _parts(path: str) -> tuple[str, ...]:
    """A path without the pieces that label files omit: AffectNet's images/ and RAF-DB's _aligned."""
    parts = unicodedata.normalize("NFC", path).replace("\\", "/").replace("_aligned.", ".").split("/")
    return tuple(part for part in parts if part not in ("", ".", "images")) or (path,)


def _without_repeats(rows: pd.DataFrame, source: Path, notes: list[str]) -> pd.DataFrame:
    if (repeated := rows.duplicated()).any():
        count = counted(int(repeated.sum()), "row")
        notes.append(f"Left out {count} identical to an earlier one: {some_of(rows.index[repeated])}.")
        rows = rows[~repeated]
    # One photograph may hold several faces, each with its own box.
    face = ["path", *rows.columns.intersection(BOX_COLUMNS)]
    clashes = rows[rows.duplicated(face, keep=False)]
    refuse_all(
        f"{source} lists the same image with different labels. Keep one row of each, or exclude it",
        [f"{image}: {'; '.join(same.index)}" for image, same in clashes.groupby("path")],
    )
    return rows
