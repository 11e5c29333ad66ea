"""Cases worked by hand."""

import numpy as np
import pandas as pd
import pytest

from fairfer_lib.stats import agreement
from fairfer_lib.stats.inputs import Options
from fairfer_lib.stats.table import decide, join


def results(*rows):
    table = pd.DataFrame(rows, columns=["expression", "reference", "group", "estimate", "p_corrected"])
    return decide(table.assign(attribute="coat"), "corrected", 0.05)


TRUTH = results(
    ("fear", "a", "b", 0.10, 0.01),
    ("fear", "a", "c", 0.04, 0.30),
    ("joy", "b", "a", 0.20, 0.01),
    ("joy", "b", "c", 0.06, 0.02),
)
METHOD = results(
    ("fear", "a", "b", 0.04, 0.01),
    ("fear", "a", "c", 0.02, 0.01),
    ("joy", "c", "a", 0.05, 0.01),
    ("joy", "c", "b", 0.01, 0.50),
)


def test_l1_is_a_mean_over_groups_and_nan_for_a_wrong_reference():
    cases = agreement.l1(METHOD, TRUTH)
    assert cases["l1"].tolist() == pytest.approx([(0.06 + 0.02) / 2, np.nan], nan_ok=True)
    assert cases["wrong_reference"].tolist() == [False, True]


def test_a_case_that_the_method_cannot_estimate_is_not_a_wrong_reference():
    cases = agreement.l1(METHOD.assign(estimate=np.nan, validated=np.nan), TRUTH)
    assert cases["l1"].isna().all() and not cases["wrong_reference"].any()


def test_silence_scores_the_truths_own_average():
    assert agreement.l1(agreement.no_bias(TRUTH), TRUTH)["l1"].tolist() == pytest.approx([0.05, 0.13])


def test_average_bias_keeps_zeros_and_skips_what_is_not_estimable():
    table = pd.concat([TRUTH, results(("calm", "a", "b", np.nan, np.nan))])
    assert agreement.average_bias(table)["coat"] == pytest.approx((0.10 + 0 + 0.20 + 0.06) / 4)


def test_signed_values_follow_the_other_tables_pairs():
    assert agreement.along(METHOD, TRUTH).tolist() == pytest.approx([0.04, 0.02, 0.04, -0.01])
    assert agreement.scale_free(METHOD, TRUTH)["sign"] == pytest.approx(2 / 3)


def test_rank_agreement_ignores_the_unit():
    assert agreement.scale_free(TRUTH.assign(estimate=TRUTH["estimate"] * 7), TRUTH)["rank"] == pytest.approx(
        1
    )


def test_a_finding_survives_only_if_half_is_left_and_significant():
    control = TRUTH.assign(estimate=[0.06, 0.04, 0.09, np.nan])
    assert agreement.confirmed(TRUTH, control, 0.05, "corrected")["survives"].tolist() == [
        True,
        False,
        False,
        pd.NA,
    ]


def test_joined_tables_are_corrected_across_each_other():
    joined = join({("x",): TRUTH, ("y",): TRUTH, ("z",): TRUTH}, ["model"], "three models", Options())
    assert joined["p_corrected"].tolist()[:4] == pytest.approx([0.03, 0.9, 0.03, 0.06])
    assert joined["validated"].tolist()[:4] == [0.10, 0, 0.20, 0]
    assert set(joined["family"]) == {"three models"}


def test_another_pairs_p_value_cannot_confirm_a_finding():
    with pytest.raises(ValueError, match="other reference groups"):
        agreement.confirmed(TRUTH, METHOD, 0.05, "corrected")
