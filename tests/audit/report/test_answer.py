"""What the summary says, for each kind of conclusion."""

import math
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from fairfer_lib import Audit
from fairfer_lib.audit.measures.registry import MEASURES
from fairfer_lib.audit.report import answer


def test_a_confirmed_gap_has_the_interval_that_allows_for_the_picking(smiles):
    audit = Audit(smiles(female=(10, 10), male=(90, 10)))
    gap, own = audit.conclusions[0]["gaps"][0], audit.deo().query("expression == 'smile'").iloc[0]
    assert gap["low"] < own["ci_low"] - 0.005
    assert audit.summary().splitlines()[:2] == [
        "This model is biased with respect to gender.",
        "- It recognises “smile” 40 points less often in male faces than in female faces "
        f"(95% interval {100 * gap['low']:.0f} to {100 * gap['high']:.0f}). "
        "It errs on 45% against 5%, or 9.0 times as often.",
    ]
    assert "more readily" not in audit.summary()


def test_with_two_classes_mirrored_gaps_are_said_plainly(smiles):
    said = Audit(smiles(female=(10, 60), male=(60, 10))).summary()
    assert "- It says “smile” more readily for female faces than for male faces." in said


def test_a_gap_is_worded_by_its_measures_entry(smiles, monkeypatch):
    monkeypatch.setitem(MEASURES, "deo", replace(MEASURES["deo"], wording="shuns {worse_off} by {size}"))
    assert "It shuns male faces by 40 points" in Audit(smiles(female=(10, 10), male=(90, 10))).summary()


def test_false_positives_are_named(table):
    def counts(as_anger):
        others = {"fear>fear": 200, "fear>anger": as_anger, "fear>calm": 100 - as_anger}
        return {"anger>anger": 300, "calm>calm": 300, **others}

    audit = Audit(table(female=counts(10), male=counts(90)))
    assert "mistakes other expressions for “anger” 13 points more often in male faces" in audit.summary()


def test_no_gap_gives_a_bound_for_both_directions_and_names_what_it_leaves_out(smiles):
    test = pd.concat([smiles(30, female=(2, 2), male=(5, 2)), smiles(3, other=(1, 0))], ignore_index=True)
    audit = Audit(test)
    bound = math.ceil(100 * audit.conclusions[0]["largest_possible"])
    assert audit.summary().startswith("No bias was confirmed") and 20 < bound < 50
    assert f"one of up to {bound} points, either way, is still possible" in audit.summary()
    assert "too few faces to judge “no_smile” and “smile” in the group “other”" in audit.summary()


@pytest.mark.parametrize("seed", range(4))
def test_no_interval_excludes_zero_beside_no_gap_found(seed):
    random = np.random.default_rng(seed)
    test = pd.DataFrame(
        {"expression": random.choice(list("pqrs"), 900), "coat": random.choice(list("abc"), 900)}
    )
    for name, shift in ("one", 0.15), ("two", -0.15):
        missed = random.random(900) < 0.3 + shift * (test["coat"] == "a")
        test[f"prediction_{name}"] = test["expression"].mask(missed, "p")
    rows = Audit(test, attributes=["coat"]).result.gaps.query("status == 'no gap found'")
    assert (rows["ci_low"] > 0).any() or (rows["ci_high"] < 0).any()
    assert (rows["simultaneous_low"] <= 0).all() and (rows["simultaneous_high"] >= 0).all()


def test_labels_that_may_not_be_random_say_what_the_missing_ones_could_explain(smiles):
    test = smiles(400, female=(20, 20), male=(120, 20))
    test["gender"] = test["gender"].mask(test.index % 2 == 0)
    said = Audit(test).summary()
    assert said.startswith("The labels show a gap by gender") and "--random-labels" in said
    assert re.search("labels show that it recognises “smile” 25 points.*since 800 labels may not", said)
    assert Audit(test, random_labels=True).summary().startswith("This model is biased")


