import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.spatial.distance import cdist

from fairfer_lib.core import ieat


def test_equals_the_literal_definition_and_scipys_exact_test():
    x, y, a, b = (np.random.default_rng(size).normal(size=(size, 6)) for size in (5, 7, 4, 3))
    first, second = (cdist(w, b, "cosine").mean(axis=1) - cdist(w, a, "cosine").mean(axis=1) for w in (x, y))
    exact = stats.permutation_test([first, second], lambda u, v: u.mean() - v.mean(), alternative="greater")
    result = ieat(x, y, a, b)
    assert result.effect_size == pytest.approx(
        (first.mean() - second.mean()) / np.std([*first, *second], ddof=1)
    )
    assert result.p_value == pytest.approx(exact.pvalue)


@pytest.mark.parametrize(
    ("names", "effect_size", "p_value"),
    [
        ("gender_male gender_female gender_career gender_family", 0.62, 0.0022),
        ("gender_male gender_female gender_science gender_liberal-arts", 0.44, 0.02),
        ("skin-tone_light skin-tone_dark valence_pleasant valence_unpleasant", 1.26, 0.007),
    ],
)
def test_reproduces_steed_and_caliskan(reference_data, names, effect_size, p_value):
    sets = [
        pd.read_csv(reference_data / "ieat" / f"{name}.csv.gz").filter(regex=r"^\d+$")
        for name in names.split()
    ]
    result = ieat(*sets, n_permutations=100_000)
    assert result.effect_size == pytest.approx(effect_size, abs=0.005)
    # The published p-values are rounded estimates from a limited number of shuffles.
    assert result.p_value == pytest.approx(p_value, rel=0.3)
