"""From a table's text to a manifest's columns: names, labels, age bins, splits and face boxes."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from unicodedata import normalize

import numpy as np
import pandas as pd

from fairfer_lib._utils.containers import as_sequence
from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.limits import MAX_CLASSES
from fairfer_lib._utils.missing import placeholders
from fairfer_lib._utils.wording import counted, some_of
from fairfer_lib.data.ages import bins_behind_dates, spell_age
from fairfer_lib.data.labels import canonical_expression, members, plain_label, tidy_label
from fairfer_lib.data.manifest import BOX_COLUMNS, is_prediction
from fairfer_lib.data.roles import Roles, holds_scores, mentions_demographic, name_columns
from fairfer_lib.data.tables import Table, respell

_SPLIT_SPELLINGS = {
    "train": ["training"],
    "valid": ["val", "validation", "dev", "publictest"],
    "test": ["testing", "privatetest"],
}
SPLITS = tuple(_SPLIT_SPELLINGS)
_SPLIT_OF = {word: split for split, words in _SPLIT_SPELLINGS.items() for word in (split, *words)}


def canonical_split(name: str) -> str:
    """train, valid or test for any of their spellings; any other name in lower case."""
    name = plain_label(name)
    return _SPLIT_OF.get(re.sub(r"[ _-]|set$|^fer2013", "", name), name)


def as_labels(table: Table, published: Mapping[str, str] | None = None, unused: Sequence[str] = ()) -> Table:
    """The one way in for labels, whichever file or container held them: our column names, tidy labels.

    A layout gives the ``published`` columns that it needs, with our names for them, and the ``unused`` ones
    of its publisher. Any other column is the user's own, and stays.
    """
    if published:
        table.require(*published)
        if clashes := [ours for name, ours in published.items() if ours != name and ours in table.cells]:
            table.cells = table.cells.drop(columns=[name for name in published if published[name] in clashes])
            table.note(f"the added {some_of(clashes)} was read in place of the published column.")
        order = dict.fromkeys([*published.values(), *(published.get(name, name) for name in table.cells)])
        table.cells = table.cells.rename(columns=published)[list(order)]
    table.cells = table.cells.drop(columns=list(unused), errors="ignore")
    name_columns(table)
    if "embedding" in table.cells:
        del table.cells["embedding"]
        table.note("left out the column 'embedding', which holds text.")
    tidy_labels(table)
    return table


def tidy_labels(table: Table) -> None:
    """Give every column but ``path`` its one spelling, in place."""
    cells = table.cells
    for name in cells.columns.difference(["path", "subject", *BOX_COLUMNS], sort=False):
        is_age = re.search(r"(^|_)age(s|group|range|bin)?($|_)", name)
        # Ids and scores are no labels, and tidying a million of them would take most of an audit's time.
        if not is_age and _is_id_or_score(cells[name], name):
            continue
        cells[name] = respell(cells[name], tidy_label)
        # A model may have a class "none", and only the audit knows whether the user has mapped it.
        if name != "split" and not is_prediction(name):
            _blank_placeholders(table, name)
        table.refuse(
            cells[name].isin(["#ref!", "#value!", "#name?", "#div/0!", "#num!", "#null!"]),
            name,
            "a spreadsheet left errors in place of labels",
        )
        if name == "expression" or is_prediction(name):
            cells[name] = respell(cells[name], canonical_expression)
        elif name == "split":
            cells[name] = respell(cells[name], canonical_split)
        elif is_age:
            cells[name] = respell(cells[name], _age_spellings(table, name).get)
        elif cells[name].nunique() <= 1000:
            cells[name] = respell(cells[name], _list_spellings(table, name).get)
    if "subject" in cells:
        cells["subject"] = respell(cells["subject"], lambda name: normalize("NFC", name))
        _blank_placeholders(table, "subject")
    if cells.columns.isin(BOX_COLUMNS).any():
        cells[BOX_COLUMNS] = pixels(table, BOX_COLUMNS)
        for name in BOX_COLUMNS[2:]:
            table.refuse(cells[name] <= 1, name, "a face box is measured in pixels, and must exceed one")


def _is_id_or_score(column: pd.Series, name: str) -> bool:
    count = column.nunique()
    return count > 100_000 or (
        count > MAX_CLASSES and not mentions_demographic(name) and holds_scores(column)
    )


def _blank_placeholders(table: Table, name: str) -> None:
    column = table.cells[name]
    if found := placeholders(column.value_counts().index[:1000].tolist(), name):
        count = counted(int(column.isin(found).sum()), "row")
        table.note(f"in '{name}', read {some_of(sorted(found))} as unknown ({count}). Rename any real label.")
        table.cells[name] = column.mask(column.isin(found))


def _list_spellings(table: Table, name: str) -> dict[str, str | None]:
    """One spelling for several groups in a cell, in any order. "hispanic/latino" alone is just a name."""
    parts = {label: members(label) for label in table.cells[name].dropna().unique()}
    spelt = Counter(parts.values())
    lists = {
        label: ";".join(each) or None
        for label, each in parts.items()
        if re.search(r"[;|]|^\[", label) or spelt[each] > 1
    }
    if changed := [f"'{label}' as '{to}'" for label, to in lists.items() if to and label != to]:
        table.note(f"in '{name}', the order of a cell's groups does not count: read {some_of(changed)}.")
    return {label: lists.get(label, label) for label in parts}


def _age_spellings(table: Table, name: str) -> dict[str, str]:
    labels = table.cells[name].dropna().unique().tolist()
    dates = bins_behind_dates(labels)
    table.refuse(
        table.cells[name].isin([label for label, span in dates.items() if span is None]),
        name,
        "these are dates, and the bins behind them are unclear. Format the column as text and retype them",
    )
    if dates:
        repairs = some_of(f"{label} as {span}" for label, span in dates.items())
        table.note(f"a spreadsheet had turned bins of '{name}' into dates; read {repairs}.")
    return {label: dates.get(label) or spell_age(label) for label in labels}


def pixels(table: Table, names: list[str]) -> pd.DataFrame:
    """The numbers in the four columns of a face box. A row has all of them, or none."""
    table.require(*names)
    texts = table.cells[names].astype("string").fillna("")
    numbers = texts.replace(",", ".", regex=True).apply(pd.to_numeric, errors="coerce").astype(float)
    # 1,024 may be a thousand or one, and so may 1.024 in a table that has decimal commas.
    marks = ".," if any(texts[name].str.contains(",").any() for name in names) else ","
    for name in names:
        ambiguous = texts[name].str.fullmatch(rf"[1-9]\d?[{marks}]\d{{3}}")
        table.refuse(ambiguous, name, "write pixels with no thousands separator, and at most two decimals")
        absent = texts.ne("").any(axis=1) & ~np.isfinite(numbers[name])
        table.refuse(absent, name, "a face box needs four plain numbers of pixels")
    return numbers


def locate(table: Table, root: Path, split: str | None = None) -> pd.DataFrame:
    """The rows with absolute paths, indexed by where each was listed, for use in messages.

    ``split`` is that of the whole file, and yields to a column of that name.
    """
    table.refuse(table.cells["path"].isna(), "path", "these rows name no image")
    paths = [full_path(name, root) for name in table.cells["path"]]
    origins = [f"{table.path.name}, row {row}" for row in table.cells.index]
    rows = table.cells.assign(path=paths).set_axis(origins)
    return rows.assign(split=split) if split and "split" not in rows else rows


def full_path(name: str, root: Path | str) -> str:
    name = name.replace("\\", "/")
    # os.path is several times faster than pathlib, which counts over a million rows.
    return os.path.normpath(os.path.join(root, os.path.expanduser(name) if name[:2] == "~/" else name))  # noqa: PTH111, PTH118


def labelled_rows(table: Table, root: Path, roles: Roles | None = None) -> pd.DataFrame:
    """The rows of a table whose images need not exist, indexed from 0, with any paths made absolute."""
    name_columns(table, roles)
    rows = as_labels(table).cells.reset_index(drop=True)
    if "path" in rows:
        folder = str(root)
        rows["path"] = respell(rows["path"], lambda name: full_path(name, folder))
    return rows


def name_codes(
    labels: Iterable[str], classes: Sequence[str] | None, source: Path
) -> tuple[dict[str, str], list[str]]:
    """The expression behind each numeric label, and a note of it. Nothing, if the labels are names."""
    classes = [str(name) for name in as_sequence(classes, "classes")]
    codes = {label: int(label) for label in labels if label.isdecimal()}
    if not codes:
        return {}, []
    listed = some_of(sorted(codes, key=codes.__getitem__), 12)
    if not classes:
        raise InputError(
            f"{source}: the expressions are numbers ({listed}), and data sets number them differently. "
            "Give 'classes', their names in order."
        )
    firsts = [first for first in (0, 1) if all(0 <= code - first < len(classes) for code in codes.values())]
    if len(firsts) != 1:
        cause = "could count from 0 or from 1" if firsts else f"do not fit the {len(classes)} classes given"
        raise InputError(f"{source}: the expression numbers ({listed}) {cause}. Replace them with names.")
    names = {label: canonical_expression(classes[codes[label] - firsts[0]]) for label in sorted(codes)}
    return names, [f"Expression numbers were read as {', '.join(f'{c} = {n}' for c, n in names.items())}."]