def test_cannot_tell_is_named_as_what_could_explain_a_gap(smiles):
    test = smiles(female=(10, 10), male=(50, 10), unsure=(60, 10))
    said = Audit(test.replace({"unsure": "cannot tell"})).summary()
    assert "not confirmed, since the answer is “cannot tell” for 400 faces" in said
    assert "however many faces there are" in said


def test_each_reason_for_not_measuring_is_told_from_the_others(smiles):
    test = smiles(female=(10, 10), male=(90, 10))
    on_errors = test.assign(gender=test["gender"].where(test["expression"] != test["prediction"]))
    assert "among both its hits and its misses" in Audit(on_errors).summary()
    women = Audit(test).with_rows(test=test["gender"] == "female").summary()
    assert (
        "in one group, “female”" in women and "lack of labels" not in women and "fairfer label" not in women
    )
    assert "Add test faces of another group" in women


@pytest.mark.parametrize(("size", "budget"), [(51, 204), (500, 400)])
def test_the_advice_never_asks_for_more_faces_than_there_are(smiles, size, budget):
    test = smiles(size, female=(5, 5), male=(5, 5)).drop(columns="gender")
    probe = np.eye(4), {"gender": list("ffmm")}
    said = Audit((np.random.default_rng(0).random((len(test), 4)), test), probe, controls=False).summary()
    assert f"--attribute gender --budget {budget} " in said


def test_the_advice_goes_on_after_a_gap_is_confirmed_and_follows_the_tolerance(smiles):
    test = smiles(2000, female=(200, 200), male=(600, 200))
    test["gender"] = test["gender"].where(test.index % 10 == 0)
    near, beyond, on = (Audit(test, random_labels=True, tolerance=each) for each in (14, 1, 20))
    assert near.conclusions[0]["status"] == "confirmed"
    assert f"--budget {near.result.conclusions[0].labels_needed} " in near.summary()
    assert "model fails on gender" in beyond.summary() and "fairfer label" not in beyond.summary()
    assert "too small to settle whether every gap by gender is within 20 points" in on.summary()


def compared(smiles, *missed):
    tables = [smiles(female=(10, 10), male=(each, 10)) for each in missed]
    predictions = {f"prediction_m{each}": one["prediction"] for each, one in zip(missed, tables, strict=True)}
    return Audit(tables[0].drop(columns="prediction").assign(**predictions))


def test_a_gap_confirmed_in_one_model_does_not_make_the_models_differ(smiles):
    both = compared(smiles, 22, 28)
    assert [each["status"] for each in both.conclusions] == ["no gap found", "confirmed"]
    assert both.summary().startswith("A gap by gender is confirmed in 1 of the 2 models.")
    assert "From m22, on the confirmed gaps, m28 is not shown to differ." in both.summary()


def test_several_models_get_one_table_and_no_sentence_for_each_pair(smiles):
    three = compared(smiles, 88, 90, 10).with_options(tolerance=15)
    lead, _, *rows = three.summary().splitlines()[:5]
    assert lead == "Against a tolerance of 15 points, of 3 models, 2 fail and 1 passes."
    assert [row.split()[:5] for row in rows] == [
        ["m88", "85.2%", "gender", "fail", "39"],
        ["m90", "85.0%", "gender", "fail", "40"],
        ["m10", "95.0%", "gender", "pass", "0"],
    ]
    assert "From m88, on the confirmed gaps, m10 differs, and m90 is not shown to differ." in three.summary()
    assert set(three.differences["baseline"]) == {"m88"}
    assert {"conclusion", "m10: accuracy"} <= set(three.charts())


def test_a_pass_is_never_called_biased_and_gives_the_ratio_of_errors(smiles):
    said = Audit(smiles(3000, female=(30, 30), male=(210, 30)), tolerance=10).summary()
    assert said.startswith("Against a tolerance of 10 points, this model passes on gender.")
    assert "biased" not in said and "6 points less often" in said
    assert "It errs on 7% against 1%, or 7.0 times as often." in said


