import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import MetricFrame, true_positive_rate
from scipy import stats

from benchmarks.designs import deo_inputs
from fairfer_lib import deo
from fairfer_lib._utils.errors import InputError


def from_counts(*cells):
    """One expression, with (correct, images) for each group."""
    predictions = [
        label for correct, size in cells for label in ["joy"] * correct + ["fear"] * (size - correct)
    ]
    groups = np.repeat(range(len(cells)), [size for _, size in cells])
    return {"expressions": ["joy"] * len(groups), "predictions": predictions, "groups": groups}


@pytest.mark.parametrize("seed", range(3))
def test_rates_agree_with_fairlearn_and_p_with_fisher(seed):
    data = deo_inputs(np.random.default_rng(seed), [60, 90, 150], n_expressions=3)
    for row in deo(**data, n_permutations=1).itertuples():
        rates = MetricFrame(
            metrics=true_positive_rate,
            y_true=(data["expressions"] == row.expression).astype(int),
            y_pred=(data["predictions"] == row.expression).astype(int),
            sensitive_features=data["groups"],
        ).by_group
        assert row.reference == rates.idxmax()
        assert row.estimate == pytest.approx(rates.max() - rates[row.group])
        counts = [
            [round(rates[name] * size), round((1 - rates[name]) * size)]
            for name, size in ((row.reference, row.n_reference), (row.group, row.n_group))
        ]
        assert row.p_paper == pytest.approx(stats.fisher_exact(counts, alternative="greater").pvalue)


def test_interval_combines_scipys_wilson_intervals():
    row = deo(**from_counts((56, 70), (48, 80))).iloc[0]
    first, second = (stats.binomtest(*cell).proportion_ci(method="wilson") for cell in ((56, 70), (48, 80)))
    assert row["ci_low"] == pytest.approx(0.2 - np.hypot(0.8 - first.low, second.high - 0.6))
    assert row["ci_high"] == pytest.approx(0.2 + np.hypot(first.high - 0.8, 0.6 - second.low))


def test_one_corrected_comparison_of_equal_groups_is_near_barnards_exact_test():
    row = deo(**from_counts((22, 30), (15, 30))).iloc[0]
    assert row["p_corrected"] == pytest.approx(stats.barnard_exact([[22, 15], [8, 15]]).pvalue, abs=0.01)


def test_a_perfect_model_has_p_of_one_and_an_interval_with_width():
    row = deo(**from_counts((10, 10), (5, 5))).iloc[0]
    assert (row["estimate"], row["p_paper"], row["p_corrected"]) == (0, 1, 1)
    assert row["ci_low"] < -0.2 < 0.2 < row["ci_high"]


def test_a_group_with_one_image_or_none_is_not_estimable():
    data = from_counts((1, 1), (8, 10), (5, 10))
    table = deo(**data | {"groups": pd.Categorical(data["groups"], range(4))})
    assert table[["reference", "group", "n_group"]].to_numpy().tolist() == [[1, 0, 1], [1, 2, 10], [1, 3, 0]]
    assert table["validated"].isna().tolist() == table["ci_high"].isna().tolist() == [True, False, True]


def test_a_tiny_group_does_not_hide_a_gap_between_large_ones():
    table = deo(**from_counts((480, 500), (450, 500), (2, 3)))
    assert table["significant"].tolist() == [True, False]


def test_repeated_subjects_weaken_the_evidence():
    data = from_counts((80, 100), (50, 100))
    alone, clustered = deo(**data).iloc[0], deo(**data, subjects=np.arange(200) // 10).iloc[0]
    assert alone["significant"] and alone["ci_low"] > 0
    assert not clustered["significant"] and clustered["ci_low"] < 0


@pytest.mark.parametrize(
    ("predictions", "message"),
    [([0, 1, 0, 1], "no prediction is one of"), (["joy", None, "joy", "joy"], "missing")],
)
def test_predictions_that_cannot_be_scored_are_refused(predictions, message):
    with pytest.raises(InputError, match=message):
        deo(["joy"] * 4, predictions, [0, 0, 1, 1])


def test_an_expression_under_two_names_gets_a_warning():
    with pytest.warns(UserWarning, match=r"\['happiness'\] are never predicted, and \['happy'\]"):
        deo(["happiness", "fear"] * 4, ["happy", "fear"] * 4, [0, 0, 1, 1] * 2)
