"""From ``fairfer label`` to ``fairfer audit --answers``, on made-up faces whose shade gives their group."""

import json
import re
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fairfer_lib import Audit
from fairfer_lib.audit.measures.rounds import Round
from fairfer_lib.cli import main
from fairfer_lib.data.embedding_table import write_embedding_table
from tests.audit.report import labeller
from tests.shaded_faces import ROW, TRUTH, write_faces

ASK = "--test table.csv --ask gender=Female,male"


@pytest.fixture(autouse=True)
def test_set(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_faces()


@pytest.fixture
def run(capsys):
    def run(command, status=0):
        code = main(shlex.split(command.strip().removeprefix("fairfer ")))
        printed = "".join(capsys.readouterr())
        assert code == status if status == 0 else code, printed
        return printed

    return run


@pytest.fixture
def label(run):
    return lambda budget, sets=ASK, status=0: run(f"label {sets} --budget {budget} --out labels", status)


def fill_in(number, count=None):
    """Answer a round's first faces in a spreadsheet, and give their rows."""
    sheet = pd.read_csv(f"labels/sheet-{number}.csv")
    rows = sheet["image"].str.removesuffix(".png").astype(int)[:count]
    sheet["gender"] = rows.map(TRUTH["gender"]).str.title()
    sheet.to_csv(f"labels/sheet-{number}.csv", sep=";", index=False)
    return rows.tolist()


def follow(run, printed):
    """Run the command that ends what was printed, and check that it finds the true gap."""
    summary = run(printed.splitlines()[-1])
    gap = pd.read_csv("audit/results.csv").query("measure == 'deo' and expression == 'happiness'").iloc[0]
    assert gap.significant and gap.group == "male" and gap.ci_low < 0.55 < gap.ci_high
    assert "This model is biased" in summary and "Warning" not in summary


def rounds(answers, **options):
    labels = Audit("table.csv", answers=answers, **options).inputs.sets.labels
    return pd.DataFrame({name: each.round for name, each in labels.items()})


@pytest.mark.slow
def test_from_predictions_and_images_through_the_page_to_a_confirmed_gap(run, label, browser, tmp_path):
    def answer(page, count):
        for _ in range(count):
            labeller.label(page, ["female" if labeller.shade_shown(page) > 125 else "male"])
        return labeller.download(page, tmp_path / "labels")

    label(30)
    page = labeller.open_sheet(browser, tmp_path / "labels" / "label-1.html")
    assert not re.search("happ|neutral", page.inner_text("main"))
    labeller.label(page, ["cannot tell"])
    assert "Round 1 has no answers" in label(70, status=2)
    page.reload()
    assert "1 of 30 faces labelled" in page.inner_text("main")
    page.keyboard.press("Backspace")
    answer(page, 10)

    printed = label(70)
    assert "on top of 10" in printed and "answers-1-unfinished-10-of-30.csv" in printed
    page.goto((tmp_path / "labels" / "label-2.html").as_uri())
    assert answer(page, 70).name == "answers-2.csv"
    follow(run, printed)


def test_a_spreadsheet_and_a_second_round_with_a_probes_guesses(run, label, faces):
    test, probe = faces(happy=(160, 160), neutral=(40, 40)), faces()
    order = test.table.sort_values(["expression", "gender"]).index
    test = test.select(order[np.argsort(TRUTH.sort_values(["expression", "gender"]).index)])
    table = TRUTH.drop(columns="gender").replace("happy", "happiness")
    table["path"] = [str(Path(path).absolute()) for path in table["path"]]
    write_embedding_table(replace(test, table=table), Path("test.parquet"))
    write_embedding_table(probe, Path("probe.parquet"))
    sets = "--test test.parquet --probe probe.parquet --attribute gender --seed 3"
    assert "--ask names others" in label(12, f"{sets} --ask gender=f,m", status=2)
    label(12, sets)
    first = fill_in(1)
    printed = label(100, sets)
    assert len({*first, *fill_in(2)}) == 112 and first != sorted(first)
    assert "on top of 12" in printed and "guessed groups" in printed and "--seed 3" in printed
    follow(run, printed.replace("answers-2.csv", "sheet-2.csv --no-controls"))


def test_an_unanswered_round_is_replaced_only_once_it_is_moved_away(label):
    label(10)
    before = {path: path.read_bytes() for path in Path("labels").iterdir()}
    assert "move label-1.html and sheet-1.csv out" in label(20, status=2)
    assert {path: path.read_bytes() for path in Path("labels").iterdir()} == before
    for name in "label-1.html", "sheet-1.csv":
        Path("labels", name).unlink()
    label(20)
    assert len(fill_in(1)) == 20


def test_the_groups_come_from_the_table_a_grouping_or_an_earlier_round(label):
    def offered(number):
        return pd.read_csv(f"labels/sheet-{number}.csv").filter(like="_choices").iloc[0].to_dict()

    assert "--ask gender=female,male" in label(5, "--test table.csv", status=2)
    assert "--ask" in label(5, "--test table.csv --attribute gender", status=2)
    for question in "gender", "gender=female", "gender=female,male,unknown", "gender=a,,b":
        assert "--ask" in label(5, f"--test table.csv --ask {question}", status=2)
    TRUTH.assign(gender=TRUTH["gender"][:1]).to_csv("few.csv", index=False)
    assert "have only female" in label(5, "--test few.csv", status=2)

    Path("groups.yml").write_text("gender: {groups: {female: [], male: [], other: []}}")
    label(5, "--test table.csv --groups groups.yml")
    first = offered(1)
    fill_in(1)
    label(5, "--test table.csv")
    assert first == offered(2) == {"gender_choices": "female | male | other | cannot tell"}
    pd.read_csv("labels/sheet-2.csv").assign(gender="femal").to_csv("slip.csv", index=False)
    with pytest.raises(ValueError, match="the answers are female, male, other, cannot tell"):
        rounds("slip.csv")


def test_labels_that_the_set_had_are_never_taken_for_chosen_ones(label):
    TRUTH.assign(gender=TRUTH["gender"][:50]).to_csv("table.csv", index=False)
    expected = np.zeros(len(TRUTH), int)
    for number, count in (1, 8), (2, None):
        label(20, "--test table.csv")
        expected[fill_in(number, count)] = number
    assert not expected[:50].any() and np.bincount(expected).tolist()[1:] == [8, 20]
    assert rounds(["labels/sheet-2.csv", "labels/sheet-1.csv"])["gender"].tolist() == expected.tolist()


@pytest.mark.parametrize(("coats", "random"), [(400, True), (200, False)])
def test_an_intersection_is_random_only_if_both_of_its_labels_are(label, coats, random):
    coat = pd.Series(np.where(ROW % 3, "red", "blue"))[:coats]
    TRUTH.drop(columns="gender").assign(coat=coat).to_csv("table.csv", index=False)
    label(20, f"{ASK} --attribute gender+coat" if random else ASK)
    assert "coat" not in pd.read_csv("labels/sheet-1.csv")
    fill_in(1)
    assert rounds("labels/sheet-1.csv", attributes=["gender+coat"])["gender+coat"].sum() == 20 * random


def test_faces_chosen_for_one_model_are_not_topped_up_for_another(label):
    label(20)
    fill_in(1)
    TRUTH.drop(columns="gender").assign(prediction=TRUTH["prediction"].shift(1)).to_csv(
        "table.csv", index=False
    )
    assert "chosen with other predictions" in label(20, status=2)


def test_without_the_images_there_is_a_sheet_and_no_page(label):
    Path("faces").rename("elsewhere")
    assert "no page" in label(20)
    assert [path.name for path in Path("labels").glob("[!.]*")] == ["sheet-1.csv"]


@pytest.mark.parametrize(
    ("change", "same"),
    [
        (lambda table: table.sample(frac=1, random_state=0).assign(path="./" + table["path"]), True),
        (lambda table: table.assign(expression=table["expression"].mask(ROW == 399, "happy")), False),
        (lambda table: pd.concat([table, table[:1].assign(path="faces/new.png")]), False),
    ],
)
def test_labels_outlast_a_sort_of_the_table_but_no_change_to_it(label, change, same):
    label(110)
    fill_in(1)
    change(TRUTH.drop(columns="gender")).to_csv("table.csv", index=False)
    summary = Audit("table.csv", answers="labels/sheet-1.csv").summary()
    assert ("This model is biased" in summary) == same != ("chosen with other predictions" in summary)
    assert ("on top of 110" if same else "chosen with other predictions") in label(10, status=int(not same))


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda sheet: sheet.assign(mine="male"), "only under mine.*move them to the column gender"),
        (lambda sheet: sheet.drop(columns="gender").assign(sex="male"), "only under sex.*column gender"),
        (lambda sheet: sheet.assign(gender="male").drop(columns="image"), "no column named image"),
        (lambda sheet: sheet.assign(gender_choices="male"), "fill in sheet-1.csv"),
    ],
)
def test_answers_in_the_wrong_place_are_never_to_be_deleted(label, edit, cause):
    label(10)
    edit(pd.read_csv("labels/sheet-1.csv")).to_csv("labels/sheet-1.csv", index=False)
    refusal = label(10, status=2)
    assert re.search(cause, refusal) and "delete" not in refusal.lower()


