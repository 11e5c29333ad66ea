"""The compiled inner loop of every permutation test."""

from contextlib import suppress
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 8
CACHE_LINE = 64


def into_lanes(columns: np.ndarray) -> np.ndarray:
    """Rearrange (rows, width) as (slabs, rows, LANES), zero-padded, with each row on one cache line."""
    n_rows, width = columns.shape
    size = -(-width // LANES) * n_rows * LANES
    memory = np.zeros(size + LANES)
    start = -memory.ctypes.data % CACHE_LINE // memory.itemsize
    slabs = memory[start : start + size].reshape(-1, n_rows, LANES)
    for index, slab in enumerate(slabs):
        part = columns[:, index * LANES : (index + 1) * LANES]
        slab[:, : part.shape[1]] = part
    return slabs


@intrinsic
def _sum_rows(typing_context: Any, slab: Any, picks: Any, out: Any) -> Any:
    """``out[:LANES] = slab[picks].sum(axis=0)`` for contiguous arrays, with one vector addition per row.

    Numba compiles the plain loop to scalar additions, which take three times as long.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        slab, picks, out = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args, arguments, strict=True)
        )
        row = ir.VectorType(ir.DoubleType(), LANES)
        rows = builder.bitcast(slab.data, row.as_pointer())
        total = cgutils.alloca_once_value(builder, ir.Constant(row, [0.0] * LANES))
        with cgutils.for_range(builder, picks.nitems) as loop:
            pick = builder.load(builder.gep(picks.data, [loop.index]))
            values = builder.load(builder.gep(rows, [pick]), align=8)
            builder.store(builder.fadd(builder.load(total), values), total)
        builder.store(builder.load(total), builder.bitcast(out.data, row.as_pointer()), align=8)

    return numba.void(slab, picks, out), generate


@numba.njit(inline="always")
def _below(bound: np.uint64, counter: np.uint64) -> np.uint64:
    """The ``counter``-th number of SplitMix64, scaled to an integer below ``bound`` (itself below 2**32).

    All 64 bits are used, so no value is favoured by more than one part in 2**64 / bound.
    """
    half = np.uint64(32)
    bits = counter * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    bits ^= bits >> np.uint64(31)
    return ((bits >> half) * bound + ((bits & np.uint64(0xFFFFFFFF)) * bound >> half)) >> half


@numba.njit(nogil=True)
def drawn_sums(slabs: np.ndarray, sizes: np.ndarray, counter: np.uint64) -> np.ndarray:
    """For each row of ``sizes``, draw disjoint groups of rows of those sizes and sum each."""
    n_rows = np.uint64(slabs.shape[1])
    sums = np.empty((len(sizes), sizes.shape[1], len(slabs) * LANES))
    order, partners = np.arange(slabs.shape[1]).astype(np.int32), np.empty(slabs.shape[1], np.uint32)
    for shuffle in range(len(sizes)):
        n_drawn = np.uint64(sizes[shuffle].sum())
        # Fisher-Yates, stopped early. It is uniform from any starting order, so none is restored.
        # The random numbers get a loop of their own because that one can be vectorised.
        for position in range(n_drawn):
            partners[position] = position + _below(n_rows - position, counter + position)
        counter += n_drawn
        for position in range(n_drawn):
            partner = partners[position]
            order[position], order[partner] = order[partner], order[position]
        start = 0
        for group, size in enumerate(sizes[shuffle]):
            for index in range(len(slabs)):
                out = sums[shuffle, group, index * LANES :]
                _sum_rows(slabs[index], order[start : start + size], out)  # type: ignore[call-arg]
            start += size
    return sums


# With a read-only package and home, numba finds no folder for its cache, and compiles once per run instead.
with suppress(RuntimeError):
    drawn_sums.enable_caching()
