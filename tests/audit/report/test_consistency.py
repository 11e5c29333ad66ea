"""The report agrees with itself: its counts, its numbers, its titles and its tables."""

import re
from datetime import date

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup

from fairfer_lib import Audit
from fairfer_lib.audit.report import findings, markup, phrases


@pytest.fixture
def saved(tmp_path, monkeypatch):
    monkeypatch.setattr(markup, "chart_script", lambda: "")

    def save(test, **options):
        Audit(test, **options).save(tmp_path)
        return BeautifulSoup((tmp_path / "report.html").read_text("utf-8"), "html.parser")

    return save


def words(element):
    return " ".join(element.get_text(" ").split())


def rows_of(page):
    return [[words(cell) for cell in row("td")] for row in page("tr") if row.td]


def shares_with_counts(page):
    pattern = r"([\d.]+)% ([\d,]+) of ([\d,]+)(, weighted)?"
    found = (re.fullmatch(pattern, cell) for row in rows_of(page) for cell in row)
    return [([float(each[n].replace(",", "")) for n in (1, 2, 3)], bool(each[4])) for each in found if each]


def charted(audit):
    chart = audit.charts()["conclusion"]
    return chart.title, chart.layer[-1].data


@pytest.fixture
def three_classes(table):
    """Men's fear is read as anger more often. Their few disgusted faces differ by more, on seven faces."""

    def counts(as_anger, disgust_missed):
        fear = {"fear>fear": 280 - as_anger, "fear>anger": as_anger, "fear>disgust": 20}
        disgust = {"disgust>disgust": 14 - disgust_missed, "disgust>anger": disgust_missed}
        return {"anger>anger": 300, **fear, **disgust}

    return table(female=counts(10, 0), male=counts(130, 7))


def test_counts_give_the_shares_and_a_few_faces_lead_nothing(saved, three_classes):
    page = saved(three_classes.assign(subject=three_classes["gender"] + (three_classes.index % 290).map(str)))
    shares = shares_with_counts(page)
    assert ([50.0, 7, 14], False) in shares and ([50.0, 150, 300], False) in shares
    assert all(
        share == round(100 * part / whole, 1) and not marked for (share, part, whole), marked in shares
    )
    chief = re.findall("The clearest difference is in reading (.*?)\\. That happens to ([\\d.]+)", page.text)
    assert "False positives for “anger”" in page.text and set(chief) == {("“fear” as “anger”", "43.3")}
    average = next(row for row in rows_of(page) if row[0].startswith("average recall male"))
    assert average[3] == "66.7% n = 614, weighted"
    assert "The 1,228 faces are of 580 subjects" in page.text
    today = date.fromisoformat(page.time["datetime"])
    assert abs((today - date.today()).days) <= 1 and str(today.year) in page.time.text
    assert "1,228 test faces of 580 subjects, in 3 expressions." in words(page.select_one("#size"))


@pytest.mark.parametrize("random", [True, False])
def test_weighted_shares_say_so(saved, smiles, random, tmp_path):
    test = smiles(400, female=(20, 40), male=(300, 40))
    hidden = (test["expression"] == test["prediction"]) & (test.index % 4 == 0)
    page = saved(test.assign(gender=test["gender"].mask(hidden)), random_labels=random)
    assert shares_with_counts(page)[:2] == [([75.0, 300, 375], True), ([5.0, 20, 305], True)]
    assert "Every rate by gender is weighted back" in page.text
    assert "Rates by gender are weighted back" in (tmp_path / "gaps.md").read_text("utf-8")


def test_the_gap_that_decides_is_in_the_chart_and_every_table(saved, smiles, tmp_path):
    test = pd.concat([smiles(30, few=(3, 6)), smiles(2000, many=(300, 400)), smiles(500, worst=(200, 100))])
    test = test.reset_index(drop=True)
    first = next(row for row in rows_of(saved(test, tolerance=10)) if row[0].startswith("recall of"))
    assert first[0] == "recall of “smile” worst against many" and first[2] == "confirmed decides"
    assert "| worst against many | 500 | 60.0 | 25.0\\*‡ (" in (tmp_path / "gaps.md").read_text("utf-8")
    assert r"worst against many & 500 & 60.0 & 25.0{*}\ddag{}" in (tmp_path / "gaps.tex").read_text("utf-8")
    ringed = charted(Audit(test, tolerance=10))[1].query("decides == 'yes'")
    assert ringed["gap"].tolist() == ["recall of “smile”: worst against many"]


@pytest.mark.parametrize("n_models", [1, 3])
def test_a_chart_of_the_largest_gaps_has_the_largest_either_way_and_those_that_decide(n_models):
    random, expressions = np.random.default_rng(n_models), list("uvwxyz")
    test = pd.DataFrame({"expression": random.choice(expressions, 1500)})
    test["race"] = random.choice(list("abcd"), 1500, p=[0.5, 0.24, 0.24, 0.02])
    for model in range(n_models):
        missed = (random.random(1500) < 0.6) & (test["race"] != "d")
        test[f"prediction_{model}"] = test["expression"].mask(missed, random.choice(expressions, 1500))
    audit = Audit(test, tolerance=10)
    (title, rows), gaps = charted(audit), audit.result.gaps
    assert "the largest" in title and rows["decides"].eq("yes").sum() == n_models
    drawn = [phrases.comparison(gap) in set(rows["gap"]) for gap in gaps.itertuples()]
    sizes = gaps["estimate"].abs().groupby(gaps["rank"]).max()
    shown = gaps[drawn].groupby("rank")[["deciding", "significant"]].any().any(axis=1)
    assert sizes[shown.index[~shown]].min() >= sizes.drop(shown.index).max() and rows["points"].min() < -20


