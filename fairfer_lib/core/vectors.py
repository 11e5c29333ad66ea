"""Embeddings read as unit vectors where they lie, so that a large array is never copied."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
from scipy import sparse

from fairfer_lib._utils.containers import as_matrix
from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.wording import are, counted


@dataclass(frozen=True)
class Vectors:
    """Row ``i`` stands for ``values[i] * scale[i]``.

    Sums are in double precision: in single, rounding makes equal embeddings differ, and a test sees it.
    """

    values: np.ndarray
    scale: np.ndarray

    @classmethod
    def unit(cls, embeddings: Any, name: str = "embeddings") -> "Vectors":
        values = as_matrix(embeddings, name)
        lengths = _lengths(values)
        for faulty, fault in ((~np.isfinite(lengths), "NaN or infinite"), (lengths == 0, "all zero")):
            if faulty.any():
                rows = np.flatnonzero(faulty)
                count = f"{counted(len(rows), 'row')} {are(len(rows))}"
                raise InputError(f"{name}: {count} {fault}, first row {rows[0]} (from 0)")
        return cls(values, 1 / lengths)

    def __len__(self) -> int:
        return len(self.values)

    def combine(self, weights: sparse.sparray) -> np.ndarray:
        """The product of a sparse matrix and the vectors."""
        entries, sums = weights.tocsc().tocoo(), np.zeros((weights.shape[0], self.values.shape[1]))
        targets, rows = entries.row.astype(np.intp), entries.col.astype(np.intp)
        _add_rows(self.values, rows, entries.data * self.scale[rows], targets, sums)
        return sums

    def means(self, codes: np.ndarray, n_classes: int) -> np.ndarray:
        """The mean vector of each class; zero for an empty one."""
        rows = np.flatnonzero(codes >= 0)
        weights = 1 / np.bincount(codes[rows])[codes[rows]]
        return self.combine(sparse.coo_array((weights, (codes[rows], rows)), (n_classes, len(self))))

    def scores(self, directions: np.ndarray) -> np.ndarray:
        """Each vector's dot product with each direction."""
        return _dot_rows(self.values, np.ascontiguousarray(directions, float)) * self.scale[:, None]


def compiled(function: Callable) -> Callable:
    """Compile a loop that may run on threads, and may reorder its sums to use vector instructions."""
    dispatcher = numba.njit(nogil=True, fastmath={"reassoc", "contract"})(function)
    # With a read-only package and home, numba finds no folder for its cache, and compiles once per run.
    with suppress(RuntimeError):
        dispatcher.enable_caching()
    return dispatcher


@compiled
def _lengths(values: np.ndarray) -> np.ndarray:
    squares = np.empty(len(values))
    for row in range(len(values)):
        total = 0.0
        for column in range(values.shape[1]):
            total += np.float64(values[row, column]) ** 2
        squares[row] = total
    return np.sqrt(squares)


@compiled
def _add_rows(values: Any, rows: Any, weights: Any, targets: Any, sums: Any) -> None:
    for entry in range(len(rows)):
        row, weight, target = rows[entry], weights[entry], targets[entry]
        for column in range(values.shape[1]):
            sums[target, column] += weight * values[row, column]


@compiled
def _dot_rows(values: np.ndarray, directions: np.ndarray) -> np.ndarray:
    products = np.empty((len(values), len(directions)))
    for row in range(len(values)):
        for direction in range(len(directions)):
            total = 0.0
            for column in range(values.shape[1]):
                total += values[row, column] * directions[direction, column]
            products[row, direction] = total
    return products


def check_widths(**named: Vectors) -> None:
    widths = {name: vectors.values.shape[1] for name, vectors in named.items()}
    if len(set(widths.values())) > 1:
        found = ", ".join(f"{name} {width}" for name, width in widths.items())
        raise InputError(f"the embeddings differ in width ({found}): they must come from one model")
