"""The verdict's rules, on tables that are small enough to judge by hand."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from fairfer_lib.companion import claims
from fairfer_lib.companion.book.chapters import chapter_names, read_chapter, tagged
from fairfer_lib.companion.book.layout import is_folded
from fairfer_lib.companion.planted.questions import QUESTIONS
from fairfer_lib.companion.rules import stated_rule


def intervals(*ends):
    return (pd.DataFrame(ends, columns=["ci_low", "ci_high"]),)


@pytest.mark.parametrize(
    ("name", "evidence", "verdict"),
    [
        ("judge_encoding", ([True, True],), "Holds"),
        ("judge_encoding", ([True, False],), "Holds in part"),
        ("judge_closeness", intervals((1, 2), (np.nan, np.nan)), "Holds"),
        ("judge_closeness", intervals((1, 2), (-2, -1)), "Mixed"),
        ("judge_closeness", intervals((-1, 2), (-2, -1)), "Does not hold"),
        ("judge_closeness", intervals((0, 2), (-2, 0)), "Not shown"),
        ("judge_modest_probe", (0.89,), "Does not hold"),
        ("judge_noise", intervals((0.11, 0.5)), "Holds"),
        ("judge_noise", intervals((0.1, 0.5)), "Not shown"),
        ("judge_contrasts", intervals((1, 2), (1, 5)), "Holds"),
        ("judge_contrasts", intervals((1, 2), (-1, 5)), "Holds in part"),
        ("judge_contrasts", intervals((-3, -2), (-1, 5)), "Does not hold"),
        ("judge_contrasts", intervals((-6.2, 2), (-1, 5)), "No difference larger than 7 points"),
        ("judge_order", ({"encoder": 0.1, "head": -0.1},), "In the encoder only"),
        ("judge_order", ({"encoder": 0, "head": np.nan},), "No"),
        ("can_be_believed", (0.1, 0.1), True),
        ("can_be_believed", (0.11, 0), False),
        ("can_be_believed", (0, 0.11), False),
        ("goals_met", (0.85, 0.11, 0.99), [True, False, False]),
    ],
)
def test_each_rule(name, evidence, verdict):
    assert stated_rule(name)(*evidence) == verdict


def test_the_main_interval_is_widened_by_the_mean_distance_that_the_labeller_moves_the_others():
    rows = pd.DataFrame(
        [["FER2013", False, 5], ["A", False, 1], ["A", True, 2], ["B", False, 7], ["B", True, 4]],
        columns=["data", "relabelled", "gap"],
    )
    table = claims.on_each_truth(
        rows, lambda own: pd.DataFrame([own["gap"].item() + np.r_[0, -1, 1]], ["gap"], claims.INTERVAL)
    )
    assert table.xs(claims.MAIN).iloc[0].tolist() == [5, 4, 6]
    assert table.xs(claims.WIDENED).iloc[0].tolist() == [5, 2, 8]


def test_dias_leads_count_each_case_once_and_only_where_they_are_defined():
    dia, rival = (
        np.array([0.01, 0.02, 0.03, 0.04, 0.06, np.nan]),
        np.array([0.05, 0.02, 0.01, 0.09, 0.02, 0.5]),
    )
    rows = pd.DataFrame(
        ["paper", "set", "age", case, case > 0, probe, method, l1]
        for probe in "pq"
        for method, distances in (("DiA", dia), ("pseudo-labels", rival), ("no bias", 0 * rival))
        for case, l1 in enumerate(distances)
    ).set_axis(["rule", "set", "attribute", "expression", "true gap", "probe", "method", "L1"], axis=1)
    leads = claims.dia_leads(rows)
    expected = stats.ttest_rel(100 * rival[:5], 100 * dia[:5]).confidence_interval()
    assert leads.loc["lead in L1"].tolist() == pytest.approx([0.6, *expected])
    assert leads.loc["lead in references", "estimate"] == pytest.approx(-20)
    assert claims.dia_leads(rows.query("expression < 4"))["ci_low"].isna().all()


@pytest.mark.parametrize("number", claims.CLAIMS)
def test_each_claim_has_an_interval_and_names_its_data_and_its_limits(number):
    row = claims.CLAIMS[number]()
    ends = re.findall(r"\((\S+) to (\S+)\)", row.found)
    assert ends and all(low != high for low, high in ends)
    assert all(words in row.data for words in ("FairFace", "not AffectNet", "last stage", "label"))


def test_a_reader_sees_each_rule_and_its_chapter_judges_by_that_cell():
    rules = []
    for cells in (read_chapter(name).cells for name in chapter_names()):
        for cell in (cell for cell in cells if tagged(cell, "rule")):
            rules += (name := re.search(r"def (\w+)", cell.source)[1],)
            assert not is_folded(cell) and stated_rule(name)
            assert any(re.search(rf"page\.claim\(\S+, {name}\)", other.source) for other in cells)
    assert len(rules) == 8


def test_a_readers_own_rule_changes_the_verdict():
    for judge in *claims.CLAIMS.values(), QUESTIONS["ranks"]:
        assert judge(lambda *_: "Mine").verdict == "Mine"
    for believed, verdicts in (True, ["Yes", "Yes", "Yes"]), (False, ["No", "No", "Not yet"]):
        rows = [QUESTIONS[name](lambda *_, answer=believed: answer) for name in ("names", "instead")]
        rows.append(QUESTIONS["mended"](lambda *_, answer=believed: [answer] * 3))
        assert [row.verdict.split(":")[0] for row in rows] == verdicts
