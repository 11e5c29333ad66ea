"""Uniform random regroupings of rows, reduced to group sums as they are drawn."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numba
import numpy as np

from fairfer_lib.stats.kernel import drawn_sums, into_lanes

# Each block of shuffles has a seed of its own, so results do not depend on the number of threads.
BLOCK = 500
# Rows are dealt a tile at a time, so that random access stays in the CPU's cache whatever their number.
TILE = 4096

Result = TypeVar("Result")


class Shuffler:
    """Deals the rows of ``columns`` into groups of the given sizes; the rows start in group order."""

    def __init__(self, columns: np.ndarray, sizes: np.ndarray) -> None:
        self.width = columns.shape[1]
        self.observed = np.add.reduceat(columns, np.cumsum(sizes) - sizes)
        self._n_rows = len(columns)
        self._tiles = [into_lanes(columns[start : start + TILE]) for start in range(0, len(columns), TILE)]
        # The largest group is whatever is left, so it need not be drawn.
        self._largest = int(np.argmax(sizes))
        self._drawn = np.delete(sizes, self._largest).astype(np.int64)

    def sums(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Column sums of shape (count, groups, columns)."""
        wanted, rows_left = np.tile(self._drawn, (count, 1)), self._n_rows
        drawn = np.zeros((*wanted.shape, self.width))
        for tile in self._tiles:
            taken = _share_of_tile(wanted, rows_left, tile.shape[1], rng)
            drawn += drawn_sums(tile, taken, rng.integers(2**64, dtype=np.uint64))[..., : self.width]
            wanted, rows_left = wanted - taken, rows_left - tile.shape[1]
        return np.insert(drawn, self._largest, self.observed.sum(axis=0) - drawn.sum(axis=1), axis=1)


def _share_of_tile(
    wanted: np.ndarray, rows_left: int, tile_rows: int, rng: np.random.Generator
) -> np.ndarray:
    """How many of a tile's rows each group gets in each shuffle: multivariate hypergeometric counts."""
    if tile_rows == rows_left:
        return wanted
    taken, others, free = np.empty_like(wanted), rows_left, tile_rows
    for group, places in enumerate(wanted.T):
        others = others - places
        taken[:, group] = rng.hypergeometric(places, others, free)
        free = free - taken[:, group]
    return taken


def thread_count() -> int:
    """The cores that this process may use, or ``$NUMBA_NUM_THREADS``."""
    return numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]


def in_blocks(
    work: Callable[[int, np.random.Generator], Result], n_permutations: int, seed: int
) -> Iterator[Result]:
    """Call ``work(count, rng)`` on threads until it has covered all shuffles; yield results in order."""

    def one_block(start: int) -> Result:
        return work(min(BLOCK, n_permutations - start), np.random.default_rng([seed, start]))

    starts = range(0, n_permutations, BLOCK)
    threads = min(thread_count(), len(starts))
    if threads == 1:
        yield from map(one_block, starts)
        return
    wave = 16 * threads  # Queueing every block at once would let memory grow with their number.
    with ThreadPoolExecutor(threads) as pool:
        for first in range(0, len(starts), wave):
            yield from pool.map(one_block, starts[first : first + wave])