def test_other_files_beside_the_answers_are_named_and_block_nothing(label):
    label(10)
    fill_in(1)
    strays = {
        "answers-notes.txt": b"Face 3 was blurred.\nAsk again, later.\n",
        "answers-1 remarks.csv": b"image,remark\nthe third,blurred\n",
        "answers-1.pdf": b"%PDF-1.4\0\xff",
        "sheet-1.ods": b"PK\x03\x04",
        "answers-2.csv.crdownload": b"",
    }
    for name, content in strays.items():
        Path("labels", name).write_bytes(content)
    Path("labels/answers.old").mkdir()
    printed = label(10)
    assert "on top of 10" in printed and printed.splitlines()[-1].count("--answers") == 2
    assert all(f"Not read: labels/{name}" in printed for name in strays)


def test_of_two_runs_at_once_the_slower_replaces_nothing(label, monkeypatch):
    choose, first = Round.of, {}

    def overtaken(*arguments):
        monkeypatch.setattr(Round, "of", choose)
        label(10)
        first.update({path: path.read_bytes() for path in Path("labels").iterdir()})
        return choose(*arguments)

    monkeypatch.setattr(Round, "of", overtaken)
    assert "Another run has written round 1" in label(20, status=2)
    assert len(first) == 2 and {path: path.read_bytes() for path in Path("labels").iterdir()} == first


def test_asking_about_one_attribute_keeps_the_others_in_the_audit(run, label):
    TRUTH.to_csv("table.csv", index=False)
    printed = label(20, "--test table.csv --ask race=a,b --tolerance 10")
    pd.read_csv("labels/sheet-1.csv").assign(race="a").to_csv("labels/answers-1.csv", index=False)
    run(printed.splitlines()[-1], status=3)
    stored = json.loads(Path("audit/conclusion.json").read_text())["conclusions"]
    assert {each["attribute"]: each["decision"] for each in stored} == {"gender": "fail", "race": "undecided"}
