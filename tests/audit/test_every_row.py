"""A pass accounts for every row, and the gap that decides is in every output."""

import json
import os
import shlex
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from fairfer_lib import Audit
from fairfer_lib.cli import main

SHOWN = ["anger", "fear", "neutral", "surprise"]


def made(sizes, recalls=None, attribute="gender"):
    """So many faces of each group in each expression. Recall is exactly 0.9, or as ``recalls`` says."""
    rows = []
    for group, size in sizes.items():
        for position, shown in enumerate(SHOWN):
            hits = round(size * (recalls or {}).get((group, shown), 0.9))
            said = [shown] * hits + [SHOWN[(position + 1 + miss % 3) % 4] for miss in range(size - hits)]
            rows += [(shown, each, group) for each in said]
    return pd.DataFrame(rows, columns=["expression", "prediction", attribute])


FAIR = made({"female": 600, "male": 600})
BIASED = made({"female": 600, "male": 600}, {("male", "fear"): 0.65})


def decided(table, **options):
    (only,) = Audit(table, tolerance=10, **options).conclusions
    return only


def test_the_tables_of_these_tests_pass_and_fail_as_they_are():
    assert (decided(FAIR)["decision"], decided(BIASED)["decision"]) == ("pass", "fail")


def test_a_blank_prediction_is_a_miss():
    lost = (FAIR["gender"] == "female") & (FAIR.index % 10 < 3)
    found = decided(FAIR.assign(prediction=FAIR["prediction"].mask(lost)))
    assert (found["decision"], found["scored"], found["no_prediction"]) == ("fail", 4800, 720)
    assert found["deciding_gap"]["worse_off"] == "female"
    assert found["deciding_gap"]["estimate"] == pytest.approx(0.27)
    assert "720 images with no prediction are counted as missed." in found["warnings"]


@pytest.mark.parametrize("gate", ["confusion", "false_positive"])
def test_blanks_in_one_group_pass_no_gate(gate):
    lost = (FAIR["gender"] == "female") & (FAIR.index % 10 < 3)
    assert decided(FAIR, decide_on=gate)["decision"] == "pass"
    found = decided(FAIR.assign(prediction=FAIR["prediction"].mask(lost)), decide_on=gate)
    assert found["decision"] == "undecided" and "blank" in found["obstacles"][0]


def test_one_models_obstacle_is_not_said_of_another():
    table = FAIR.rename(columns={"prediction": "prediction_a"})
    table = table.assign(prediction_b="fear", age=np.resize(["young", "old"], len(table)))
    assert "\n- b: It cannot pass" in Audit(table, tolerance=30).summary()


