"""Embeddings read as unit vectors, a block at a time, so that a large array is never copied whole."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairfer_lib._utils.containers import as_matrix
from fairfer_lib._utils.errors import InputError

BLOCK_ROWS = 256


@dataclass(frozen=True)
class Vectors:
    """Row ``i`` stands for ``values[i] * scale[i]``."""

    values: np.ndarray
    scale: np.ndarray

    @classmethod
    def unit(cls, embeddings: Any, name: str = "embeddings") -> "Vectors":
        values = as_matrix(embeddings, name)
        lengths = np.sqrt(np.concatenate([np.einsum("ij,ij->i", rows, rows) for _, rows in _blocks(values)]))
        for faulty, fault in ((~np.isfinite(lengths), "NaN or infinite"), (lengths == 0, "all zero")):
            if faulty.any():
                rows = np.flatnonzero(faulty)
                raise InputError(f"{name}: {len(rows):,} rows are {fault}, first row {rows[0]} (from 0)")
        return cls(values, 1 / lengths)

    def __len__(self) -> int:
        return len(self.values)

    def array(self) -> np.ndarray:
        return self.values * self.scale[:, None]

    def means(self, codes: np.ndarray, n_classes: int) -> np.ndarray:
        """The mean vector of each class; zero for an empty one."""
        members = codes == np.arange(n_classes)[:, None]
        sums = np.zeros((n_classes, self.values.shape[1]))
        for span, rows in _blocks(self.values):
            sums += (members[:, span] * self.scale[span]) @ rows
        return sums / np.maximum(members.sum(axis=1), 1)[:, None]

    def scores(self, directions: np.ndarray) -> np.ndarray:
        """Each vector's dot product with each direction."""
        return np.concatenate([rows @ directions.T for _, rows in _blocks(self.values)]) * self.scale[:, None]


def _blocks(values: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    # Double precision: in single, rounding makes identical embeddings differ, and a test would see it.
    for start in range(0, len(values), BLOCK_ROWS):
        span = slice(start, start + BLOCK_ROWS)
        yield span, values[span].astype(np.float64, copy=False)


def check_widths(**named: Vectors) -> None:
    widths = {name: vectors.values.shape[1] for name, vectors in named.items()}
    if len(set(widths.values())) > 1:
        found = ", ".join(f"{name} {width}" for name, width in widths.items())
        raise InputError(f"the embeddings differ in width ({found}): they must come from one model")
