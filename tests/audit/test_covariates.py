"""Gaps at a common mix of other attributes, and within their intersections."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from fairfer_lib import Audit, choose_labels
from fairfer_lib._utils.errors import InputError


def with_recalls(**blocks):
    """For each gender_age: (faces of each expression, their recall), exactly."""
    rows = [
        (shown, shown if face < round(size * recall) else other, *name.split("_"))
        for name, (size, recall) in blocks.items()
        for shown, other in (("anger", "fear"), ("fear", "anger"))
        for face in range(size)
    ]
    return pd.DataFrame(rows, columns=["expression", "prediction", "gender", "age"])


def confounded(seed=0, n=8000, gap=0.0):
    """Men are older, and the old are read worse. At one age, women's recall is lower by ``gap``."""
    rng = np.random.default_rng(seed)
    male, shown = rng.random(n) < 0.5, rng.integers(3, size=n)
    years = rng.normal(35 + 15 * male, 12).round(1)
    race = rng.choice(["asian", "black", "white"], n)
    hit = rng.random(n) < 0.97 - 0.006 * (years - 10) - gap * ~male
    names = np.array(["anger", "fear", "sadness"])
    said = np.where(hit, shown, (shown + rng.integers(1, 3, n)) % 3)
    columns = {"gender": np.where(male, "male", "female"), "age": np.where(years < 45, "young", "old")}
    return pd.DataFrame({"expression": names[shown], "prediction": names[said], **columns}).assign(
        race=race, years=years
    )


def by_gender(table, **options):
    options = {"attributes": ["gender", "age"], "tolerance": 10} | options
    return Audit(table, **options).result.models[0].conclusion("gender")


def average(found, reference, adjusted_for="age", within=""):
    keys = found.stratified[["measure", "reference", "adjusted_for", "within"]]
    return found.stratified[(keys == ["mean_recall", reference, adjusted_for, within]).all(axis=1)].iloc[0]


HIDDEN = {
    "female_young": (3000, 0.78),
    "female_old": (600, 0.5),
    "male_young": (1500, 0.92),
    "male_old": (2100, 0.64),
}


def test_a_gap_that_is_due_to_age_is_still_a_gap_and_is_given_at_the_same_age_too():
    table = with_recalls(
        female_young=(1600, 0.9), female_old=(400, 0.5), male_young=(800, 0.9), male_old=(1200, 0.5)
    )
    found = by_gender(table)
    assert (found.status, found.decision, set(found.changed["change"])) == (
        "confirmed",
        "fail",
        {"explained"},
    )
    told = found.record()["stratified"][0]
    assert (told["overall"], told["estimate"]) == pytest.approx((0.16, 0))
    assert (told["worse_off"], told["adjusted_for"], told["within"]) == ("male", "age", "")


def test_a_gap_that_age_hides_allows_no_pass():
    table = with_recalls(**HIDDEN)
    assert by_gender(table, attributes=["gender"]).decision == "pass"
    for found in by_gender(table), by_gender(table, attributes=["gender"], adjust_for=["age"]):
        gap = average(found, "male")
        assert (found.decision, gap["change"], gap["estimate"]) == ("fail", "larger", pytest.approx(0.14))
        assert found.settled["decision"].iloc[0] == "fail"


@pytest.mark.parametrize(("old", "decision"), [(1500, "fail"), (250, "undecided")])
def test_a_gap_in_one_intersection_allows_no_pass(old, decision):
    table = with_recalls(
        female_young=(6000, 0.8), female_old=(old, 0.7), male_young=(6000, 0.8), male_old=(old, 0.86)
    )
    found = by_gender(table)
    assert (found.status, found.decision) == ("confirmed", decision) and found.largest_possible < 0.05
    assert set(found.blocks_pass["within"]) == {"old"}
    assert found.blocks_pass["estimate"].tolist() == pytest.approx([0.16] * len(found.blocks_pass))


def test_blank_ages_confirm_less_and_still_allow_no_pass():
    table = with_recalls(**HIDDEN)
    found = by_gender(table.assign(age=table["age"].mask(table.index % 5 == 0)))
    assert found.decision == "undecided" and not found.stratified["significant"].any()
    assert average(found, "male")["estimate"] == pytest.approx(0.14, abs=0.005)
    assuming = by_gender(table.assign(age=table["age"].mask(table.index % 5 == 0)), unknown_odds=1)
    assert assuming.stratified["ci_low"].equals(found.stratified["ci_low"])


