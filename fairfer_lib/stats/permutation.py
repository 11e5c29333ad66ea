"""The two permutation tests: one pair at a time, and the maximum over a family."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from fairfer_lib.stats.shuffles import BLOCK, Shuffler, in_blocks
from fairfer_lib.stats.subjects import Units

# Scores are cosines or hits, so both are of order 1, and anything this small is rounding.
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
    """Studentised differences between all pairs of estimable groups, for each column of scores.

    Shuffles deal whole units to the groups. Variances are Welch's, clustered by unit. With ``binary``
    scores they are taken about the pair's pooled rate, since a group that is all correct shows no spread.
    """

    def __init__(self, scores: np.ndarray, units: Units, *, binary: bool = False) -> None:
        self._binary, self._width = binary, scores.shape[1]
        self._groups = np.flatnonzero(units.estimable)
        self._n_groups = units.n_classes
        self._counts = units.counts[self._groups]
        self._pairs = np.triu_indices(len(self._groups), 1)
        kept = units.estimable[units.classes]
        totals = (units.members @ (scores if binary else standardise(scores)))[kept]
        sizes = units.sizes[kept, None]
        self._repeats = bool(sizes.max() > 1)
        moments = [totals, totals**2] + ([totals * sizes, sizes, sizes**2] if self._repeats else [])
        self._shuffler = Shuffler(np.hstack(moments), self._counts)

    def observed(self) -> np.ndarray:
        """The statistic by (group, group, column); NaN where a group is not estimable."""
        first, second = (self._groups[side] for side in self._pairs)
        square = np.full((self._n_groups, self._n_groups, self._width), np.nan)
        square[first, second] = square[second, first] = self._studentise(self._shuffler.observed[None])[0]
        return square

    def null_maxima(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self._studentise(self._shuffler.sums(count, rng)).max(axis=(1, 2))

    def _studentise(self, sums: np.ndarray) -> np.ndarray:
        total, square = sums[..., : self._width], sums[..., self._width : 2 * self._width]
        if self._repeats:
            cross, size, size_square = sums[..., 2 * self._width : -2], sums[..., -2:-1], sums[..., -1:]
        else:
            cross = total
            size = size_square = self._counts[None, :, None]
        mean, (j, k) = total / size, self._pairs

        def scatter(side: np.ndarray, about: np.ndarray) -> np.ndarray:
            return square[:, side] - 2 * about * cross[:, side] + about**2 * size_square[:, side]

        def of_scores(side: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            n = size[:, side]
            freedom = np.maximum(n**2 / size_square[:, side] - 1, 1)
            return np.maximum(scatter(side, mean[:, side]) / n * (1 + 1 / freedom), TIE) / n, freedom

        def of_hits(side: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            n, rate = size[:, side], (total[:, j] + total[:, k]) / (size[:, j] + size[:, k])
            unclustered = total[:, side] * (1 - 2 * rate) + n * rate**2
            # Few errors say little about how errors cluster, so both sums start from one error's worth
            # of the worst case, in which a subject's images share an outcome.
            design_effect = (scatter(side, rate) + size_square[:, side] / n) / (unclustered + 1)
            return (rate * (1 - rate) + TIE) * design_effect / n, self._counts[side, None] - 1

        (left, left_freedom), (right, right_freedom) = map(of_hits if self._binary else of_scores, (j, k))
        freedom = (left + right) ** 2 / (left**2 / left_freedom + right**2 / right_freedom)
        return normal_scale((mean[:, j] - mean[:, k]) ** 2 / (left + right), freedom)


def normal_scale(t_squared: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """Wallace's normal equivalent of |t|.

    Without it the heavy tails of one tiny group would set the bar for every other comparison.
    """
    return (8 * freedom + 1) / (8 * freedom + 3) * np.sqrt(freedom * np.log1p(t_squared / freedom))


def family_null(family: Sequence[Contrasts], n_permutations: int, seed: int) -> Iterator[np.ndarray]:
    """Blocks of the largest statistic anywhere in the family, one per shuffle."""

    def maxima(count: int, rng: np.random.Generator) -> np.ndarray:
        return np.max([contrasts.null_maxima(count, rng) for contrasts in family], axis=0)

    return in_blocks(maxima, n_permutations, seed)


def corrected_p_values(
    observed: np.ndarray, family: Sequence[Contrasts], n_permutations: int, seed: int
) -> np.ndarray:
    """Westfall and Young's single-step p-values for statistics taken from the family; NaN stays NaN."""
    reached = np.ones(observed.shape)
    if family:
        for maxima in family_null(family, n_permutations, seed):
            reached += len(maxima) - np.searchsorted(np.sort(maxima), observed * (1 - TIE) - TIE)
    return np.where(np.isnan(observed), np.nan, reached / (n_permutations + 1))
