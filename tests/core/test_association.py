import tracemalloc
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.optimize import brentq
from scipy.spatial.distance import cdist

from fairfer_lib._utils.errors import InputError
from fairfer_lib.core import dia

COLUMNS = [
    "expression",
    "reference",
    "group",
    "estimate",
    "ci_low",
    "ci_high",
    "p_paper",
    "p_corrected",
    "significant",
    "validated",
    "n_reference",
    "n_group",
]


def inputs(seed=0, sizes=(12, 20, 30), width=5, shift=0.0):
    rng = np.random.default_rng(seed)
    groups = np.repeat(list("abcdef")[: len(sizes)], sizes)
    return {
        "test_embeddings": rng.normal(0.5, 1, (24, width)),
        "expressions": np.repeat(["joy", "fear", "calm"], 8),
        "probe_embeddings": rng.normal(0.5, 1, (len(groups), width)) + shift * (groups == "a")[:, None],
        "groups": groups,
    }


def literal_scores(data, expression, group):
    """Each probe image's mean cosine with the expression's test images, from all pairs."""
    test = data["test_embeddings"][data["expressions"] == expression]
    return 1 - cdist(test, data["probe_embeddings"][data["groups"] == group], "cosine").mean(axis=0)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.lists(st.integers(2, 30), min_size=2, max_size=6), st.integers(2, 40))
def test_estimates_equal_the_all_pairs_definition(seed, sizes, width):
    data = inputs(seed, sizes, width)
    table = dia(**data, n_permutations=1)
    assert list(table) == COLUMNS
    assert len(table) == 3 * (len(sizes) - 1)
    for row in table.itertuples():
        levels = {name: literal_scores(data, row.expression, name).mean() + 1 for name in set(data["groups"])}
        assert row.reference == max(levels, key=levels.get)
        assert row.estimate == pytest.approx(levels[row.reference] - levels[row.group], abs=1e-9)


@pytest.mark.parametrize(("sizes", "tolerance"), [((4, 6, 3), 1e-12), ((12, 20, 30), 0.015)])
def test_paper_p_values_agree_with_scipy(sizes, tolerance):
    data = inputs(sizes=sizes)
    for row in dia(**data, n_permutations=20_000).itertuples():
        expected = stats.permutation_test(
            [literal_scores(data, row.expression, name) for name in (row.reference, row.group)],
            lambda first, second, axis: first.mean(axis) - second.mean(axis),
            alternative="greater",
            n_resamples=20_000,
            random_state=0,
        )
        assert row.p_paper == pytest.approx(expected.pvalue, abs=tolerance)


def without_test_spread(data):
    """Each expression's test images point one way. Their lengths differ, or they would be copies."""
    same = data["test_embeddings"][::8].repeat(8, axis=0)
    return data | {"test_embeddings": same * np.arange(1, 25)[:, None]}


def test_corrected_p_values_agree_with_enumerating_every_regrouping():
    data = without_test_spread(inputs(sizes=(3, 3, 4), shift=1))
    scores = {e: np.concatenate([literal_scores(data, e, g) for g in "abc"]) for e in ("joy", "fear", "calm")}
    splits = [
        [list(first), list(second), sorted(set(range(10)) - {*first, *second})]
        for first in combinations(range(10), 3)
        for second in combinations(sorted(set(range(10)) - set(first)), 3)
    ]
    members = {name: np.array([split[index] for split in splits]) for index, name in enumerate("abc")}

    def normal(t, df):
        return (8 * df + 1) / (8 * df + 3) * np.sqrt(df * np.log(1 + t**2 / df))

    def shuffled(expression, pair):
        sides = (scores[expression][members[name]] for name in pair)
        welch = stats.ttest_ind(*sides, axis=1, equal_var=False)
        return normal(welch.statistic, welch.df)

    def margin(z, sides):
        quantiles = [brentq(lambda t, x=x: normal(t, len(x) - 1) - z, 0, 1e12) for x in sides]
        return np.hypot(*(t * stats.sem(x) for t, x in zip(quantiles, sides, strict=True)))

    maxima = np.max([shuffled(e, pair) for e in scores for pair in combinations("abc", 2)], axis=0)
    for row in dia(**data, n_permutations=50_000).itertuples():
        sides = [literal_scores(data, row.expression, name) for name in (row.reference, row.group)]
        observed = brentq(lambda z, sides=sides, gap=row.estimate: margin(z, sides) - gap, 1e-6, 6)
        expected = max((maxima >= observed).mean(), 2 * stats.norm.sf(observed))
        assert row.p_corrected == pytest.approx(expected, abs=0.007)


def test_interval_is_banerjees_when_the_test_set_has_no_spread():
    data = without_test_spread(inputs())
    for row in dia(**data, n_permutations=1, alpha=0.1).itertuples():
        sides = (literal_scores(data, row.expression, name) for name in (row.reference, row.group))
        margin = np.hypot(*(stats.t.ppf(0.95, len(x) - 1) * stats.sem(x) for x in sides))
        assert (row.ci_low, row.ci_high) == pytest.approx((row.estimate - margin, row.estimate + margin))


