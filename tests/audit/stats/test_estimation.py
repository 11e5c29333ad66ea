import numpy as np
import pandas as pd
import pytest
from scipy.stats import fisher_exact

from fairfer_lib import choose_labels, deo, estimate_deo
from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.missing import CANNOT_TELL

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
    answers = np.where(unsure, " Can't tell", groups)
    table = estimate_deo(expressions, predictions, answers, guesses=groups[::-1], subjects=subjects)
    full = deo(expressions, predictions, np.where(unsure, None, groups), subjects=subjects, n_permutations=99)
    same = ["expression", "reference", "group", "estimate", "p_paper", "n_reference", "n_group"]
    assert list(table) == list(full)
    pd.testing.assert_frame_equal(table[same], full[same])


def test_cannot_tell_widens_the_interval_to_the_worst_case():
    expressions, predictions, groups = world(0)
    unsure, hit = np.arange(2000) % 20 == 0, expressions == predictions
    table = estimate_deo(expressions, predictions, np.where(unsure, CANNOT_TELL, groups))
    for end, to_hits, to_misses in ("ci_low", "b", "a"), ("ci_high", "a", "b"):
        placed = np.where(unsure, np.where(hit, to_hits, to_misses), groups)
        assert table[end].tolist() == pytest.approx(deo(expressions, predictions, placed)[end].tolist())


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


def test_guesses_that_hide_the_gap_do_not_move_the_mean_estimate():
    expressions, predictions, groups = world(0)
    guesses = np.where((predictions == "other") & (np.arange(2000) % 2 == 0), "a", groups)
    estimates = []
    for seed in range(40):
        answers = only(choose_labels(expressions, predictions, 200, guesses=guesses, seed=seed), groups)
        estimates += list(signed(estimate_deo(expressions, predictions, answers, guesses=guesses))[:, 0])
    assert signed(deo(expressions, predictions, guesses))[:, 0].mean() < 0.05
    assert np.mean(estimates) == pytest.approx(
        signed(deo(expressions, predictions, groups))[:, 0].mean(), abs=0.015
    )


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
        table = estimate_deo(expressions, predictions, answers, guesses=groups)
        assert len(table) and table[["estimate", "ci_low", "ci_high"]].isna().all(axis=None)


def test_a_sample_chosen_for_a_biased_model_does_not_accuse_a_fair_one():
    # The second model recognises 80% of each group, and its misses in group a are the first model's.
    groups, draw = np.repeat(["a", "b"], 10_000), np.random.default_rng(0).random(20_000)
    first = np.where(groups == "a", draw < 0.8, draw > 0.05)
    expressions, predictions = ["joy"] * 20_000, np.where([first, draw < 0.8], "joy", "other")
    answers = only(choose_labels(expressions, predictions[0], 2000), groups)
    table = estimate_deo(expressions, predictions[1], answers, strata=first)
    assert fisher_exact(pd.crosstab(answers, draw < 0.8)).pvalue < 1e-20
    assert table["p_paper"][0] > 0.01


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"groups": [None] * 50}, "no labels"),
        ({"groups": [CANNOT_TELL] * 50}, "every label"),
        ({"groups": ["a"] * 50}, "two groups"),
        ({"guesses": pd.DataFrame(0.5, range(50), ["x", "y"])}, "no column of guesses"),
        ({"predictions": [None] * 50}, "predictions are missing"),
        (
            {"predictions": pd.DataFrame({"a": ["joy", "fear"] * 25, "b": ["joy", "fear"] * 25})},
            "one model at a time",
        ),
        ({"alpha": 5}, "alpha"),
    ],
)
def test_bad_input_is_named(given, message):
    arguments = dict(zip(("expressions", "predictions", "groups"), world(0, 50), strict=True))
    with pytest.raises(InputError, match=message):
        estimate_deo(**arguments | given)