@pytest.mark.parametrize("others", [["age"], ["age", "race"]])
def test_adjusted_gaps_are_the_textbooks_direct_standardisation(others):
    table = confounded(gap=0.05)
    rows = by_gender(table, attributes=["gender", "age", "race"]).stratified
    rows = rows[(rows["adjusted_for"] == " and ".join(others)) & (rows["within"] == "")]
    assert set(rows["measure"]) == {"deo", "mean_recall", "false_positive", "confusion"}
    for row in rows[rows["reference"] == "male"].itertuples():
        named = table["expression"] == row.expression
        success, used = {
            "deo": (table["prediction"] == table["expression"], named),
            "mean_recall": (table["prediction"] == table["expression"], named | True),
            "false_positive": (table["prediction"] != row.expression, ~named),
            "confusion": (table["prediction"] != row.read_as, named),
        }[row.measure]
        faces = table.assign(success=success)[used]
        standard = faces.groupby("expression")[others].value_counts(normalize=True)
        standard /= standard.sum()
        strata = faces.groupby(["gender", "expression", *others])["success"]
        gap = (standard * (strata.mean()["male"] - strata.mean()["female"])).sum()
        error = np.sqrt((standard**2 * (strata.sem()["male"] ** 2 + strata.sem()["female"] ** 2)).sum())
        assert row.estimate == pytest.approx(gap)
        assert row.ci_high - row.ci_low == pytest.approx(2 * norm.isf(0.025) * error, rel=0.08)


def test_a_column_of_numbers_is_adjusted_for_in_bands():
    found = by_gender(confounded(n=20_000), attributes=["gender"], adjust_for=["years"])
    gap = average(found, "female", "years")
    assert gap["overall"] == pytest.approx(0.09, abs=0.015) and gap["ci_low"] < 0 < gap["ci_high"]
    assert gap["change"] == "explained" and not found.stratified["significant"].any()


def test_a_column_of_many_texts_is_refused():
    table = confounded(n=300).assign(years=lambda rows: "about " + rows["years"].astype(str))
    with pytest.raises(InputError, match=r"Cannot adjust for years.*about"):
        by_gender(table, adjust_for=["years"])


def test_a_sample_of_labels_is_weighted_back_within_the_levels():
    table = with_recalls(**HIDDEN)
    asked = table.index.isin(choose_labels(table["expression"], table["prediction"], 2000))
    table.loc[~asked, ["gender", "age"]] = None
    gap = average(by_gender(table, random_labels=True), "male")
    assert gap["significant"] and gap["ci_low"] < 0.14 < gap["ci_high"] < gap["ci_low"] + 0.08


def test_levels_that_one_group_lacks_are_left_out_and_counted():
    table = with_recalls(female_young=(500, 0.8), male_young=(500, 0.8), male_old=(1000, 0.4))
    gap = average(by_gender(table), "female")
    assert (gap["overall"], gap["estimate"], gap["coverage"]) == pytest.approx((0.8 - 1.6 / 3, 0, 0.5))


def test_a_gap_is_not_explained_by_leaving_out_the_expression_that_holds_it():
    table = with_recalls(**dict.fromkeys(HIDDEN, (500, 0.8)))
    fear, women = table["expression"] == "fear", table["gender"] == "female"
    table.loc[fear, "age"] = np.where(women[fear], "young", "old")
    table.loc[fear & women & (table.index % 4 == 1), "prediction"] = "anger"
    gap = average(by_gender(table), "male")
    assert gap["overall"] > 0.09 and (gap["estimate"], gap["coverage"], gap["change"]) == (0, 0.5, "")


def test_the_plain_gaps_the_common_mix_and_the_intersections_share_alpha():
    table = with_recalls(**dict.fromkeys(HIDDEN, (10_000, 0.5)))
    found, error = by_gender(table), np.sqrt(2 * 0.25 / 40_000)
    # Each attribute has half of alpha, and average recall a quarter of that for its two one-sided tests.
    tail = 0.05 / 2 / 4 / 2
    assert average(found, "male")["simultaneous_low"] == pytest.approx(
        -norm.isf(0.1 * tail) * error, rel=2e-3
    )
    in_level = average(found, "male", within="old")["simultaneous_low"]
    assert in_level == pytest.approx(-norm.isf(0.1 * tail / 2) * error * np.sqrt(2), rel=2e-3)
    plain = by_gender(with_recalls(**HIDDEN)).confirmed.set_index("measure").loc["mean_recall"]
    assert plain["p_corrected"] == pytest.approx(plain["p_paper"] * 0.05 / (0.8 * tail))
