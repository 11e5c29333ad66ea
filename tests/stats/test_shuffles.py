import numpy as np
import pytest
from scipy import stats

from fairfer_lib.stats.shuffles import Shuffler


@pytest.fixture(autouse=True, params=[2, 4096], ids=["several tiles", "one tile"])
def tile(request, monkeypatch):
    monkeypatch.setattr("fairfer_lib.stats.shuffles.TILE", request.param)


def test_every_regrouping_is_equally_likely_and_independent_of_the_last():
    # Powers of two, so that a group's sum names its members.
    sums = Shuffler(2.0 ** np.arange(5)[:, None], np.array([1, 2, 2])).sums(90_000, np.random.default_rng(0))
    _, splits, counts = np.unique(sums[:, 0, 0] * 32 + sums[:, 1, 0], return_inverse=True, return_counts=True)
    assert len(counts) == 30
    assert stats.chisquare(counts).pvalue > 0.001
    assert stats.chisquare(np.bincount(splits[:-1] * 30 + splits[1:])).pvalue > 0.001


@pytest.mark.parametrize("width", [1, 4, 5, 8, 9, 19])
def test_sums_have_the_moments_of_sampling_without_replacement(width):
    columns = np.random.default_rng(1).exponential(size=(300, width))
    sizes = np.array([40, 160, 100])
    sums = Shuffler(columns, sizes).sums(8000, np.random.default_rng(2))
    assert sums.mean(axis=0) == pytest.approx(np.outer(sizes, columns.mean(axis=0)), rel=0.01)
    assert sums.var(axis=0) == pytest.approx(
        np.outer(sizes * (300 - sizes) / 299, columns.var(axis=0)), rel=0.07
    )
