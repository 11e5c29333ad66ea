"""One row is one face. A table whose rows stand for more or for less is mended or refused."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.limits import MAX_MODELS
from fairfer_lib._utils.wording import counted, some_of
from fairfer_lib.data.labels import AnyManifest
from fairfer_lib.data.manifest import BOX_COLUMNS, LISTED_TWICE, EmbeddingTable, Manifest
from fairfer_lib.data.roles import as_option, numbers_in

_WEIGHTS = re.compile(r"(.*_|sample|survey)?(weights?|wt|wgt)|n|counts?|freq(uency)?")
_MODELS = re.compile(r"(model|checkpoint)s?(_?(name|id|version))?")
_ONE_COLUMN_EACH = "Give one row for each face, and one column for each model: prediction_NAME."
# Parts of a table perform differently if chance would set them so far apart this seldom.
_BEYOND_CHANCE = 1e-3


def one_row_each(images: AnyManifest, name: str, groups: Sequence[str]) -> AnyManifest:
    """The set with each face once. ``groups`` are its columns of groups."""
    others = [column for column in images.attributes if column not in groups]
    _refuse_weights(images.table[others], name)
    images = _without_repeats(images, name, groups)
    if images.prediction_columns:
        _refuse_stacked_models(images, name, groups, others)
    return images


def _refuse_weights(others: pd.DataFrame, name: str) -> None:
    for column in filter(_WEIGHTS.fullmatch, others):
        numbers = numbers_in(others[column])
        if len(numbers) > 1 and numbers.notna().all():
            raise InputError(
                f"{name}: '{column}' seems to hold weights or counts, and weights are not used: each row "
                "is one face. Give one row for each face that was tested. To audit the rows as they are, "
                "or if the column means something else, remove or rename it."
            )


def _without_repeats(images: AnyManifest, name: str, groups: Sequence[str]) -> AnyManifest:
    table = images.table
    # Embeddings show for themselves which rows are copies.
    if "path" not in table or isinstance(images, EmbeddingTable):
        return images
    face = ["path", *table.columns.intersection(BOX_COLUMNS)]
    again = table[table["path"].notna() & table.duplicated(face, keep=False)]
    if again.empty:
        return images
    labels = [*table.columns.intersection(["expression", "subject"]), *images.prediction_columns, *groups]
    repeats = again.duplicated([*face, *labels])
    if len(clashes := again["path"][~repeats & again[~repeats].duplicated(face)].unique()):
        roles = {role: column for role, column in images.roles.items() if role != "path"}
        frames = as_option({"subject": images.roles.get("path", "path")} | roles, path="")
        raise InputError(
            f"{name} lists {counted(len(clashes), 'image')} more than once, with different predictions or "
            f"labels: {some_of(clashes, 2)}. If these are several models' or runs', they cannot be pooled. "
            f"{_ONE_COLUMN_EACH} If a file holds several faces or frames, give {frames}"
        )
    note = f"Left out {counted(int(repeats.sum()), 'row')} that listed an image again, with the same labels."
    return images.without(repeats.reindex(table.index, fill_value=False), LISTED_TWICE).noted(note)


def _refuse_stacked_models(images: Manifest, name: str, groups: Sequence[str], others: Sequence[str]) -> None:
    """Pooled, one model's gap can cancel another's, and every face is counted several times."""
    table = images.table
    # With files, each row is known to be another picture. With no subjects, equal parts prove nothing.
    has_files = "path" in table and table["path"].notna().all() and not isinstance(images, EmbeddingTable)
    may_repeat = "subject" in table and table["subject"].notna().all() and not has_files
    sizes = {column: table[column].nunique() for column in others}
    for column in (each for each in others if 1 < sizes[each] <= MAX_MODELS):
        if _MODELS.fullmatch(column) or (may_repeat and _retests_the_faces(images, column, groups)):
            raise InputError(
                f"{name}: '{column}' ({some_of(sorted(table[column].dropna().unique()), 3)}) seems to stack "
                f"several models or runs, which cannot be pooled. {_ONE_COLUMN_EACH} If the rows are all "
                "one model's, on different pictures, remove or rename that column."
            )


def _retests_the_faces(images: Manifest, column: str, groups: Sequence[str]) -> bool:
    """Whether each of a column's values has the same subjects and expressions, and other results."""
    table = images.table
    if table[column].value_counts().nunique() > 1:
        return False
    kinds = table.groupby(["subject", "expression"]).ngroup()
    faces = kinds.groupby([kinds, table[column]]).size().unstack(fill_value=0)
    if (faces.nunique(axis=1) > 1).any():
        return False
    hit = table[images.prediction_columns[0]].eq(table["expression"]).fillna(False)
    cells = table.groupby(["expression", *groups], dropna=False).ngroup()
    tally = hit.astype(int).groupby([cells, table[column]]).agg(["sum", "size"]).unstack(fill_value=0)
    hits, size = tally["sum"].to_numpy(), tally["size"].to_numpy()
    # Pearson's test that, within each expression and group, every value has the same recall.
    recall = hits.sum(axis=1, keepdims=True) / size.sum(axis=1, keepdims=True)
    variance = size * recall * (1 - recall)
    varies = (variance > 0).all(axis=1)
    statistic = np.sum((hits - size * recall)[varies] ** 2 / variance[varies])
    return bool(chdtrc(varies.sum() * (hits.shape[1] - 1), statistic) < _BEYOND_CHANCE)
