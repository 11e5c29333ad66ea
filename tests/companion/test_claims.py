"""The verdict's rules, on tables that are small enough to judge by hand."""

import re

import numpy as np
import pandas as pd
import pytest

from fairfer_lib.companion import claims, page
from fairfer_lib.companion.book.chapters import chapter_names, read_chapter, tagged
from fairfer_lib.companion.book.layout import is_folded
from fairfer_lib.companion.planted import pages as planted
from fairfer_lib.companion.rules import stated_rule


@pytest.fixture
def judge(monkeypatch):
    def judged(claim, columns, *rows):
        monkeypatch.setattr(claims, "recorded_table", lambda _: pd.DataFrame(rows, columns=columns))
        return claims.CLAIMS[claim]()

    return judged


@pytest.mark.parametrize(("low", "verdict"), [(0.6, "Holds"), (0.5, "Holds in part")])
def test_an_attribute_is_encoded_if_its_interval_is_above_chance(judge, low, verdict):
    row = judge(
        1,
        ["network", "model", "attribute", "ci_low", "ci_high", "chance"],
        ["audited model", "m", "age", low, 0.7, 0.5],
        ["audited model", "m", "race", 0.8, 0.9, 0.5],
        ["untrained", "m", "race", 0.6, 0.7, 0.5],
        ["untrained", "m", "age", 0.6, 0.7, 0.5],
    )
    assert row.verdict == verdict and row.found.endswith("untrained network in 1.")


@pytest.mark.parametrize(
    ("dia", "misses", "verdict"),
    [(0.01, 4, "Holds"), (0.01, 0, "Holds"), (0.09, 4, "Holds in part"), (0.09, 0, "Does not hold")],
)
def test_dia_is_judged_by_size_and_given_five_true_gaps_by_direction(judge, dia, misses, verdict):
    def case(distances, shared):
        return [["paper", name, "age", l1, shared, True] for name, l1 in zip(methods, distances, strict=True)]

    methods = "DiA", "pseudo-labels", "no bias"
    row = judge(
        2,
        ["rule", "method", "attribute", "L1", "shared", "true gap"],
        ["corrected", "DiA", "age", 9, True, True],
        *case([dia, 0.05, 0.07], True),
        *case([0.5, np.nan, 0.5], False) * misses,
    )
    assert row.verdict == verdict and f"{dia:.3f} for DiA, 0.050 for pseudo-labels and 0.070" in row.found
    assert f"group in {1 + misses} and pseudo-labels in 1" in row.found


@pytest.mark.parametrize(
    ("counts", "verdict", "share"), [((9, 1), "Holds", "95%"), ((1, 9), "Does not hold", "55%")]
)
def test_a_modest_probe_is_judged_over_findings_and_not_over_runs(judge, counts, verdict, share):
    columns = ["faces", "findings", "same sign", "found again"]
    row = judge(3, columns, [1000, counts[0], 1, 0.8], [1000, counts[1], 0.5, 0.2])
    assert row.verdict == verdict and f"{share} of 10" in row.found


@pytest.mark.parametrize(("found", "verdict"), [(18, "Holds"), (19, "Does not hold")])
def test_gaps_may_be_noise_if_a_tenth_fail_the_papers_own_test(judge, found, verdict):
    row = judge(
        4,
        ["measure", "rule", "alpha", "gaps", "findings"],
        ["DEO", "paper", 0.05, 20, found],
        ["DEO", "corrected", 0.05, 20, 5],
        ["DEO", "paper", 0.01, 20, 0],
        ["DiA", "paper", 0.05, 20, 0],
    )
    assert row.verdict == verdict and f"Of 20 measured gaps in recall, {20 - found} are" in row.found


@pytest.mark.parametrize(
    ("name", "scores", "verdict"),
    [
        ("judge_order", (0.85, -1), "Yes"),
        ("judge_order", (0.84, 0.01), "Partly"),
        ("judge_order", (0.84, 0), "No"),
        ("can_be_believed", (0.1, 0.1), True),
        ("can_be_believed", (0.11, 0), False),
        ("can_be_believed", (0, 0.11), False),
        ("goals_met", (0.85, 0.11, 0.99), [True, False, False]),
        ("judge_planted_closeness", np.array([[1, 1], [1, 1]], bool), "Holds"),
        ("judge_planted_closeness", np.array([[1, 1], [0, 1]], bool), "Mixed"),
        ("judge_planted_closeness", np.array([[1, 0], [0, 1]], bool), "Does not hold"),
    ],
)
def test_the_rules_for_planted_models(name, scores, verdict):
    assert stated_rule(name)(*scores) == verdict


def test_a_reader_sees_each_rule_and_its_chapter_judges_by_that_cell():
    rules = []
    for cells in (read_chapter(name).cells for name in chapter_names()):
        for cell in (cell for cell in cells if tagged(cell, "rule")):
            rules += (name := re.search(r"def (\w+)", cell.source)[1],)
            assert not is_folded(cell) and stated_rule(name)
            assert any(re.search(rf"(page|planted)\.\w+\((\d, )?{name}\)", other.source) for other in cells)
    assert len(rules) == 8


def test_a_readers_own_rule_changes_the_verdict():
    for judge in *(claims.CLAIMS[number] for number in range(1, 5)), planted.ranks, planted.claim_2:
        assert judge(lambda *_: "Mine").verdict == "Mine"
    for believed, verdicts in (True, ["Yes", "Both", "Yes"]), (False, ["No", "Neither", "Not fully"]):
        rows = [judge(lambda *_, answer=believed: answer) for judge in (planted.names, planted.instead)]
        rows.append(planted.mended(lambda *_, answer=believed: [answer] * 3))
        assert [row.verdict for row in rows] == verdicts


def test_other_faces_give_only_a_hint_about_affectnet(judge):
    biases = {"a": (0.01, 0.02, 0.03), "b": (0.03, 0.02, 0.09)}
    rows = [
        ["DEO", "paper", "OMI", model, attribute, value]
        for model, values in biases.items()
        for attribute, value in zip(("gender", "age", "race"), values, strict=True)
    ]
    row = judge(5, ["measure", "rule", "data", "model", "attribute", "average bias"], *rows)
    assert row.verdict == claims.UNTESTED and "6.0 for race" in row.found and "1 of 2 models" in row.found


def test_a_page_says_how_many_recorded_runs_agree_with_it(monkeypatch):
    rows = pd.DataFrame({"data": list("ABC"), "model": "net", "gap": [1, 2, -1]})
    monkeypatch.setattr(page.results, "recorded_table", lambda _: rows)

    def gist(**live):
        monkeypatch.setattr(page, "kept", {name: pd.DataFrame({"gap": [gap]}) for name, gap in live.items()})
        return page.agreement("gaps", lambda own: f"the sign is {np.sign(own['gap'].item())}")

    assert gist(gaps=-3) == "In this study, the sign is -1, as in 1 of 3 recorded runs."
    assert gist(gaps=0) == "In this study, the sign is 0, unlike in any recorded run."
    assert gist() == "In 2 of 3 recorded runs, the sign is 1."
