"""The two permutation tests: one pair at a time, and the maximum over a family.

Both make all their shuffles, and never stop early. Ties count against a finding, so p is never 0, and
identical embeddings give p = 1.
"""

import itertools
import math
from collections.abc import Callable, Iterator

import numpy as np

from fairfer_lib.core.shuffles import BLOCK, Shuffler, in_blocks
from fairfer_lib.core.subjects import Units

# Scores are cosines or rates, so both are of order 1, and anything this small is rounding.
ROUNDING = 1e-12
# A shuffle within this of the data, in standard units, is a tie and counts against the finding.
TIE = 1e-9


def standardise(scores: np.ndarray) -> np.ndarray:
    """Centre and scale each column; one that is constant but for rounding becomes zero."""
    spread = scores.std(axis=0)
    return (scores - scores.mean(axis=0)) / np.where(spread > ROUNDING, spread, np.inf)


def is_enumerated(n_first: int, n_second: int, n_permutations: int) -> bool:
    """Whether there are few enough splits to try them all."""
    smaller = min(n_first, n_second)
    return smaller <= math.log2(n_permutations) and math.comb(n_first + n_second, smaller) <= n_permutations


def pair_null(first: np.ndarray, second: np.ndarray, n_permutations: int, seed: int) -> Iterator[np.ndarray]:
    """Blocks of ``mean(first) - mean(second)`` under random splits, or under every split if few."""
    pooled, sizes = np.concatenate([first, second]), np.array([len(first), len(second)])
    if not is_enumerated(len(first), len(second), n_permutations):
        shuffler = Shuffler(pooled, sizes)
        for sums in in_blocks(shuffler.sums, n_permutations, seed):
            yield sums[:, 0] / sizes[0] - sums[:, 1] / sizes[1]
        return
    splits = itertools.combinations(range(len(pooled)), sizes.min())
    sign, total = (1 if sizes[0] <= sizes[1] else -1), pooled.sum(axis=0)
    while block := list(itertools.islice(splits, BLOCK)):
        smaller = pooled[block].sum(axis=1)
        yield sign * (smaller / sizes.min() - (total - smaller) / sizes.max())


def pair_p_values(first: np.ndarray, second: np.ndarray, n_permutations: int, seed: int) -> np.ndarray:
    """The one-sided p-value that ``first`` has the larger mean, per column. Columns share their shuffles."""
    first, second = np.split(standardise(np.concatenate([first, second])), [len(first)])
    observed = first.mean(axis=0) - second.mean(axis=0)
    # The data are one split among the enumerated ones, and have to be added to random ones.
    reached = tried = 0 if is_enumerated(len(first), len(second), n_permutations) else 1
    for null in pair_null(first, second, n_permutations, seed):
        reached += (null >= observed - TIE).sum(axis=0)
        tried += len(null)
    return np.asarray(reached / tried)


class Contrasts:
    """Welch's statistic for all pairs of the estimable groups, and each column of scores, under shuffles.

    Shuffles deal whole units to the groups, and variances are clustered by unit.
    """

    def __init__(self, scores: np.ndarray, units: Units, estimable: np.ndarray) -> None:
        groups, kept = np.flatnonzero(estimable), estimable[units.classes]
        self._width, self._counts = scores.shape[1], units.counts[groups]
        self._pairs = np.triu_indices(len(groups), 1)
        self.first, self.second = (groups[index] for index in self._pairs)
        totals, sizes = (units.members @ standardise(scores))[kept], units.sizes[kept, None]
        self._repeats = bool(sizes.max() > 1)
        moments = [totals, totals**2] + ([totals * sizes, sizes, sizes**2] if self._repeats else [])
        self._shuffler = Shuffler(np.hstack(moments), self._counts)

    def null(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """The signed statistic on the normal scale, by (shuffle, pair, column)."""
        sums, (j, k) = self._shuffler.sums(count, rng), self._pairs
        total, total_squared, rest = np.split(sums, [self._width, 2 * self._width], axis=-1)
        if self._repeats:
            total_by_images, images, images_squared = np.split(rest, [-2, -1], axis=-1)
        else:
            total_by_images, images = total, self._counts[None, :, None]
            images_squared = images
        mean, freedom = total / images, np.maximum(images**2 / images_squared - 1, 1)
        scatter = total_squared - 2 * mean * total_by_images + mean**2 * images_squared
        variance = np.maximum(scatter / images * (1 + 1 / freedom), TIE) / images
        left, right, gap = variance[:, j], variance[:, k], mean[:, j] - mean[:, k]
        welch = (left + right) ** 2 / (left**2 / freedom[:, j] + right**2 / freedom[:, k])
        return np.copysign(normal_scale(gap**2 / (left + right), welch), gap)


def normal_scale(t_squared: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """Wallace's normal equivalent of |t|.

    Without it the heavy tails of one tiny group would set the bar for every other comparison.
    """
    return (8 * freedom + 1) / (8 * freedom + 3) * np.sqrt(freedom * np.log1p(t_squared / freedom))


def t_squared(z: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """The inverse of ``normal_scale``."""
    return freedom * np.expm1(np.minimum((z * (8 * freedom + 3) / (8 * freedom + 1)) ** 2 / freedom, 600))


def corrected_p_values(
    observed: np.ndarray,
    null_maxima: Callable[[int, np.random.Generator], np.ndarray],
    n_permutations: int,
    seed: int,
) -> np.ndarray:
    """Westfall and Young's single-step p-values, from a block of shuffles' largest statistics at a time."""
    reached = np.ones(observed.shape)
    for maxima in in_blocks(null_maxima, n_permutations, seed):
        reached += len(maxima) - np.searchsorted(np.sort(maxima), observed * (1 - TIE) - TIE)
    return np.where(np.isnan(observed), np.nan, reached / (n_permutations + 1))