def test_ages_and_other_labels_are_not_used_as_adjectives(smiles):
    test = smiles(**{"0-19": (90, 10), "20-39": (10, 10)}).rename(columns={"gender": "age"})
    said = Audit(
        test.assign(scarf=test["age"].map({"0-19": "yes", "20-39": "no"})), attributes=["age", "scarf"]
    ).summary()
    assert "in faces aged 0-19 than in faces aged 20-39" in said
    assert re.search("By scarf, it .* in faces labelled “yes” than in faces labelled “no”", said)


def test_every_biased_attribute_has_a_gap_in_the_headline(smiles):
    test = smiles(best=(2, 2), a=(150, 2), b=(140, 2), c=(130, 2), d=(120, 2))
    said = Audit(
        test.assign(scarf=np.where(test["gender"].isin(["a", "d"]), "yes", "no")),
        attributes=["gender", "scarf"],
    ).summary()
    assert "By scarf, it" in said and said.count("By gender, it") == 2 and "more confirmed gaps" in said


def by_age(smiles, cells):
    """For each age and gender: so many faces of each expression, of which a share is misread."""
    parts = [
        smiles(size, **{gender: (round(size * misread),) * 2}).assign(age=age)
        for (age, gender), (size, misread) in cells.items()
    ]
    return pd.concat(parts, ignore_index=True)


def test_a_gap_that_age_explains_is_said_with_the_overall_one_and_still_fails(smiles):
    cells = {("young", "female"): (1800, 0.1), ("old", "female"): (200, 0.4)}
    cells |= {("young", "male"): (600, 0.1), ("old", "male"): (1400, 0.4)}
    said = Audit(by_age(smiles, cells), tolerance=10).summary()
    assert "this model fails on gender and age" in said
    assert re.search(
        r"18 points less often in male .* overall, but at one common mix of age that gap is 0 ", said
    )


def test_a_gap_that_age_hides_is_never_given_as_the_plain_one(smiles):
    cells = {("young", "female"): (3000, 0.25), ("old", "female"): (1000, 0.45)}
    cells |= {("young", "male"): (1000, 0.1), ("old", "male"): (3000, 0.3)}
    said = Audit(by_age(smiles, cells), tolerance=10).summary()
    assert "fails on gender" in said and "passes" not in said
    assert re.search(r"one common mix of age, it .* 15 points less .* overall that gap is 5 points", said)


def test_the_summary_says_what_is_settled_and_how_many_faces_the_rest_needs(smiles):
    test = smiles(900, female=(90, 90), male=(90, 90))
    test = test[(test["expression"] == "smile") | (test.index % 18 == 0)]
    for tolerance in None, 10:
        said = Audit(test, tolerance=tolerance).summary()
        assert "within it for average recall and “smile”; open for “no_smile”" in said
        assert re.search(r"about [\d,]+ more of “no_smile” in (fe)?male faces", said)
    gated = Audit(test, tolerance=10, decide_on="mean_recall").summary()
    assert gated.startswith("Against a tolerance of 10 points for average recall alone, this model passes")


def test_the_printed_tipping_point_confirms_the_gap_and_is_stated_as_an_assumption(smiles):
    test = smiles(3000, male=(300, 300))
    test = pd.concat([test, smiles(200, female=(60, 60))], ignore_index=True)
    test["gender"] = test["gender"].mask(test.index % 5 == 0)
    odds = float(re.search(r"--unknown-odds ([\d.]+) confirms", Audit(test).summary())[1])
    assert (
        Audit(test, unknown_odds=odds)
        .summary()
        .startswith("This model is biased with respect to gender, assuming that the odds")
    )


def test_the_worst_case_is_not_claimed_under_the_users_own_assumption(smiles):
    test = smiles(female=(10, 10), male=(50, 10), unsure=(60, 10)).replace({"unsure": "cannot tell"})
    worst, assumed = (
        " ".join(answer.details(Audit(test, unknown_odds=odds).result, "gender")) for odds in (None, 2)
    )
    assert "whichever groups" in worst
    assert "whichever groups" not in assumed and "at most 2 times as adverse" in assumed
