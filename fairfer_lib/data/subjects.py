"""Which faces are not independent: those of one person, and copies of one picture.

Counted as independent, they would make every interval too narrow and chance look like bias.
"""

import os
import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.limits import MAX_GROUPS
from fairfer_lib._utils.wording import counted, listed, some_of
from fairfer_lib.core.images import load_image
from fairfer_lib.data.labels import AnyManifest
from fairfer_lib.data.manifest import BOX_COLUMNS, Manifest
from fairfer_lib.data.tables import column_name

_FOR_LIFE = re.compile(r"(^|_)(gender|sex|race|ethnicity)($|_)")
_DEMOGRAPHIC = re.compile(r"gender|sex|race|ethnic|(^|_)age|skin|tone|countr|nation|origin|region|ancestr")
# What Roboflow and augmenting scripts put between a picture's own name and its extension.
_AUGMENTED = r"(?i)(?:\.rf\.[0-9a-f]+|[ ._-]+(?:aug|[hv]?flip|mirror|rot[\d_a]|copy)[^/\\]*)\.\w+$"
_SIDE, _ALIKE, _MOST_COMPARED = 24, 0.98, 50_000


def with_subjects(
    images: AnyManifest, name: str, audited: Collection[str] = (), *, pixels: bool = True
) -> AnyManifest:
    """The set with one ``subject`` for all copies of a picture. Subjects that are in doubt are refused.

    ``audited`` names columns that the user asked for as groups, and so are not people. Copies are
    known by their files' names and, with ``pixels``, by their looks, unless the table lists people already.
    """
    table = images.table
    subjects = table.get("subject", pd.Series(index=table.index, dtype="string"))
    _refuse_rounded(subjects, name)
    if subjects.isna().all():
        _refuse_unnamed_people(images, name, set(map(column_name, audited)))
    if "path" not in table or (subjects.notna().all() and not subjects.is_unique):
        return images
    people = _first_alike(subjects)
    for sign, find in [("names", _named_alike), ("pixels", _looking_alike)][: 1 + pixels]:
        if (people[first := find(images, people)] == people).all():
            continue
        links = (np.tile(np.arange(len(table)), 2), np.concatenate([people, first]))
        graph = sparse.coo_array((np.ones(2 * len(table)), links), shape=(len(table),) * 2)
        joined = _first_alike(pd.Series(connected_components(graph, directed=False)[1]))
        copies = counted(len(set(people)) - len(set(joined)), "repeat")
        named = subjects.astype("string").groupby(joined).transform("first")
        subject = named.fillna("picture " + pd.Series(joined + 1, table.index).astype("string"))
        note = f"Copies of a picture are one subject: found {copies} by their {sign}."
        images = replace(images, table=table.assign(subject=subject)).noted(note)
        people = joined
    return images


def _first_alike(values: pd.Series) -> np.ndarray:
    """For each row, the first row that has its value. A missing value is like no other."""
    codes, rows = pd.factorize(values)[0], np.arange(len(values))
    _, first, inverse = np.unique(codes, return_index=True, return_inverse=True)
    return np.where(codes < 0, rows, first[inverse])


def _refuse_rounded(subjects: pd.Series, name: str) -> None:
    ids = pd.Series(subjects.dropna().unique(), dtype="string")
    parts = ids.str.extract(r"^\d(?:[.,](\d+))?[eE]\+(\d+)$").fillna({0: ""}).dropna()
    # R writes 100000 as 1e+05, and loses nothing.
    decimals, digits = parts[0].str.len(), parts[1].astype(int)
    rounded = parts.index[(decimals < digits) & ((decimals > 0) | (digits >= 11))]
    # Saved again as plain numbers, they keep the six digits that were shown, or the fifteen that were held.
    if rounded.empty and len(ids) > 1 and ids.str.fullmatch(r"\d{6}0{6,}|\d{15}0+").all():
        rounded = ids.index
    if len(rounded) and subjects[subjects.isin(ids[rounded])].duplicated().any():
        raise InputError(
            f"{name}: subjects such as {some_of(ids[rounded], 2)} were rounded as numbers, which merges "
            "different people. Take the ids from the original file, and keep that column as text."
        )


