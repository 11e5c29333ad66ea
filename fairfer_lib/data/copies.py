"""Copies of one picture are one subject. They are known by their files' names, bytes and looks."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.files import file_fingerprint
from fairfer_lib._utils.limits import MAX_GROUPS
from fairfer_lib._utils.wording import counted
from fairfer_lib.core.images import load_image
from fairfer_lib.data.labels import AnyManifest
from fairfer_lib.data.manifest import BOX_COLUMNS, EmbeddingTable, Manifest
from fairfer_lib.data.roles import folders_of, is_demographic

# What Roboflow and augmenting scripts put between a picture's own name and its extension.
_AUGMENTED = r"(?i)(?:\.rf\.[0-9a-f]+|[ ._-]+(?:aug|[hv]?flip|mirror|rot[\d_a]|copy)[^/\\]*)\.\w+$"
_SIDE, _ALIKE, MOST_COMPARED = 24, 0.98, 50_000


def with_copies_joined(
    images: AnyManifest, groups: Sequence[str] = (), *, pixels: bool = True
) -> AnyManifest:
    """The set with one ``subject`` for all copies of a picture. Files are opened only with ``pixels``.

    Where the table lists everyone, and some more than once, only identical files are looked for.
    """
    table = images.table
    if "path" not in table:
        return images
    subjects = _subjects(images)
    lists_people = subjects.notna().all() and not subjects.is_unique
    if not lists_people:
        images = _joined(images, _named_alike(images), "names")
    if not pixels:
        return images
    sizes = _file_sizes(table["path"])
    images = _joined(images, _same_bytes(table, sizes.dropna()), "bytes")
    if lists_people:
        return images
    present = np.flatnonzero(sizes.notna())
    if absent := len(table) - len(present):
        images = _skipped(
            images, f"among {absent:,} of {counted(len(table), 'picture')}, whose files were not found"
        )
    if len(present) > MOST_COMPARED:
        return _skipped(images, f"beyond identical files, as there are over {MOST_COMPARED:,} pictures")
    return _joined(images, _looking_alike(images, present, groups), "pixels") if len(present) else images


def _skipped(images: AnyManifest, where: str) -> AnyManifest:
    sentence = f"Copies were not looked for {where}."
    if isinstance(images, EmbeddingTable):
        return images.noted(f"{sentence} Exact ones are found by their embeddings.")
    return replace(images, caveats=(*images.caveats, f"{sentence} Copies can make chance look like bias."))


def _subjects(images: Manifest) -> pd.Series:
    return images.table.get("subject", pd.Series(index=images.table.index, dtype="string"))


def _joined(images: AnyManifest, originals: np.ndarray, sign: str) -> AnyManifest:
    """The set in which each row has the subject of the row that ``originals`` gives for it."""
    table, subjects = images.table, _subjects(images)
    people = _first_alike(subjects)
    if (people[originals] == people).all():
        return images
    joined = _linked(people, originals)
    named = subjects.astype("string").groupby(joined).transform("first")
    subject = named.fillna("picture " + pd.Series(joined + 1, table.index).astype("string"))
    copies = counted(len(set(people)) - len(set(joined)), "repeat")
    note = f"Copies of a picture are one subject: found {copies} by their {sign}."
    return replace(images, table=table.assign(subject=subject)).noted(note)


def _linked(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """For each row, the first that it is linked to. Each array links every row to another, or to itself."""
    links = np.tile(np.arange(len(one)), 2), np.concatenate([one, other])
    graph = sparse.coo_array((np.ones(2 * len(one)), links), shape=(len(one),) * 2)
    return _first_alike(pd.Series(connected_components(graph, directed=False)[1]))


def _first_alike(values: pd.Series) -> np.ndarray:
    """For each row, the first row that has its value. A missing value is like no other."""
    codes, rows = pd.factorize(values)[0], np.arange(len(values))
    _, first, inverse = np.unique(codes, return_index=True, return_inverse=True)
    return np.where(codes < 0, rows, first[inverse])


def _named_alike(images: Manifest) -> np.ndarray:
    paths = images.table["path"].astype("string[pyarrow]")
    marked = paths[paths.str.contains(_AUGMENTED, na=False)]
    sources = marked.str.replace(_AUGMENTED, "", regex=True)
    # A few names for a whole set are dates or the like: 2024_aug_01. One file may hold several faces.
    if sources.nunique() < 5 and not marked.str.contains(".rf.", regex=False).any():
        return np.arange(len(paths)) if BOX_COLUMNS[0] in images.table else _first_alike(paths)
    stems = sources.reindex(paths.index).fillna(paths.str.replace(r"\.\w+$", "", regex=True))
    return _first_alike(stems.where(stems.isin(sources)))


def _file_sizes(paths: pd.Series) -> pd.Series:
    """NaN for a file that is absent. os.path is several times faster than pathlib, over a million rows."""
    folders = folders_of(paths)
    found = paths[folders.isin(list(filter(os.path.isdir, folders.dropna().unique())))]
    sizes = [os.path.getsize(path) if os.path.isfile(path) else np.nan for path in found]  # noqa: PTH113, PTH202
    return pd.Series(sizes, found.index, float).reindex(paths.index)


def _same_bytes(table: pd.DataFrame, sizes: pd.Series) -> np.ndarray:
    """For each row, the first with an identical file and face box. Only files of equal size are read."""
    suspects = table.loc[sizes.index[sizes.duplicated(keep=False) & (sizes > 0)]]
    contents = {path: _content(path) for path in suspects["path"].unique()}
    faces = suspects.reindex(columns=BOX_COLUMNS).assign(content=suspects["path"].map(contents))
    return _first_alike(faces.groupby(list(faces), dropna=False).ngroup().reindex(table.index))


def _content(path: str) -> str:
    """A file that cannot be read is like no other. Embedding reports it."""
    try:
        return file_fingerprint(path)
    except OSError:
        return path


def _looking_alike(images: Manifest, present: np.ndarray, groups: Sequence[str]) -> np.ndarray:
    """For each row, the first that differs from it only by light, sharpness, size or a mirror.

    Only the rows at ``present`` are compared, and only within an expression, unless their pixels are equal.
    Near copies count once they are 15%, and five, of an expression's faces in the set or in some group.
    A copy that was rotated or cropped is missed.
    """
    table, shown = images.table, images.table.iloc[present]
    boxes = shown.reindex(columns=BOX_COLUMNS).to_numpy(float)
    thumbnails = np.stack(list(map(_thumbnail, shown["path"], boxes)))
    levels = pd.Series([each.tobytes() if each.any() else None for each in thumbnails], present)
    equal, first = _first_alike(levels.reindex(table.index)), np.arange(len(table))
    for rows in shown.groupby("expression").indices.values():
        straight, mirrored = (thumbnails[rows, :, ::step].reshape(len(rows), -1) for step in (1, -1))
        for block in np.array_split(np.arange(len(rows)), len(rows) // 500 + 1):
            likeness = np.maximum(straight[block] @ straight.T, straight[block] @ mirrored.T)
            # Drawn faces are all alike, so a copy must also be far closer than is usual.
            least = np.maximum(_ALIKE, 1 - (1 - np.median(likeness[:, :500], axis=1, keepdims=True)) / 20)
            close = (likeness > least + 1e-5) | (block[:, None] == np.arange(len(rows)))
            first[present[rows[block]]] = present[rows[close.argmax(axis=1)]]
    # Every set from the web has a few near repeats, which hardly move an interval.
    people = _first_alike(_subjects(images))
    repeats = pd.Series(people[first] != people, table.index)
    groups = [each for each in images.attributes if each in groups or is_demographic(each)]
    cells = [
        ["expression"],
        *(["expression", each] for each in groups if table[each].nunique() <= MAX_GROUPS),
    ]
    counts = [repeats.groupby([*map(table.get, cell)]).agg(["sum", "mean"]) for cell in cells]
    return _linked(equal, first) if len(pd.concat(counts).query("sum >= 5 and mean >= 0.15")) else equal


def _thumbnail(path: Any, box: Sequence[float]) -> np.ndarray:
    """Grey, centred and of length one. All zero for a file that cannot be read, which embedding reports."""
    try:
        picture = load_image(str(path), box, at_least=2 * _SIDE)
    except InputError:
        return np.zeros((_SIDE, _SIDE), np.float32)
    levels = np.asarray(picture.convert("L").resize((_SIDE, _SIDE), Image.Resampling.BOX), np.float32)
    levels = levels - levels.mean()
    return levels / (np.linalg.norm(levels) or 1)