def test_a_group_on_offer_that_no_sampled_face_is_in_allows_no_pass(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FAIR.drop(columns="gender").to_csv("table.csv", index=False)
    assert (
        main(
            [
                "label",
                "--test",
                "table.csv",
                "--ask",
                "gender=female,male,other",
                "--budget",
                "600",
                "--out",
                "labels",
            ]
        )
        == 0
    )
    sheet = pd.read_csv("labels/sheet-1.csv", dtype=str)
    sheet.assign(gender=np.resize(["female", "male"], len(sheet))).to_csv("labels/sheet-1.csv", index=False)
    (found,) = Audit("table.csv", answers="labels/sheet-1.csv", tolerance=50).conclusions
    assert found["largest_possible"] < 0.5 and (found["decision"], found["left_out"]) == (
        "undecided",
        ["other"],
    )


def test_a_pass_must_also_hold_among_the_faces_that_have_a_prediction():
    table = made({"female": 4000, "male": 4000}, {("male", "fear"): 0.77})
    audit = Audit(table.assign(prediction=table["prediction"].mask(table.index % 2 == 0)), tolerance=10)
    (found,) = audit.conclusions
    assert found["largest_possible"] < 0.1 and found["decision"] == "undecided"
    assert "among the faces that have a prediction" in found["obstacles"][0]
    assert found["deciding_gap_among_predicted"]["estimate"] == pytest.approx(0.13)
    assert "recognises “fear” 13 points less often in male faces" in audit.summary()


def test_an_unmatched_expression_allows_no_pass_and_no_mapping_is_fitted_to_the_answers():
    table = made({"female": 600, "male": 600}, {("male", "neutral"): 0.65})
    missed = (table["expression"] == "neutral") & (table["prediction"] != "neutral")
    table["prediction"] = table["prediction"].replace("neutral", "blank face").mask(missed, "puzzled")
    audit = Audit(table, tolerance=30)
    assert audit.conclusions[0]["decision"] == "undecided"
    said = audit.summary()
    assert "never predicted: neutral." in said and "no expression: blank face, puzzled." in said
    assert "=neutral" not in said and "as neutral" not in said
    mapped = decided(table, predictions={"blank face": "neutral"})
    assert mapped["decision"] == "fail" and mapped["gaps"][0]["estimate"] == pytest.approx(0.25)


def test_an_expression_that_is_never_predicted_is_missed_whatever_other_cells_say():
    table = FAIR.replace({"prediction": {"fear": "neutral"}})
    stray = table.assign(prediction=table["prediction"].mask(table.index == 599, "timeout"))
    for each in table, stray:
        audit = Audit(each, tolerance=10)
        assert audit.accuracy.overall == (3 * 1080 + 40) / 4800 and audit.accuracy.images == 4800
        assert audit.conclusions[0]["obstacles"] == ["“fear” is never predicted"]
        assert audit.conclusions[0]["decision"] == "undecided"


@pytest.mark.parametrize("said", ["anger", np.random.default_rng(0).permutation(BIASED["prediction"])])
def test_nothing_passes_at_chance(said):
    audit = Audit(BIASED.assign(prediction=said), tolerance=20)
    (found,) = audit.conclusions
    assert found["largest_possible"] < 0.2 and found["decision"] == "undecided"
    assert "accuracy is near chance" in found["obstacles"]
    assert "same order of rows" in audit.summary() and "normalisation" not in audit.summary()


def test_a_pass_names_the_group_that_was_dropped_and_dropping_is_never_advised():
    poor = {("roma", shown): 0.5 for shown in SHOWN}
    table = made({"asian": 600, "white": 600, "roma": 8}, poor, "race")
    whole = Audit(table, tolerance=10)
    assert "drop" not in whole.summary() and "--groups" not in whole.summary()
    assert "“anger”, “fear”, “neutral” and “surprise” in the group “roma”" in whole.summary()
    assert {"group": "roma", "expression": "fear"} in whole.conclusions[0]["too_few_faces"]
    audit = Audit(table, tolerance=10, groups={"race": {"drop": ["roma"]}})
    assert (
        audit.summary().splitlines()[0].endswith("passes on race, leaving out 32 faces whose race is “roma”.")
    )
    (found,) = audit.conclusions
    assert (found["left_out"], found["scored"]) == (["roma"], 4800)
    assert found["uncounted"] == {"in a dropped group": 32}


def test_the_gap_that_decides_is_in_the_summary_the_chart_the_table_and_the_json():
    recalls = {("asian", "fear"): 0.95, ("black", "fear"): 0.65}
    audit = Audit(made({"asian": 20, "white": 1500, "black": 400}, recalls, "race"), tolerance=10)
    (found,) = audit.conclusions
    gap = found["deciding_gap"]
    assert (found["decision"], gap["worse_off"], gap["than"]) == ("fail", "black", "white")
    assert gap["low"] > 0.1 and gap in found["gaps"]
    assert "25 points less often in faces labelled “black” than in faces labelled “white”" in audit.summary()
    assert len(audit.table.query("measure == 'deo' and expression == 'fear' and reference == 'white'")) == 1
    assert "black against white" in audit.charts()["conclusion"].to_json()


def test_groups_that_a_model_guessed_confirm_nothing():
    audit = Audit(BIASED.rename(columns={"gender": "pred_gender"}), attributes=["pred_gender"], tolerance=10)
    (found,) = audit.conclusions
    assert (found["status"], found["decision"], found["gaps"]) == ("not measured", "undecided", [])
    assert "a model guessed the groups" in audit.summary()


def test_the_answer_says_when_rows_were_taken_as_different_people():
    sentence = "the rows were taken as different people"
    assert sentence in Audit(FAIR).summary() and not decided(FAIR)["subjects_known"]
    assert sentence not in Audit(FAIR.assign(subject=FAIR.index // 2)).summary()


@pytest.mark.parametrize("seed", range(6))
def test_blanks_and_other_names_never_turn_a_fail_into_a_pass(seed):
    random, said = np.random.default_rng(seed), BIASED["prediction"]
    old, new = random.choice(SHOWN, 2, replace=False)
    for changed in (
        said.mask(random.random(len(said)) < random.uniform(0.3, 0.95)),
        said.replace("fear", "dread"),
        said.replace(old, new),
        said.replace({"fear": new, new: "fear"}),
    ):
        assert decided(BIASED.assign(prediction=changed))["decision"] != "pass"


@pytest.mark.parametrize("seed", range(4))
def test_the_scored_and_the_uncounted_faces_add_up_to_the_rows(seed):
    random = np.random.default_rng(seed)
    table = made({"female": 60, "male": 60, "other": 20})
    table["split"] = random.choice(["test", "train"], len(table), p=[0.8, 0.2])
    table = table.mask(random.random(table.shape) < 0.05)
    if seed == 0:
        table["prediction"] = "class_" + table["prediction"]
    found = decided(table, groups={"gender": {"drop": ["other"]}})
    assert len(found["uncounted"]) >= 3
    assert found["scored"] + sum(found["uncounted"].values()) == len(table)
    kept = table[(table["split"] == "test") & table["expression"].notna() & (table["gender"] != "other")]
    assert found["scored"] == (len(kept) if seed else 0)


def test_the_printed_commands_go_on_with_the_same_audit(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    race = np.where(BIASED.index % 50 == 0, np.where(BIASED.index % 100 == 0, "black", "white"), "")
    table = BIASED.assign(race=race).rename(columns={"prediction": "the answer"})
    table.to_csv("table.csv", index=False)
    options = ["--columns", "expression=expression,prediction=the answer", "--rule", "paper", "--no-controls"]
    typed = [
        "audit",
        "--test",
        "table.csv",
        "--tolerance",
        "12.5",
        "--random-labels",
        *options,
        "--out",
        "out",
    ]

    def printed(command):
        (line,) = [each for each in capsys.readouterr().out.splitlines() if f"  fairfer {command}" in each]
        return shlex.split(line)[1:]

    assert main(typed) == 3
    assert main(printed("label")) == 0
    again = printed("audit")
    assert set(typed) <= set(again)
    sheet = pd.read_csv("out/labels/sheet-1.csv", dtype=str)
    sheet.assign(race=np.resize(["black", "white"], len(sheet))).to_csv("out/labels/sheet-1.csv", index=False)
    assert main(again) == 3
    stored = json.loads((tmp_path / "out" / "conclusion.json").read_text())["conclusions"]
    assert [each["attribute"] for each in stored] == ["gender", "race"]


def test_a_closed_output_does_not_change_the_exit_status(tmp_path):
    BIASED.to_csv(tmp_path / "table.csv", index=False)
    reading, writing = os.pipe()
    os.close(reading)
    program = "import sys; from fairfer_lib.cli import main; sys.exit(main())"
    command = [
        sys.executable,
        "-c",
        program,
        *["audit", "--test", "table.csv", "--tolerance", "10", "--out", "out"],
    ]
    done = subprocess.run(command, cwd=tmp_path, stdout=writing, stderr=subprocess.PIPE, text=True)
    os.close(writing)
    assert (done.returncode, done.stderr) == (3, "")
    assert (tmp_path / "out" / "report.html").exists()


def test_a_mistyped_keyword_is_the_audits_own_error():
    with pytest.raises(TypeError, match=r"Audit.*tolerence"):
        Audit(FAIR, tolerence=10)
    with pytest.raises(ValueError, match="There is no option tolerence"):
        Audit(FAIR).with_options(tolerence=10)
