"""Which faces are not independent: those of one person, and copies of one picture.

Counted as independent, they would make every interval too narrow and chance look like bias.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.limits import MAX_ATTRIBUTES, MAX_GROUPS
from fairfer_lib._utils.wording import listed, some_of
from fairfer_lib.data.copies import with_copies_joined
from fairfer_lib.data.labels import AnyManifest
from fairfer_lib.data.manifest import Manifest
from fairfer_lib.data.roles import (
    FOLDER,
    as_option,
    folders_of,
    is_demographic,
    mentions_demographic,
    numbers_in,
)
from fairfer_lib.data.tables import ROW_NAMES, column_name

_FOR_LIFE = re.compile(r"gender|sex|race|ethnic")
# People may lie above their clips, as in person/clip/frame.png.
_FOLDER_LEVELS = 3


def with_subjects(
    images: AnyManifest, name: str, audited: Collection[str] = (), *, is_test: bool = True
) -> AnyManifest:
    """The set with one ``subject`` for all copies of a picture. Subjects that are in doubt are refused.

    ``audited`` names columns that the user asked for as groups, and so are not people. Only the test set
    has its files opened, and only its columns can be named with ``--columns``.
    """
    subjects = images.table.get("subject", pd.Series(dtype="string"))
    audited = set(map(column_name, audited))
    _refuse_rounded(subjects, name)
    if subjects.isna().all() and images.roles.get("subject") != "":
        _refuse_unnamed_people(images, name, audited, is_test)
    if ROW_NAMES in images.table and ROW_NAMES not in audited:
        images = replace(images, table=images.table.drop(columns=ROW_NAMES))
    return with_copies_joined(images, sorted(audited), pixels=is_test)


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


def _refuse_unnamed_people(images: Manifest, name: str, audited: Collection[str], is_test: bool) -> None:
    """People, clips and sessions show themselves under any name: each keeps to one group, unlike chance."""
    table = images.table
    few = [each for each in images.attributes if 1 < table[each].nunique() <= MAX_GROUPS]
    attributes = [each for each in few if each in audited or is_demographic(each)] or few[:MAX_ATTRIBUTES]
    for_life = [each for each in attributes if is_demographic(each) and _FOR_LIFE.search(each)]
    codes = {
        each: pd.factorize(table[each])[0] for each in (*attributes, "expression", "split") if each in table
    }
    for what, column, values in _candidates(images, audited):
        units = pd.factorize(values)[0]
        size = units.max() + 1
        if not 4 < size < (units >= 0).sum():
            continue
        kept = {each: _keeps_to_one(units, codes[each]) for each in for_life or attributes if each != column}
        groups = [each for each, keeps in kept.items() if keeps]
        if not groups or any(kept.get(each) is False for each in for_life):
            continue
        labels = [each for each in codes if each != column and _keeps_to_one(units, codes[each])]
        # Counters start again where tables were joined. Only if they meet the same faces are they names.
        is_counter = column == ROW_NAMES and numbers_in(values).notna().all() and "expression" not in labels
        # Folders such as female/happy are only the labels over again.
        if not is_counter and size > len(table[labels].drop_duplicates()):
            question = (
                f"{name}: is {what} the subject? Each of its {size:,} values keeps to one {listed(groups)}"
            )
            raise InputError(
                f"{question}, as people do, and one person's faces are not independent. "
                + _ways_out(images, column, is_test)
            )


def _candidates(images: Manifest, audited: Collection[str]) -> Iterator[tuple[str, str | None, pd.Series]]:
    """What might tell people apart: its description, any name for ``--columns``, and its values."""
    table = images.table
    for column in images.attributes:
        if column not in audited and not mentions_demographic(column):
            yield "the index (the row names)" if column == ROW_NAMES else f"'{column}'", column, table[column]
    if "path" in table:
        levels: Sequence[pd.Series] = [folders_of(table["path"])]
        while len(levels) < _FOLDER_LEVELS and levels[-1].nunique() > 4:
            levels = [*levels, folders_of(levels[-1])]
        for level, folders in reversed(list(enumerate(levels))):
            if folders.notna().any():
                nameable = level == 0 and FOLDER not in table
                yield (
                    f"the folder, such as {folders.dropna().iloc[0]},",
                    FOLDER if nameable else None,
                    folders,
                )


def _ways_out(images: Manifest, column: str | None, is_test: bool) -> str:
    if not (is_test and images.roles):
        if column in images.table:
            return "If so, name that column 'subject'. If not, remove it, or ask for it as an attribute."
        return "Say who is shown in a column 'subject', with a value for each row if nobody is shown twice."
    yes = f"give {as_option(images.roles, subject=column)}" if column else "put it in a column 'subject'"
    return f"If so, {yes}\nIf every row is another person, give {as_option(images.roles, subject='')}"


def _keeps_to_one(units: np.ndarray, groups: np.ndarray) -> bool | None:
    """Whether each unit's rows have one group, a few slips apart. None if chance could do as much.

    Both arrays hold a code for each row, with -1 for a missing value.
    """
    known = (units >= 0) & (groups >= 0)
    if not known.any():
        return None
    units, groups, width = units[known], groups[known], groups.max() + 1
    pairs, sizes = np.unique(units * width + groups, return_counts=True)
    commonest = np.zeros(units.max() + 1, int)
    np.maximum.at(commonest, pairs // width, sizes)
    repeats = len(units) - np.count_nonzero(commonest)
    by_chance = repeats * (1 - ((np.bincount(groups) / len(groups)) ** 2).sum())
    return bool(len(units) - commonest.sum() <= by_chance / 10) if by_chance >= 5 else None
