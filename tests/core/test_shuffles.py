import numpy as np
import pytest
from numba.core import caching
from scipy import stats

from fairfer_lib.core.shuffles import Shuffler, in_blocks
from fairfer_lib.core.vectors import compiled


def shuffled(columns, sizes, count):
    return np.concatenate(list(in_blocks(Shuffler(columns, np.array(sizes)).sums, count, seed=0)))


def test_every_regrouping_is_equally_likely_and_independent_of_the_last():
    # Powers of two, so that a group's sum names its members.
    sums = shuffled(2.0 ** np.arange(5)[:, None], [1, 2, 2], 90_000)
    _, splits, counts = np.unique(sums[:, 0, 0] * 32 + sums[:, 1, 0], return_inverse=True, return_counts=True)
    assert len(counts) == 30
    assert stats.chisquare(counts).pvalue > 0.001
    assert stats.chisquare(np.bincount(splits[:-1] * 30 + splits[1:])).pvalue > 0.001


@pytest.mark.parametrize("width", [1, 4, 5, 8, 9, 19])
def test_sums_have_the_moments_of_sampling_without_replacement(width):
    columns = np.random.default_rng(1).exponential(size=(300, width))
    sizes = np.array([40, 160, 100])
    sums = shuffled(columns, sizes, 8000)
    assert sums.mean(axis=0) == pytest.approx(np.outer(sizes, columns.mean(axis=0)), rel=0.01)
    assert sums.var(axis=0) == pytest.approx(
        np.outer(sizes * (300 - sizes) / 299, columns.var(axis=0)), rel=0.07
    )


@pytest.mark.parametrize("sizes", [[31, 1], [20, 13], [1, 50, 19]])
def test_each_row_joins_one_group_and_no_position_is_favoured(sizes):
    members = shuffled(np.eye(sum(sizes)), sizes, 5000)
    assert set(members.ravel()) == {0, 1}
    assert (members.sum(axis=1) == 1).all() and (members.sum(axis=2) == sizes).all()
    assert stats.chisquare(members.sum(axis=0), axis=1).pvalue.min() > 0.001


def test_the_tails_are_hypergeometric_in_a_large_sample():
    marked = np.arange(5000)[:, None] % 7 == 0
    counts = shuffled(marked.astype(float), [1500, 3500], 20_000)[:, 0, 0]
    exact = stats.hypergeom(5000, marked.sum(), 1500)
    for cut in exact.ppf([0.005, 0.05, 0.5, 0.95, 0.995]):
        assert stats.binomtest(int((counts <= cut).sum()), len(counts), exact.cdf(cut)).pvalue > 0.001


def test_a_loop_runs_with_nowhere_to_cache_it(monkeypatch):
    def deny(_):
        raise PermissionError

    for locator in caching.CacheImpl._locator_classes:
        monkeypatch.setattr(locator, "ensure_cache_path", deny)
    assert compiled(lambda number: number + 1)(1) == 2
