"""A test set sorted by what is known before any label is bought: its expressions, and the models' hits."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fairfer_lib._utils.errors import InputError, InputWarning
from fairfer_lib.stats.inputs import Labels, as_column, encode, subject_codes


@dataclass(frozen=True)
class Cells:
    """Labels are a random sample of each cell: the images of one expression, stratum and pattern of hits.

    Of ``length`` images, ``rows`` have an expression, and every other array describes those alone.
    ``hits`` is models by images.
    """

    length: int
    rows: np.ndarray
    expressions: Labels
    hits: np.ndarray
    subjects: np.ndarray
    codes: np.ndarray

    @classmethod
    def of(cls, expressions: Any, predictions: Any, subjects: Any = None, strata: Any = None) -> "Cells":
        """``predictions`` is one model's, or a DataFrame with a column per model."""
        truth = encode(expressions, "expressions")
        length, rows = len(truth.codes), np.flatnonzero(truth.codes >= 0)
        several = isinstance(predictions, pd.DataFrame)
        columns = [column for _, column in predictions.items()] if several else [predictions]
        if not columns:
            raise InputError("predictions has no columns")
        hits = np.array([_hits(truth, column)[rows] for column in columns])
        codes = truth.codes[rows]
        if strata is not None:
            given = pd.factorize(as_column(strata, "strata", length))[0][rows]
            codes = codes * (length + 1) + given + 1
        for hit in hits:
            codes = np.unique(codes * 2 + hit, return_inverse=True)[1]
        people = subject_codes(subjects, "subjects", length)[rows]
        return cls(length, rows, Labels(truth.codes[rows], truth.names), hits, people, codes)

    @property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.codes)

    def count(self, chosen: np.ndarray) -> np.ndarray:
        """How many of each cell's images are chosen."""
        return np.bincount(self.codes, chosen).astype(int)

    @property
    def sides(self) -> np.ndarray:
        """Which cells hold the misses and the hits: models by expressions by (miss, hit) by cells."""
        sides = np.zeros((len(self.hits), len(self.expressions), 2, self.codes.max() + 1))
        sides[
            np.arange(len(self.hits))[:, None], self.expressions.codes, self.hits.astype(int), self.codes
        ] = 1
        return sides

    def units(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A unit is a subject's images of one expression: each image's unit, and each unit's two parts."""
        keys, unit = np.unique(
            self.subjects * len(self.expressions) + self.expressions.codes, return_inverse=True
        )
        return unit, *np.divmod(keys, len(self.expressions))


def _hits(truth: Labels, predictions: Any) -> np.ndarray:
    predicted = as_column(predictions, "predictions", len(truth.codes))
    if missing := int((predicted.isna().to_numpy() & (truth.codes >= 0)).sum()):
        raise InputError(f"{missing:,} predictions are missing")
    codes = truth.names.get_indexer(predicted.astype(object))
    if (codes < 0).all():
        raise InputError(
            f"no prediction is one of the expressions: the predictions are {list(predicted.unique()[:10])} "
            f"and the expressions are {list(truth.names)}"
        )
    if (codes < 0).any() and len(never := truth.names.delete(np.unique(codes[codes >= 0]))):
        warnings.warn(
            f"{list(never)} are never predicted, and {list(predicted[codes < 0].unique()[:10])} "
            "are not among the expressions. If these are other names for the same thing, make them match.",
            InputWarning,
            stacklevel=4,
        )
    return codes == truth.codes


def sum_by(codes: np.ndarray, values: np.ndarray, length: int = 0) -> np.ndarray:
    """The sum of the rows of ``values`` that share each code."""
    return np.column_stack([np.bincount(codes, column, length) for column in values.T])
