"""The sets as one network sees them. Each is embedded once, when it is first asked for."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.wording import counted, some_of
from fairfer_lib.core.inputs import Labels, subject_codes
from fairfer_lib.core.sample import Sample
from fairfer_lib.core.subjects import join_copies
from fairfer_lib.core.vectors import Vectors
from fairfer_lib.data.labels import in_order
from fairfer_lib.data.manifest import EmbeddingTable, Manifest


class View:
    """One set as one network sees it."""

    def __init__(self, embed: Callable[[], EmbeddingTable]) -> None:
        self._embed = embed
        self.sample = cache(self._sample)

    @cached_property
    def images(self) -> EmbeddingTable:
        return self._embed()

    @cached_property
    def _vectors(self) -> Vectors:
        return Vectors.unit(self.images.embeddings)

    def _sample(self, column: str) -> Sample:
        """The unit embeddings, sorted by the labels in a column."""
        table = self.images.table
        return Sample(self._vectors, labels_of(table[column]), subjects_of(table))

    def select(self, rows: Any) -> "View":
        """Rows are taken from the whole set's embeddings, which are made once for all resamples."""
        return View(lambda: self.images.select(rows))


# By the probe's name. None is the test set.
Views = Mapping[str | None, View]


def selected(views: Views, rows: Mapping[str | None, Any]) -> Views:
    return {name: view.select(rows[name]) if name in rows else view for name, view in views.items()}


def is_embedded(images: Manifest) -> bool:
    return isinstance(images, EmbeddingTable)


def require_images(user: str, sets: Mapping[str, Manifest]) -> None:
    if pathless := [name for name, each in sets.items() if "path" not in each.table]:
        raise InputError(f"{user} needs images, and {some_of(pathless)} gives no paths to them.")


def labels_of(column: pd.Series) -> Labels:
    names = pd.Index(in_order(column))
    return Labels(names.get_indexer(column), names)


def ordered(column: pd.Series) -> pd.Categorical:
    return pd.Categorical(column, in_order(column))


def subjects_of(table: pd.DataFrame) -> np.ndarray:
    return subject_codes(table.get("subject"), "subject", len(table))


def with_copies_joined(images: EmbeddingTable) -> EmbeddingTable:
    """The table with a ``subject`` column in which copies of an image are one subject, if it has copies."""
    subjects, copies = join_copies(images.embeddings, subjects_of(images.table))
    if not copies:
        return images
    names = images.table.get("subject", pd.Series(index=images.table.index, dtype="string"))
    names = names.groupby(subjects).transform("first").astype("string")
    table = images.table.assign(subject=names.fillna(pd.Series(subjects).map("unnamed {}".format)))
    note = f"Exact copies count as the same subject: found {counted(copies, 'repeated image')}."
    return replace(images, table=table).noted(note)
