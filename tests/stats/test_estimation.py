import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest, fisher_exact, sem

from fairfer_lib import choose_labels, deo, estimate_deo
from fairfer_lib._utils.errors import InputError
from fairfer_lib.stats.budget import label_strata
from fairfer_lib.stats.estimation import AVERAGE, CANNOT_TELL, Estimates, accuracy_difference
from fairfer_lib.stats.inputs import Options

NAMES = np.array(list("abc"), object)


def world(seed, n=2000, recalls=(0.8, 0.6)):
    """Two expressions, and a group for each recall."""
    rng = np.random.default_rng(seed)
    codes, expressions = rng.integers(len(recalls), size=n), rng.choice(["joy", "fear"], n)
    return expressions, np.where(rng.random(n) < np.array(recalls)[codes], expressions, "other"), NAMES[codes]


def only(rows, groups):
    return np.where(np.isin(np.arange(len(groups)), rows), groups, None)


def signed(table):
    """The estimate and interval of a minus b."""
    values = table[["estimate", "ci_low", "ci_high"]].to_numpy()
    return np.where((table["reference"] == "a").to_numpy()[:, None], values, -values[:, [0, 2, 1]])


@pytest.mark.filterwarnings("ignore:.*were left out")
def test_with_every_label_it_is_deo_and_cannot_tell_is_no_group():
    expressions, predictions, groups = world(0, 900, (0.8, 0.7, 0.5))
    unsure, subjects = np.arange(900) % 9 == 0, np.arange(900) // 2
    answers = np.where(unsure, " Cannot tell", groups)
    table = estimate_deo(expressions, predictions, answers, guesses=groups[::-1], subjects=subjects)
    full = deo(expressions, predictions, np.where(unsure, None, groups), subjects=subjects, n_permutations=99)
    same = ["expression", "reference", "group", "estimate", "p_paper", "n_reference", "n_group"]
    assert list(table) == list(full)
    pd.testing.assert_frame_equal(table[same], full[same])


def test_with_every_label_two_groups_get_deos_interval():
    assert signed(estimate_deo(*world(0))) == pytest.approx(
        signed(deo(*world(0), n_permutations=9)), abs=0.003
    )


def test_p_paper_is_fishers_test_on_the_labelled_images():
    table = estimate_deo(["joy"] * 20, ["joy"] * 16 + ["fear"] * 4, [*"aaab", *[None] * 12, *"abbb"])
    assert table["p_paper"][0] == pytest.approx(fisher_exact([[3, 1], [1, 3]], alternative="greater").pvalue)


def test_guesses_that_hide_the_gap_do_not_break_the_interval():
    covered, found = [], []
    for seed in range(80):
        expressions, predictions, groups = world(seed)
        wrong = (predictions == "other") & (groups == "b") & (np.arange(2000) % 4 == 0)
        guesses = np.where(wrong, "a", groups)
        rows = choose_labels(expressions, predictions, 200, guesses=guesses, seed=seed)
        table = estimate_deo(expressions, predictions, only(rows, groups), guesses=guesses)
        assert table["estimate"].between(table["ci_low"], table["ci_high"]).all()
        assert (table["ci_low"][table["significant"]] > 0).all()
        covered += [low <= 0.2 <= high for _, low, high in signed(table)]
        found += table["significant"].tolist()
    assert np.mean(covered) > 0.92 and np.mean(found) > 0.7


def test_good_guesses_narrow_the_interval_and_useless_ones_cost_little():
    expressions, predictions, groups = world(0, 10_000)
    answers = only(choose_labels(expressions, predictions, 300), groups)
    none, good, useless = (
        np.ptp(signed(estimate_deo(expressions, predictions, answers, guesses=guesses)), axis=1).mean()
        for guesses in (None, groups, groups[::-1])
    )
    assert good < 0.5 * none and useless == pytest.approx(none, rel=0.05)


def test_copies_of_a_subject_add_no_certainty():
    once = world(0, 600)
    copies = [np.repeat(each, 5) for each in once]
    table = estimate_deo(*copies, subjects=np.repeat(np.arange(600), 5))
    assert signed(table) == pytest.approx(signed(estimate_deo(*once)), abs=0.003)


def test_too_few_labels_are_not_estimable():
    expressions, predictions, groups = world(0)
    hits_only = only(np.flatnonzero(predictions != "other")[:200], groups)
    one_group = only(np.flatnonzero(groups == "a")[:3], groups)
    for answers in hits_only, one_group:
        estimates = Estimates.of(expressions, predictions, answers, guesses=groups)
        for table in (
            estimates.gaps(Options()),
            estimates.average_gaps(Options()),
            estimates.by_group(Options()),
        ):
            assert len(table) and table[["estimate", "ci_low", "ci_high"]].isna().all(axis=None)


