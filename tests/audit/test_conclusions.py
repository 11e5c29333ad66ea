"""The answer that an audit opens with, and the labels that settle it."""

from dataclasses import replace

import pandas as pd
import pytest

from fairfer_lib import Audit
from fairfer_lib.audit.measures.controls import CONTROLS


def missing(test, women, men):
    """The set, with that many of each group's happy faces called neutral."""
    rows = test.table[test.table["expression"] == "happiness"].groupby("gender").groups
    prediction = test.table["prediction"].copy()
    prediction[[*rows["female"][:women], *rows["male"][:men]]] = "neutral"
    return replace(test, table=test.table.assign(prediction=prediction))


@pytest.fixture
def biased(faces):
    return missing(faces(happy=(200, 200), neutral=(100, 100)), 10, 90)


def test_a_confirmed_gap_opens_the_summary_the_report_and_the_papers_table(audit, faces, biased):
    done = audit(biased, faces())
    for said in done.printed, done.page.select_one(".answer").text.strip():
        assert said.startswith("This model is biased with respect to gender.")
        assert "“happiness” 40 points less often in male faces than in female faces" in said
    assert r"| male | 200 | 55.0 | 40.0\* (" in (done.out / "gaps.md").read_text("utf-8")
    assert "male & 200 & 55.0 & 40.0{*} (" in (done.out / "gaps.tex").read_text("utf-8")


def test_guessed_groups_are_only_a_lead_and_no_guess_is_written(audit, faces, biased):
    done = audit((biased, {"gender": None}), faces(), second=faces())
    assert done.printed.startswith("This audit cannot say") and "leads for gender" not in done.printed
    assert "Lead:" not in done.text
    assert max(len(pd.read_csv(path)) for path in done.out.glob("*.csv")) < 40


def test_two_models_differ_by_a_paired_interval(faces, biased):
    probe, mended = (
        faces(),
        missing(replace(biased, table=biased.table.assign(prediction=biased.table["expression"])), 10, 70),
    )
    both = Audit.compare({"old": Audit(biased, probe), "new": Audit(mended, probe)})
    rows = both.differences.fillna("").set_index(["measure", "expression"])
    assert rows.loc[("accuracy", ""), "estimate"] == pytest.approx(20 / 600)
    gap = rows.loc["deo", "happiness"]
    # Each model's own interval is 15 points wide. Only pairing can tell them apart.
    assert gap.estimate == pytest.approx(-0.1) and gap.ci_low < -0.1 < gap.ci_high < 0
    assert set(both.table["model"]) == {"old", "new"}


def test_the_answer_is_printed_before_any_control_runs(audit, faces, biased, monkeypatch, capsys):
    before = []

    def watch(pairing):
        before.append(capsys.readouterr().out)
        return [pairing]

    monkeypatch.setitem(CONTROLS, "centred", replace(CONTROLS["centred"], variants=watch))
    audit(biased, faces(), controls=True)
    assert before[0].startswith("This model is biased") and "40 points less often" in before[0]
