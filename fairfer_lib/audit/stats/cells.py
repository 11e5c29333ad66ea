"""A test set sorted by what is known before any label is bought: its expressions, and the models' hits."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fairfer_lib._utils.containers import check_same_order
from fairfer_lib._utils.errors import InputError, InputWarning
from fairfer_lib._utils.wording import are, counted
from fairfer_lib.core.inputs import Labels, as_column, encode, subject_codes


@dataclass(frozen=True)
class Cells:
    """Labels are sampled within each cell: the images of one expression, stratum and pattern of hits.

    Of ``length`` images, ``rows`` have an expression, and every other array describes those alone.
    ``predictions`` has one entry for each model. Its names are the expressions, then the other classes.
    """

    length: int
    rows: np.ndarray
    expressions: Labels
    predictions: list[Labels]
    subjects: np.ndarray
    strata: np.ndarray

    @classmethod
    def of(
        cls,
        expressions: Any,
        predictions: Any,
        subjects: Any = None,
        strata: Any = None,
        needed: np.ndarray | bool = True,
        *,
        missing_is_miss: bool = False,
        **others: Any,
    ) -> "Cells":
        """``predictions`` is one model's, or a DataFrame with a column per model.

        Images that are not ``needed`` are left out. A missing prediction is refused, unless
        ``missing_is_miss``: it is then of no class, and has the code -1. ``others`` are the caller's further
        columns, which must list the images in the same order.
        """
        check_same_order(
            expressions=expressions, predictions=predictions, subjects=subjects, strata=strata, **others
        )
        truth = encode(expressions, "expressions")
        length, rows = len(truth.codes), np.flatnonzero((truth.codes >= 0) & needed)
        if not len(rows):
            raise InputError("no image has both an expression and a group")
        several = isinstance(predictions, pd.DataFrame)
        columns = [column for _, column in predictions.items()] if several else [predictions]
        if not columns:
            raise InputError("predictions has no columns")
        given = np.zeros(length) if strata is None else as_column(strata, "strata", length)
        said = [as_column(each, "predictions", length).iloc[rows] for each in columns]
        return cls(
            length,
            rows,
            Labels(truth.codes[rows], truth.names),
            [_classes(each, truth.names, missing_is_miss) for each in said],
            pd.factorize(subject_codes(subjects, "subjects", length)[rows], sort=True)[0],
            pd.factorize(given)[0][rows] + 1,
        )

    @cached_property
    def has_repeats(self) -> bool:
        """Whether any subject has several images."""
        return bool(self.subjects.max() + 1 < len(self.subjects))

    @cached_property
    def hits(self) -> np.ndarray:
        """Whether each prediction is right: models by images."""
        return np.array([each.codes == self.expressions.codes for each in self.predictions])

    @cached_property
    def codes(self) -> np.ndarray:
        """Each image's cell."""
        codes = self.expressions.codes * (self.strata.max() + 1) + self.strata
        for hit in self.hits:
            codes = pd.factorize(codes * 2 + hit, sort=True)[0]
        return codes

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.codes)

    def count(self, chosen: np.ndarray) -> np.ndarray:
        """How many of each cell's images are chosen."""
        return np.bincount(self.codes, chosen).astype(int)

    @cached_property
    def outcomes(self) -> np.ndarray:
        """Which cells hold the misses and the hits: models by expressions by (miss, hit) by cells."""
        found = np.zeros((len(self.hits), len(self.expressions), 2, len(self.sizes)))
        found[np.arange(len(self.hits))[:, None], self.expressions.codes, self.hits * 1, self.codes] = 1
        return found


def _classes(predicted: pd.Series, expressions: pd.Index, missing_is_miss: bool) -> Labels:
    codes, said = pd.factorize(predicted)
    if not missing_is_miss and (missing := int((codes < 0).sum())):
        raise InputError(f"{counted(missing, 'prediction')} {are(missing)} missing")
    said = pd.Index(list(said), dtype=object, tupleize_cols=False)
    others, never = said[~said.isin(expressions)], expressions[~expressions.isin(said)]
    if len(others) == len(said):
        raise InputError(
            f"no prediction is one of the expressions: the predictions are {list(said[:10])} "
            f"and the expressions are {list(expressions)}"
        )
    if len(others) and len(never):
        warnings.warn(
            f"{list(never)} are never predicted, and {list(others[:10])} "
            "are not among the expressions. If these are other names for the same thing, make them match.",
            InputWarning,
            stacklevel=4,
        )
    names = expressions.astype(object).append(others[others.map(str).argsort()])
    # By Python's equality: pandas would find True among the expressions above, and then not at 1.
    position = {name: code for code, name in enumerate(names)}
    return Labels(np.array([*(position[name] for name in said), -1])[codes], names)


def sum_by(codes: np.ndarray, values: np.ndarray, length: int = 0) -> np.ndarray:
    """The sum of the rows of ``values`` that share each code."""
    return np.column_stack([np.bincount(codes, column, length) for column in values.T])


def tally(shape: tuple[int, ...], *codes: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """The count, or the sum of ``weights``, for each combination of codes."""
    return np.bincount(np.ravel_multi_index(codes, shape), weights, np.prod(shape)).reshape(shape)