def _refuse_unnamed_people(images: Manifest, name: str, audited: Collection[str]) -> None:
    """People, clips and sessions show themselves under any name: each keeps to one group, unlike chance."""
    table = images.table
    sizes = table[images.attributes].nunique()
    for column in images.attributes:
        if column in audited or _DEMOGRAPHIC.search(column):
            continue
        first = _first_alike(table[column])
        others = [each for each in images.attributes if each != column and 1 < sizes[each] <= MAX_GROUPS]
        groups = list(filter(_FOR_LIFE.search, others))
        kept = {each: _keeps_to_one(table[each], first) for each in groups or others}
        groups = [each for each, keeps in kept.items() if keeps]
        if not groups or any(keeps is False and _FOR_LIFE.search(each) for each, keeps in kept.items()):
            continue
        if sizes[column] > max(len(table[groups].drop_duplicates()), 4):
            raise InputError(
                f"{name}: is '{column}' the subject? Each of its {sizes[column]:,} values keeps to one "
                f"{listed(groups)}, as people do, and one person's faces are not independent. If so, name "
                "that column 'subject'. If not, remove it, or ask for it as an attribute."
            )


def _keeps_to_one(groups: pd.Series, first: np.ndarray) -> bool | None:
    """Whether rows have the group of their ``first``, a few slips apart. None if chance could do as much."""
    codes = pd.factorize(groups)[0]
    repeats = (first != np.arange(len(first))) & (codes >= 0) & (codes[first] >= 0)
    by_chance = repeats.sum() * (1 - (groups.value_counts(normalize=True) ** 2).sum())
    return bool((codes != codes[first])[repeats].sum() <= by_chance / 10) if by_chance >= 5 else None


def _named_alike(images: Manifest, people: np.ndarray) -> np.ndarray:
    paths = images.table["path"].astype("string")
    marked = paths[paths.str.contains(_AUGMENTED, na=False)]
    sources = marked.str.replace(_AUGMENTED, "", regex=True)
    # A few names for a whole set are dates or the like: 2024_aug_01. One file may hold several faces.
    if sources.nunique() < 5 and not marked.str.contains(".rf.", regex=False).any():
        return people if BOX_COLUMNS[0] in images.table else _first_alike(paths)
    stems = sources.reindex(paths.index).fillna(paths.str.replace(r"\.\w+$", "", regex=True))
    return _first_alike(stems.where(stems.isin(sources)))


def _looking_alike(images: Manifest, people: np.ndarray) -> np.ndarray:
    """For each row, the first of its expression that differs only by light, sharpness, size or a mirror."""
    table, first = images.table, people.copy()
    if len(table) > _MOST_COMPARED or not os.path.isfile(str(table["path"].iloc[0])):  # noqa: PTH113
        return people
    boxes = table.reindex(columns=BOX_COLUMNS).to_numpy(float)
    thumbnails = np.stack(list(map(_thumbnail, table["path"], boxes)))
    for rows in table.groupby("expression").indices.values():
        straight, mirrored = (thumbnails[rows, :, ::step].reshape(len(rows), -1) for step in (1, -1))
        for block in np.array_split(np.arange(len(rows)), len(rows) // 500 + 1):
            likeness = np.maximum(straight[block] @ straight.T, straight[block] @ mirrored.T)
            # Drawn faces are all alike, so a copy must also be far closer than is usual.
            least = np.maximum(_ALIKE, 1 - (1 - np.median(likeness[:, :500], axis=1, keepdims=True)) / 20)
            close = (likeness > least + 1e-5) | (block[:, None] == np.arange(len(rows)))
            first[rows[block]] = rows[close.argmax(axis=1)]
    # Every set from the web has a few repeats, which hardly move an interval.
    repeats = pd.Series(people[first] != people, table.index)
    groups = [each for each in images.attributes if table[each].nunique() <= MAX_GROUPS]
    cells = [["expression"], *(["expression", each] for each in groups)]
    counts = [repeats.groupby([*map(table.get, cell)]).agg(["sum", "mean"]) for cell in cells]
    return first if len(pd.concat(counts).query("sum >= 5 and mean >= 0.15")) else people


def _thumbnail(path: Any, box: Sequence[float]) -> np.ndarray:
    """Grey, centred and of length one. All zero for a file that cannot be read, which embedding reports."""
    try:
        picture = load_image(str(path), box, at_least=2 * _SIDE)
    except InputError:
        return np.zeros((_SIDE, _SIDE), np.float32)
    levels = np.asarray(picture.convert("L").resize((_SIDE, _SIDE), Image.Resampling.BOX), np.float32)
    levels = levels - levels.mean()
    return levels / (np.linalg.norm(levels) or 1)