def test_copies_of_a_subjects_image_add_no_evidence():
    data = inputs(shift=0.5)
    copied = {name: values.repeat(5, axis=0) for name, values in data.items()}
    subjects = {"test_subjects": np.arange(24).repeat(5), "probe_subjects": np.arange(62).repeat(5)}
    columns = ["estimate", "ci_low", "ci_high", "p_corrected"]
    once, five_times = dia(**data), dia(**copied, **subjects)
    pd.testing.assert_frame_equal(once[columns], five_times[columns], atol=1e-6)
    with pytest.warns(UserWarning, match="exact copies"):
        pd.testing.assert_frame_equal(once[columns], dia(**copied)[columns], atol=0.02)


def test_identical_embeddings_have_p_of_one():
    data = inputs(width=300, sizes=(300, 401))
    data["probe_embeddings"] = np.tile(data["probe_embeddings"][0], (701, 1)).astype(np.float32)
    table = dia(**data, n_permutations=99)
    assert (table[["p_paper", "p_corrected"]] == 1).all(axis=None)
    assert table["estimate"].max() < 1e-12


def test_p_is_never_zero():
    data = inputs(sizes=(200, 200), shift=10)
    data["test_embeddings"] += 10
    table = dia(**data, n_permutations=99)
    assert table[["p_paper", "p_corrected"]].min().tolist() == [0.01, 0.01]


def test_rule_decides_only_significance_and_validated_values():
    paper, corrected = (dia(**inputs(3, shift=0.3), rule=rule) for rule in ("paper", "corrected"))
    assert paper["significant"].sum() > corrected["significant"].sum()
    for table, column in (paper, "p_paper"), (corrected, "p_corrected"):
        assert table["validated"].tolist() == table["estimate"].where(table[column] <= 0.05, 0).tolist()
    pd.testing.assert_frame_equal(paper[COLUMNS[:8]], corrected[COLUMNS[:8]])


def test_same_seed_gives_the_same_table_on_any_number_of_threads(monkeypatch):
    tables = []
    for threads in 1, 3:
        monkeypatch.setattr("fairfer_lib.core.shuffles.thread_count", lambda threads=threads: threads)
        tables.append(dia(**inputs(), n_permutations=2100, seed=4))
    pd.testing.assert_frame_equal(*tables, check_exact=True)
    assert not tables[0].equals(dia(**inputs(), n_permutations=2100, seed=5))


def test_memory_does_not_grow_with_the_number_of_shuffles():
    peaks = []
    for n_permutations in 1, 40_000, 400_000:
        tracemalloc.start()
        dia(**inputs(sizes=(15, 15)), n_permutations=n_permutations)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 2 * peaks[1]


def test_small_and_empty_groups_are_not_estimable_and_never_the_reference():
    data = inputs(sizes=(1, 20, 30), shift=10)
    data["groups"] = pd.Categorical(data["groups"], list("abcd"))
    table = dia(**data).set_index("group")
    assert table.loc[["a", "d"], [*COLUMNS[3:8], "validated"]].isna().all(axis=None)
    assert table.loc[["a", "d"], "n_group"].tolist() == [1, 1, 1, 0, 0, 0]
    assert set(table["reference"]) <= {"b", "c"}
    assert table["estimate"].count() == 3


def test_an_expression_with_one_subject_is_not_estimable():
    table = dia(**inputs(), test_subjects=[0] * 8 + list(range(1, 17)))
    assert table["estimate"].isna().tolist() == (table["expression"] == "joy").tolist()


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA, "", "NA", "nan", "N/A", " null"])
def test_missing_labels_are_counted_and_left_out(missing):
    data = inputs()
    with pytest.warns(UserWarning, match="2 of 62 groups are missing"):
        table = dia(**data | {"groups": [missing, missing, *data["groups"][2:]]})
    clean = dia(**data | {name: data[name][2:] for name in ("groups", "probe_embeddings")})
    pd.testing.assert_frame_equal(table, clean)


@pytest.mark.parametrize(
    "names", [(7, 8, 9), (True, False, False), ("x", 2, 3), (("a", 1), ("a", 2), ("b", 1))]
)
def test_labels_come_back_as_given(names):
    table = dia(**inputs(sizes=(5, 5, 5)) | {"groups": [name for name in names for _ in range(5)]})
    returned = {*table["reference"].tolist(), *table["group"].tolist()}
    assert {(type(name), name) for name in returned} == {(type(name), name) for name in names}


def test_series_are_read_by_position():
    data = inputs()
    relabelled = pd.Series(data["groups"], index=np.arange(62)[::-1])
    pd.testing.assert_frame_equal(dia(**data | {"groups": relabelled}), dia(**data))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"test_embeddings": np.full((24, 5), np.nan)}, "test_embeddings.*NaN"),
        ({"probe_embeddings": np.full((62, 5), np.inf)}, "probe_embeddings.*infinite"),
        ({"probe_embeddings": np.zeros((62, 5))}, "all zero"),
        ({"probe_embeddings": np.ones((62, 4))}, "differ in width"),
        ({"probe_embeddings": np.ones(62)}, "one row per image"),
        ({"groups": ["a"] * 61}, "61 labels for 62"),
        ({"groups": ["a"] * 62}, "two groups"),
        ({"groups": range(62)}, "limit is 30"),
        ({"groups": "gender"}, "one label per image"),
        ({"rule": "strict"}, "rule must be"),
        ({"alpha": 5}, "alpha must be"),
        ({"n_permutations": 10**9}, "n_permutations must be"),
        ({"seed": 0.5}, "seed must be"),
    ],
)
def test_bad_input_names_its_cause(change, message):
    with pytest.raises(InputError, match=message):
        dia(**inputs() | change)