def test_a_sample_chosen_for_another_model_is_weighted_by_its_strata():
    expressions, first, groups = world(0, 20_000, (0.95, 0.5))
    second = np.where(np.arange(20_000) % 3 > 0, expressions, "other")
    answers = only(choose_labels(expressions, first, 2000), groups)
    shares = [
        Estimates.of(expressions, second, answers, strata=strata).by_group(Options())["n_images"].iloc[-1]
        / 20_000
        for strata in (label_strata(expressions, first), None)
    ]
    assert shares[0] == pytest.approx(0.5, abs=0.03) and shares[1] > 0.6


def test_recalls_and_their_average_with_every_label():
    expressions, predictions, groups = world(0)
    estimates = Estimates.of(expressions, predictions, groups)
    table = estimates.by_group(Options()).set_index(["expression", "group"])
    hits = pd.Series(expressions == predictions).groupby([expressions, groups])
    for key, each in hits:
        wilson = binomtest(each.sum(), len(each)).proportion_ci(method="wilson")
        assert table.loc[key].tolist() == pytest.approx(
            [each.mean(), *wilson, len(each), len(each)], abs=0.001
        )
    average = hits.mean().groupby(level=1).mean()
    assert table.loc[AVERAGE, "estimate"].tolist() == pytest.approx(average.tolist())
    gap, margin = average["a"] - average["b"], 1.96 * np.sqrt((hits.sem() ** 2).sum()) / 2
    assert signed(estimates.average_gaps(Options()))[0] == pytest.approx(
        [gap, gap - margin, gap + margin], abs=0.002
    )


def test_a_group_without_one_expression_has_no_average():
    expressions, predictions, groups = world(0, 600, (0.8, 0.7, 0.6))
    expressions[:90] = predictions[:90] = "rage"
    answers = np.where((expressions == "rage") & (groups == "c"), CANNOT_TELL, groups)
    table = Estimates.of(expressions, predictions, answers).average_gaps(Options())
    assert table["estimate"].isna().tolist() == (table["group"] == "c").tolist() == [False, True]


def test_differences_between_models_are_paired():
    expressions, first, groups = world(0, 4000)
    second = np.where((groups == "b") & (np.arange(4000) % 10 == 0), expressions, first)
    estimates = Estimates.of(expressions, pd.DataFrame({"first": first, "second": second}), groups)
    rows = [pd.concat([estimates.gaps(Options(), m), estimates.average_gaps(Options(), m)]) for m in (0, 1)]
    table = estimates.differences(rows[0], Options())
    assert table["estimate"].tolist() == pytest.approx((rows[0]["estimate"] - rows[1]["estimate"]).tolist())
    mended = (second != first)[(groups == "b") & (expressions == "fear")]
    assert table["ci_high"][0] - table["ci_low"][0] == pytest.approx(2 * 1.96 * sem(mended), rel=0.15)
    with pytest.raises(InputError, match="no comparison"):
        estimates.differences(rows[0].assign(group="z"), Options())


def test_the_difference_in_accuracy_is_paired_and_counts_subjects():
    expressions, first, _ = world(0)
    second = np.where(np.arange(2000) % 4 == 0, expressions, first)
    change = (first == expressions) * 1.0 - (second == expressions)
    expected = change.mean() + 1.96 * sem(change) * np.array([0, -1, 1])
    copies = [np.repeat(each, 3) for each in (expressions, first, second, np.arange(2000))]
    for result in (
        accuracy_difference(expressions, first, second),
        accuracy_difference(*copies[:3], subjects=copies[3]),
    ):
        assert list(result.values()) == pytest.approx(expected, abs=0.001)
    same = accuracy_difference(expressions, first, first)
    assert same["ci_low"] < same["estimate"] == 0 < same["ci_high"]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"groups": [None] * 50}, "no labels"),
        ({"groups": [CANNOT_TELL] * 50}, "every label"),
        ({"groups": ["a"] * 50}, "two groups"),
        ({"guesses": pd.DataFrame(0.5, range(50), ["x", "y"])}, "no column of guesses"),
        ({"predictions": [None] * 50}, "predictions are missing"),
        ({"predictions": pd.DataFrame({"a": ["joy"] * 50})}, "one model at a time"),
        ({"alpha": 5}, "alpha"),
    ],
)
def test_bad_input_is_named(given, message):
    arguments = dict(zip(("expressions", "predictions", "groups"), world(0, 50), strict=True))
    with pytest.raises(InputError, match=message):
        estimate_deo(**arguments | given)
