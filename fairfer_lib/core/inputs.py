"""Check what a caller passes, and turn labels into codes."""

import warnings
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from fairfer_lib._utils.containers import as_series
from fairfer_lib._utils.errors import InputError, InputWarning
from fairfer_lib._utils.limits import MAX_GROUPS, MAX_SHUFFLES
from fairfer_lib._utils.missing import is_missing, placeholders
from fairfer_lib._utils.wording import are, some_of

RULES = ("corrected", "paper")

# One subject says nothing about spread, so it can be neither tested nor given an interval.
MIN_SUBJECTS = 2


@dataclass(frozen=True)
class Options:
    """How significance is decided."""

    rule: str = "corrected"
    alpha: float = 0.05
    n_permutations: int = 10_000
    seed: int = 0

    def __post_init__(self) -> None:
        if self.rule not in RULES:
            raise InputError(f"rule must be 'corrected' or 'paper', not {self.rule!r}")
        if not isinstance(self.alpha, Real) or not 0 < self.alpha < 1:
            raise InputError(f"alpha must be a number between 0 and 1, not {self.alpha!r}")
        if not _is_whole(self.n_permutations) or not 1 <= self.n_permutations <= MAX_SHUFFLES:
            raise InputError(
                f"n_permutations must be a whole number from 1 to {MAX_SHUFFLES:,}, "
                f"not {self.n_permutations!r}"
            )
        if not _is_whole(self.seed) or self.seed < 0:
            raise InputError(f"seed must be a whole number, 0 or more, not {self.seed!r}")

    def smallest_p(self, tables: int) -> float:
        """The lowest p-value that shuffles can give in a family of that many tables, whatever the data."""
        return (tables if self.rule == "corrected" else 1) / (self.n_permutations + 1)


def _is_whole(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


@dataclass(frozen=True)
class Labels:
    """``codes[i]`` indexes ``names``, and is -1 where the label is missing."""

    codes: np.ndarray
    names: pd.Index

    def __len__(self) -> int:
        return len(self.names)


def as_column(values: Any, name: str, length: int | None = None) -> pd.Series:
    """One label per image, taken by position, with blank text as missing."""
    column = _read(values, name, length)
    # Labels come back as they were given, so two spellings of one cannot be merged as a table's are.
    spellings: dict[str, list[Any]] = {}
    for label in column.dropna().unique():
        spellings.setdefault(" ".join(str(label).split()).lower(), []).append(label)
    if mixed := [" and ".join(map(repr, each)) for each in spellings.values() if len(each) > 1]:
        raise InputError(f"{name} spells one label in several ways: {some_of(mixed)}. Make them the same.")
    return column


def _read(values: Any, name: str, length: int | None) -> pd.Series:
    column = as_series(values, name)
    if length is not None and len(column) != length:
        raise InputError(f"{name} has {len(column):,} labels for {length:,} images")
    return _without(column, [label for label in _distinct(column) if is_missing(label)])


def _distinct(column: pd.Series) -> list[Any]:
    return list(column.cat.categories if column.dtype == "category" else column.dropna().unique())


def _without(column: pd.Series, labels: list[Any]) -> pd.Series:
    if not labels:
        return column
    if column.dtype == "category":
        return column.cat.remove_categories(labels)
    return column.astype(object).mask(column.isin(labels))


def _without_placeholders(column: pd.Series, name: str) -> pd.Series:
    if found := placeholders(_distinct(column), name):
        message = f"{name}: read {some_of(found)} as unknown. Rename any that is a real label."
        warnings.warn(message, InputWarning, stacklevel=4)
    return _without(column, found)


def encode(values: Any, name: str, length: int | None = None) -> Labels:
    """Labels in sorted order, or in a categorical's own order with its empty categories kept."""
    column = _without_placeholders(as_column(values, name, length), name)
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes, names = column.cat.codes.to_numpy(np.intp), column.cat.categories
    else:
        try:
            codes, names = pd.factorize(column, sort=True)
        except TypeError:
            raise InputError(
                f"{name} mixes kinds of label: {some_of(map(repr, _distinct(column)))}"
            ) from None
        names = pd.Index(list(names), tupleize_cols=False)
    if not (codes >= 0).any():
        raise InputError(f"{name} holds no labels")
    if missing := int((codes < 0).sum()):
        warnings.warn(
            f"{missing:,} of {len(codes):,} {name} {are(missing)} missing, and left out",
            InputWarning,
            stacklevel=3,
        )
    return Labels(codes, names)


def check_groups(groups: Labels) -> None:
    if len(groups) < 2:
        raise InputError(f"a comparison needs two groups, and every image is in {groups.names[0]!r}")
    if len(groups) > MAX_GROUPS:
        raise InputError(
            f"there are {len(groups):,} groups and the limit is {MAX_GROUPS}. "
            "Put exact ages into bins, and pass ids as subjects."
        )


def subject_codes(subjects: Any, name: str, length: int) -> np.ndarray:
    """A number per subject. An image with no subject counts as a subject of its own."""
    if subjects is None:
        return np.arange(length)
    codes, _ = pd.factorize(_without_placeholders(_read(subjects, name, length), name))
    return np.where(codes < 0, length + np.arange(length), codes)