def test_a_chart_with_no_room_for_every_confirmed_gap_has_the_largest_and_says_so(smiles):
    audit = Audit(smiles(best=(2, 2), **{f"g{number}": (60 + number, 2) for number in range(14)}))
    (title, rows), confirmed = charted(audit), audit.conclusions[0]["gaps"]
    assert (
        12 < len(rows) < len(confirmed) and f"{len(rows)} of the 42 measured (the largest confirmed)" in title
    )
    assert rows["points"].tolist() == pytest.approx([100 * gap["estimate"] for gap in confirmed[: len(rows)]])


def test_a_gap_that_age_hides_is_in_the_chart_and_the_tables(saved, smiles, tmp_path):
    """At either age women are misread 20 points more often. Most men are old, and most women young."""
    cells = [("young", "female", 1600, 0.25), ("young", "male", 400, 0.05)]
    cells += [("old", "female", 400, 0.55), ("old", "male", 1600, 0.35)]
    parts = [
        smiles(n, **{gender: (round(n * share),) * 2}).assign(age=age) for age, gender, n, share in cells
    ]
    test = pd.concat(parts, ignore_index=True)
    rows = rows_of(saved(test, tolerance=10))
    assert rows[0][0] == "average recall" and re.match(r"fail up to \d points overall, but more", rows[0][1])
    row = next(row for row in rows if row[0].startswith("average recall female against male at one common"))
    assert row[1].startswith("20.0 ") and row[2] == "2.0 shows here" and row[3].startswith("confirmed")
    assert re.search(r"\| 20.0\\\*‡ ", (tmp_path / "gaps.md").read_text("utf-8"))
    ringed = charted(Audit(test, tolerance=10))[1].query("decides == 'yes' and gap.str.contains('by gender')")
    assert ringed["points"].tolist() == pytest.approx([20])
    stored = pd.read_csv(tmp_path / "adjusted.csv").query("attribute == 'gender'")
    assert stored["estimate"].tolist() == pytest.approx([0.2] * 9) and stored["format_version"].eq(1).all()


def test_a_gap_that_is_not_confirmed_says_what_stands_in_the_way(saved, smiles, tmp_path):
    test = smiles(400, female=(20, 100), male=(100, 20))
    row = next(row for row in rows_of(saved(test, decide_on="mean_recall")) if row[0].startswith("recall of"))
    assert row[2] == "gap not confirmed only mean_recall can confirm a gap here"
    assert "20.0¶" in (tmp_path / "gaps.md").read_text("utf-8")
    page = saved(test.assign(gender=test["gender"].mask(test.index % 4 == 0)))
    row = next(row for row in rows_of(page) if row[0].startswith("recall of"))
    assert re.fullmatch(
        r"gap not confirmed unknown groups could .* --unknown-odds [\d.]+ confirms it", row[2]
    )


def test_an_interval_beyond_zero_that_confirms_nothing_says_why(saved, smiles, tmp_path):
    test = pd.concat([smiles(9, few=(0, 0)), smiles(400, many=(320, 10))], ignore_index=True)
    row = next(row for row in rows_of(saved(test)) if row[0] == "recall of “smile” few against many")
    assert (
        row[1].count("−") == 3 and row[2] == "too few faces the better-off group is too small to confirm it"
    )
    assert "−80.0§" in (text := (tmp_path / "gaps.md").read_text("utf-8")) and "§Not confirmed" in text


@pytest.mark.parametrize(("low", "reason"), [(0.01, True), (-0.01, False)])
def test_a_control_that_is_not_significant_beyond_zero_says_why(faces, low, reason):
    audit = Audit(faces(), faces(lean=1), n_permutations=99)
    rows = audit.table
    control = rows["control"] == "balanced"
    rows = rows.assign(p_corrected=rows["p_corrected"].mask(control, 0.2), ci_low=low)
    said = findings.topics(rows, audit.options)[0].findings[0].evidence["balanced test set"]
    assert "not significant" in said and ("the many comparisons" in said) == reason


def test_several_models_have_a_table_of_decisions_and_one_of_differences(saved, three_classes):
    fair = three_classes["expression"].mask(three_classes.index % 50 == 0, "anger")
    test = three_classes.rename(columns={"prediction": "prediction_old"}).assign(prediction_new=fair)
    page = saved(test, tolerance=10)
    assert rows_of(page.select_one(".answer"))[0][:2] == ["old by gender", "fail"]
    differences = dict(rows_of(page.select_one("#differences").find_next("table")))
    old, new = (test[name].eq(test["expression"]).mean() for name in ("prediction_old", "prediction_new"))
    assert differences["accuracy"].startswith(f"{100 * (new - old):.1f} ")
    assert differences["recall of “fear” male against female"].startswith("−40.0 ")
    assert differences["recall of “fear” male against female"].endswith("differs")
