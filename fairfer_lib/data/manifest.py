"""The two tables that flow through the library: images with labels, and the same with embeddings."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from fairfer_lib.core.pictures import BOX_COLUMNS

RESERVED_COLUMNS = ["path", "expression", "subject", "split", "prediction", "embedding", *BOX_COLUMNS]
# Reasons for which rows are left out, that more than one reader gives.
NO_EXPRESSION, OTHER_SPLIT, NO_SPLIT = "no expression", "in another split", "no split"
EXCLUDED, LISTED_TWICE = "listed in --exclude", "listed twice"


def is_prediction(column: str) -> bool:
    """Whether a column holds a model's predictions: ``prediction``, or ``prediction_NAME`` among several."""
    return column.partition("_")[0] == "prediction"


@dataclass(frozen=True, eq=False)
class Manifest:
    """One row per image, indexed from 0.

    ``table`` has ``path`` (absolute) and any of ``expression``, ``subject``, ``split``, the face box,
    predictions and attribute columns; a table of predictions or embeddings may lack ``path``. Labels are
    text, and a missing one is NA. ``notes`` says, in sentences for the user, what was left out or repaired,
    and ``caveats`` what limits the answer. ``uncounted`` gives the number of rows left out for each reason.
    ``roles`` gives the names that the columns had in the user's own table, if it was one.
    """

    table: pd.DataFrame
    notes: tuple[str, ...] = ()
    uncounted: Mapping[str, int] = field(default_factory=dict)
    caveats: tuple[str, ...] = ()
    roles: Mapping[str, str] = field(default_factory=dict)

    @property
    def attributes(self) -> list[str]:
        return [
            name for name in self.table.columns if name not in RESERVED_COLUMNS and not is_prediction(name)
        ]

    @property
    def prediction_columns(self) -> list[str]:
        return list(filter(is_prediction, self.table.columns))

    def __len__(self) -> int:
        return len(self.table)

    def select(self, rows: Any) -> Self:
        """The rows picked by a mask or by positions."""
        return replace(self, table=self.table.iloc[np.asarray(rows)].reset_index(drop=True))

    def without(self, rows: Any, reason: str) -> Self:
        """Without the rows that a mask picks, which are counted under ``reason``."""
        rows = np.asarray(rows, bool)
        if not rows.any():
            return self
        count = self.uncounted.get(reason, 0) + int(rows.sum())
        return replace(self.select(~rows), uncounted={**self.uncounted, reason: count})

    def noted(self, *notes: str) -> Self:
        return replace(self, notes=(*self.notes, *notes))


@dataclass(frozen=True, eq=False, kw_only=True)
class EmbeddingTable(Manifest):
    """A manifest with one float32 embedding per row, and ``prediction`` where the model has classes.

    ``provenance`` is JSON-like. Its ``model`` names the weights and preprocessing by fingerprint: two
    tables can be compared only if it is the same in both.
    """

    embeddings: np.ndarray
    provenance: dict[str, Any] = field(default_factory=dict)

    def select(self, rows: Any) -> Self:
        return replace(super().select(rows), embeddings=self.embeddings[np.asarray(rows)])
