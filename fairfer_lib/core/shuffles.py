"""Uniform random regroupings of rows, reduced to group sums as they are drawn.

Rows are dealt in order, each to a group with a chance in proportion to the room left in it (selection
sampling, Knuth's Algorithm S). A whole block of shuffles takes that step at once, in vector instructions,
and no row is ever moved. A group's rows are then added four at a time, from a table of the sums of the
sixteen subsets of those four.
"""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from fairfer_lib.core.vectors import compiled

# Each block of shuffles has a seed of its own, so results do not depend on the number of threads.
BLOCK = 512
LANES = 8  # Columns in one vector addition.
CHUNK = 32  # Rows dealt before they are added: one for each bit of a word.
SPLITMIX_STEP = np.uint64(0x9E3779B97F4A7C15)

Drawn = TypeVar("Drawn")


class Shuffler:
    """Deals the rows of ``columns`` into groups of the given sizes; the rows start in group order."""

    def __init__(self, columns: np.ndarray, sizes: np.ndarray) -> None:
        self.observed = np.add.reduceat(columns, np.cumsum(sizes) - sizes)
        self._columns, self._ends = np.ascontiguousarray(columns, float), np.cumsum(sizes[:-1])

    def sums(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Column sums of shape (count, groups, columns), for at most one block of shuffles."""
        width = self._columns.shape[1]
        room, chosen = _aligned((2, len(self._ends), BLOCK), np.uint32)
        room[:] = self._ends[:, None]
        sums = _aligned((-(-width // LANES), *room.shape, LANES), float)
        scratch = _aligned((4, BLOCK // 2), np.uint64), _aligned((CHUNK // 4, 16, LANES), float)
        _deal(self._columns, rng.integers(2**64, dtype=np.uint64), room, chosen, sums, *scratch)
        running = np.concatenate(sums, axis=-1).swapaxes(0, 1)[:count, :, :width]
        total = np.broadcast_to(self.observed.sum(axis=0), (count, 1, width))
        return np.diff(running, axis=1, prepend=0, append=total)


def _aligned(shape: tuple[int, ...], kind: type) -> np.ndarray:
    """Zeros that start on a cache line: a vector that straddles two takes twice as long to load."""
    memory: np.ndarray = np.zeros(math.prod(shape) + 64, kind)
    return memory[-memory.ctypes.data % 64 // memory.itemsize :][: math.prod(shape)].reshape(shape)


@numba.njit(inline="always")
def _two_below(bound: np.uint64, state: np.uint64) -> np.uint64:
    """SplitMix64's number for ``state``, with each 32-bit half scaled to an integer below ``bound``."""
    half, low = np.uint64(32), np.uint64(0xFFFFFFFF)
    bound &= low  # Tells the compiler that the cheaper 32-bit multiplication will do.
    bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    bits ^= bits >> np.uint64(31)
    return ((bits >> half) * bound & ~low) | ((bits & low) * bound >> half)


@intrinsic
def _add_chosen(context: Any, tables: Any, bits: Any, sums: Any, index: Any) -> Any:
    """Add to the vector ``index`` of ``sums`` the subset that each four ``bits`` name in their table.

    Numba would add the columns one at a time.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def vector(argument: int, index: Any) -> Any:
            data = context.make_array(signature.args[argument])(context, builder, arguments[argument]).data
            vectors = builder.bitcast(data, ir.VectorType(ir.DoubleType(), LANES).as_pointer())
            return builder.gep(vectors, [index])

        bits, word, out = arguments[1], arguments[1].type, vector(2, arguments[3])
        total = builder.load(out, align=8)
        for table in range(CHUNK // 4):
            subset = builder.and_(builder.lshr(bits, word(4 * table)), word(15))
            entry = vector(0, builder.add(subset, word(16 * table)))
            total = builder.fadd(total, builder.load(entry, align=8))
        builder.store(total, out, align=8)

    return numba.void(tables, numba.uint64, sums, numba.intp), generate


@compiled
def _deal(columns: Any, state: Any, room: Any, chosen: Any, sums: Any, words: Any, tables: Any) -> None:
    """Fill ``sums``. Like ``room`` and ``chosen`` it is cumulative: entry g is for groups 0 to g together."""
    draws, flat = words.reshape(-1).view(np.uint32), chosen.reshape(-1)
    for start in range(0, len(columns), CHUNK):
        # Past the last row no room is left, so nothing more is chosen.
        for first in range(start, start + CHUNK, 4):
            for row in range(4):
                for pair in range(BLOCK // 2):
                    state += SPLITMIX_STEP
                    words[row, pair] = _two_below(np.uint64(len(columns) - first - row), state)
            for group in range(len(room)):
                for shuffle in range(BLOCK):
                    left, bits = room[group, shuffle], np.uint32(chosen[group, shuffle] >> 4)
                    for row in range(4):
                        if draws[row * BLOCK + shuffle] < left:
                            left, bits = np.uint32(left - 1), np.uint32(bits | 1 << CHUNK - 4 + row)
                    room[group, shuffle], chosen[group, shuffle] = left, bits
        for vector in range(len(sums)):
            part = columns[start : start + CHUNK, vector * LANES : (vector + 1) * LANES]
            for row in range(len(part)):
                table, known = tables[row // 4], 1 << row % 4
                for column in range(part.shape[1]):
                    for subset in range(known):
                        table[known + subset, column] = table[subset, column] + part[row, column]
            for index in range(len(flat)):
                _add_chosen(tables, flat[index], sums, vector * len(flat) + index)  # type: ignore[call-arg]


def thread_count() -> int:
    """The cores that this process may use, or ``$NUMBA_NUM_THREADS``."""
    return numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]


def in_blocks(
    work: Callable[[int, np.random.Generator], Drawn], n_permutations: int, seed: int
) -> Iterator[Drawn]:
    """Call ``work(count, rng)`` on threads until it has covered all shuffles; yield results in order."""

    def one_block(start: int) -> Drawn:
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
