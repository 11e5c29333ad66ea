"""The compiled inner loop of every permutation test."""

from contextlib import suppress
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

LANES = (4, 8, 16)  # The widths of row that the loop is compiled for.
CACHE_LINE = 64
SPLITMIX_STEP = np.uint64(0x9E3779B97F4A7C15)


def into_lanes(columns: np.ndarray) -> np.ndarray:
    """Rearrange (rows, width) as (slabs, rows, lanes), zero-padded, with rows on the fewest cache lines."""
    n_rows, width = columns.shape
    lanes = next((lanes for lanes in LANES if lanes >= width), LANES[-1])
    size = -(-width // lanes) * n_rows * lanes
    memory = np.zeros(size + CACHE_LINE)
    start = -memory.ctypes.data % CACHE_LINE // memory.itemsize
    slabs = memory[start : start + size].reshape(-1, n_rows, lanes)
    for index, slab in enumerate(slabs):
        part = columns[:, index * lanes : (index + 1) * lanes]
        slab[:, : part.shape[1]] = part
    return slabs


@intrinsic
def _sum_rows(context: Any, slab: Any, order: Any, partners: Any, out: Any, start: Any, stop: Any) -> Any:
    """``out[:lanes] = slab[order[start:stop]].sum(axis=0)`` for contiguous arrays, a vector addition per row.

    Unless ``partners`` is None, each place in ``order`` is first swapped with its partner: that work fills
    the time for which the additions wait. Numba makes the plain loop scalar, and three times as slow.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def array(index: int) -> Any:
            kind = signature.args[index]
            return (
                None if kind == numba.none else context.make_array(kind)(context, builder, arguments[index])
            )

        slab, order, partners, out = map(array, range(4))
        width = builder.extract_value(slab.shape, 1)
        for lanes in LANES:
            with builder.if_then(builder.icmp_signed("==", width, width.type(lanes))):
                row = ir.VectorType(ir.DoubleType(), lanes)
                rows = builder.bitcast(slab.data, row.as_pointer())
                total = cgutils.alloca_once_value(builder, ir.Constant(row, [0.0] * lanes))
                with cgutils.for_range(builder, start=arguments[4], count=arguments[5]) as loop:
                    pick = _pick(builder, order, partners, loop.index)
                    values = builder.load(builder.gep(rows, [pick]), align=8)
                    builder.store(builder.fadd(builder.load(total), values), total)
                builder.store(builder.load(total), builder.bitcast(out.data, row.as_pointer()), align=8)

    return numba.void(slab, order, partners, out, start, stop), generate


def _pick(builder: Any, order: Any, partners: Any, position: Any) -> Any:
    place = builder.gep(order.data, [position])
    if partners is None:
        return builder.load(place)
    partner = builder.gep(order.data, [builder.load(builder.gep(partners.data, [position]))])
    displaced, picked = builder.load(place), builder.load(partner)
    builder.store(displaced, partner)
    builder.store(picked, place)
    return picked


@numba.njit(inline="always")
def _below(bound: np.uint64, state: np.uint64) -> np.uint64:
    """SplitMix64's number for ``state``, scaled to an integer below ``bound`` (itself below 2**32).

    All 64 bits are used, so no value is favoured by more than one part in 2**64 / bound.
    """
    half, low = np.uint64(32), np.uint64(0xFFFFFFFF)
    bound &= low  # Tells the compiler that the cheaper 32-bit multiplication will do.
    bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    bits ^= bits >> np.uint64(31)
    return ((bits >> half) * bound + ((bits & low) * bound >> half)) >> half


@numba.njit(nogil=True)
def drawn_sums(slabs: np.ndarray, sizes: np.ndarray, seed: np.uint64) -> np.ndarray:
    """For each row of ``sizes``, draw disjoint groups of rows of those sizes and sum each."""
    n_rows, lanes, state = np.uint64(slabs.shape[1]), slabs.shape[2], seed * SPLITMIX_STEP
    sums = np.empty((len(sizes), sizes.shape[1], len(slabs) * lanes))
    order, partners = np.arange(slabs.shape[1]).astype(np.int32), np.empty(slabs.shape[1], np.int32)
    for shuffle in range(len(sizes)):
        # Fisher-Yates, stopped early. It is uniform from any starting order, so none is restored.
        # The random numbers get a loop of their own because that one can be vectorised.
        for position in range(np.uint64(sizes[shuffle].sum())):
            partners[position] = position + _below(n_rows - position, state)
            state += SPLITMIX_STEP
        stop = 0
        for group, size in enumerate(sizes[shuffle]):
            start, stop, out = stop, stop + size, sums[shuffle, group]
            _sum_rows(slabs[0], order, partners, out, start, stop)  # type: ignore[call-arg]
            for index in range(1, len(slabs)):
                _sum_rows(slabs[index], order, None, out[index * lanes :], start, stop)  # type: ignore[call-arg]
    return sums


# With a read-only package and home, numba finds no folder for its cache, and compiles once per run instead.
with suppress(RuntimeError):
    drawn_sums.enable_caching()
