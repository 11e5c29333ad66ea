"""What decides: single confusions, the measure that the user names, and the faces of unknown group."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from benchmarks.designs import Population
from fairfer_lib import Audit
from fairfer_lib._utils.errors import InputError

NAMES = ["anger", "happiness", "neutral"]


def with_counts(**groups):
    """For each group, its matrix of faces: true expressions by predictions."""
    rows = [
        (NAMES[shown], NAMES[said], group)
        for group, matrix in groups.items()
        for (shown, said), count in np.ndenumerate(matrix)
        for _ in range(count)
    ]
    return pd.DataFrame(rows, columns=["expression", "prediction", "race"])


def even(sizes, recall=0.8):
    """A matrix whose misses are spread evenly."""
    shares = np.where(np.eye(3), recall, (1 - recall) / 2)
    return np.rint(shares * np.reshape(sizes, (-1, 1))).astype(int)


def found(table, **options):
    return Audit(table, attributes="race", **{"tolerance": 10} | options).result.conclusions[0]


def decisions(conclusion):
    return dict(zip(conclusion.settled["expression"], conclusion.settled["decision"], strict=True))


@pytest.fixture(scope="module")
def one_confusion():
    """Recall is equal, but every missed neutral face of one group is read as anger."""
    fair, skewed = even(3000, 0.7), even(3000, 0.7)
    skewed[2] = 900, 0, 2100
    return with_counts(black=skewed, white=fair)


def test_one_confusion_fails_where_the_false_positives_dilute_it(one_confusion):
    audit = Audit(one_confusion, tolerance=10)
    (told,) = audit.conclusions
    (gap,) = (each for each in told["gaps"] if each["read_as"] == "anger")
    assert (told["decision"], gap["measure"], gap["expression"]) == ("fail", "confusion", "neutral")
    assert (gap["worse_off"], gap["estimate"]) == ("black", pytest.approx(0.15))
    rows = audit.table.set_index(["measure", "expression", "read_as"])["estimate"]
    assert rows["confusion", "neutral", "anger"] == pytest.approx(2 * rows["false_positive", "anger", ""])
    assert {each["expression"] for each in told["settled"] if each["decision"] != "pass"} == {"neutral"}


def test_a_gap_outside_the_deciding_measure_is_shown_and_decides_nothing(one_confusion):
    answer = found(one_confusion, decide_on="mean_recall")
    assert (answer.decision, answer.status) == ("pass", "gap not confirmed") and answer.confirmed.empty
    assert answer.suggested.iloc[0]["measure"] == "confusion" and answer.largest_possible < 0.02
    assert decisions(answer)["neutral"] == "fail"
    assert found(one_confusion, decide_on="confusion").decision == "fail"
    assert decisions(found(one_confusion, decide_on="deo"))["neutral"] == "pass"


def test_the_deciding_measure_has_all_of_alpha():
    table = with_counts(a=even(10_000, 0.8), b=even(10_000, 0.78))
    error = np.sqrt((0.8 * 0.2 + 0.78 * 0.22) / 30_000)
    for decide_on, share in (None, 1 / 6), ("mean_recall", 1):
        low = found(table, decide_on=decide_on).confirmed.set_index("measure")["simultaneous_low"]
        assert low["mean_recall"] == pytest.approx(0.02 - norm.isf(0.05 * share / 2) * error, abs=5e-5)


@pytest.mark.parametrize(
    "options", [{"decide_on": "dia"}, {"unknown_odds": 0.5}, {"unknown_odds": "2"}, {"adjust_for": ["yaw"]}]
)
def test_a_bad_option_is_refused_at_once(options):
    with pytest.raises(InputError, match=r"decide_on|unknown_odds|adjust for yaw"):
        Audit(with_counts(a=even(10), b=even(10)), **options)


def test_with_two_classes_a_confusion_is_a_miss():
    table = with_counts(a=[[900, 100], [100, 900]], b=[[600, 400], [100, 900]])
    assert found(table, decide_on="confusion").decision == "fail"


@pytest.mark.parametrize(("faces", "decision"), [(1000, "pass"), (12, "undecided")])
def test_an_expression_that_is_never_misread_still_needs_enough_faces(faces, decision):
    table = with_counts(a=even(1000, 1), b=even([1000, 1000, faces], 1))
    assert found(table, decide_on="confusion").decision == decision


def test_average_recall_does_not_pass_without_one_of_its_expressions():
    table = with_counts(a=even(2000), b=even([2000, 2000, 0]))
    answer = found(table, decide_on="mean_recall")
    assert answer.decision == decisions(answer)["average"] == "undecided"
    assert decisions(answer)["anger"] == "pass"
    assert answer.faces_needed[["expression", "group", "faces"]].to_numpy().tolist() == [["neutral", "b", 0]]


def test_a_fair_model_with_a_rare_expression_is_told_what_passes_and_what_the_rest_needs():
    sizes = np.array([50, 700, 500])
    answer = found(with_counts(a=even(sizes), b=even(sizes)))
    assert answer.decision == "undecided" and answer.too_small
    assert {name for name, decision in decisions(answer).items() if decision != "pass"} == {"anger"}
    needed = answer.faces_needed
    assert needed[["expression", "group", "faces"]].to_numpy().tolist() == [
        ["anger", "a", 50],
        ["anger", "b", 50],
    ]
    # Two groups of n faces at 80% pass four times in five if 10 points is 1.96 + 1.28 standard errors.
    textbook = 2 * 0.16 * ((1.96 + 1.28) / 0.1) ** 2
    assert textbook < 50 + needed["more"].max() < 2.5 * textbook


def test_no_number_of_faces_is_advised_for_a_gap_at_the_tolerance():
    answer = found(with_counts(a=even(30_000, 0.8), b=even([30_000] * 3, 0.7)), decide_on="mean_recall")
    assert answer.too_small and (answer.faces_needed.empty or answer.faces_needed["more"].min() > 30_000)


@pytest.fixture(scope="module")
def a_few_blanks():
    table = with_counts(black=even(120, 0.65), white=even(1200))
    return table.assign(race=table["race"].mask(table.index % 20 == 0))


def test_a_gap_that_only_unknown_faces_could_explain_has_a_tipping_point(a_few_blanks):
    answer = found(a_few_blanks)
    gap = answer.suggested.set_index("measure").loc["mean_recall"]
    assert (answer.status, gap["group"]) == ("gap not confirmed", "black")
    assert gap["estimate"] == pytest.approx(0.15, abs=0.005) and gap["tipping_odds"] >= 2

    def confirmed(odds):
        return "mean_recall" in set(found(a_few_blanks, unknown_odds=odds).confirmed["measure"])

    assert confirmed(gap["tipping_odds"]) and not confirmed(2.5 * gap["tipping_odds"])


def test_unknown_odds_run_from_missing_at_random_to_the_worst_case(a_few_blanks):
    def limits(table, **options):
        return found(table, **options).pairs[["ci_low", "ci_high"]].to_numpy()

    assert limits(a_few_blanks, unknown_odds=1) == pytest.approx(limits(a_few_blanks.dropna()), abs=0.005)
    assert limits(a_few_blanks, unknown_odds=1e9) == pytest.approx(limits(a_few_blanks), abs=1e-5)


def test_under_stated_odds_the_unknown_faces_may_be_in_a_dropped_group():
    table = with_counts(a=even(1000, 0.9), b=even(1000), other=even(3000, 0.1), blank=even(1000, 0))
    table = table.assign(race=table["race"].replace("blank", "cannot tell"))
    gap = found(table, unknown_odds=1, groups={"race": {"drop": ["other"]}}).pairs.iloc[0]
    # The groups have 100, 200 and 2,700 of the labelled misses, and share the 1,000 unknown ones likewise.
    expected = 900 / (1000 + 100 / 3) - 800 / (1000 + 200 / 3)
    assert (gap["ci_low"] + gap["ci_high"]) / 2 == pytest.approx(expected, abs=0.002)


def test_ten_hits_out_of_ten_do_not_accuse_a_large_group():
    table = with_counts(a=[[7000, 3000], [3000, 7000]], b=[[10, 0], [3, 7]])
    assert found(table).status == "no gap found"


def test_unknown_odds_bound_the_gap_by_the_literal_definition():
    table = Population((0.8, 0.8), (0.8, 0.2), images=100_000).draw(np.random.default_rng(0))
    table = table.assign(race=table["group"].mask(table.index % 4 == 0))
    anger = table[table["expression"] == "anger"]
    counts = pd.crosstab(anger["race"].fillna("unknown"), anger["prediction"] == "anger")
    odds = counts.loc["a"] / counts.loc["b"] * [3, 1 / 3]
    a = counts.loc["a"] + counts.loc["unknown"] * odds / (1 + odds)
    b = counts.sum() - a
    least = a[True] / a.sum() - b[True] / b.sum()
    assert least - 0.015 < found(table, unknown_odds=3).pairs["ci_low"].iloc[0] < least < -0.05
