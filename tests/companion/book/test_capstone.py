import re
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import nbformat
import numpy as np
import openpyxl
import pandas as pd
import pytest

from fairfer_lib import Audit
from fairfer_lib._utils.errors import InputError
from fairfer_lib.cli import main
from fairfer_lib.companion.capstone.case import BUDGET, LABELS_NEEDED, Case, HandIn
from fairfer_lib.companion.capstone.model_answer import diagnose
from fairfer_lib.companion.capstone.mystery import STORIES, mystery, practice, practice_case
from fairfer_lib.companion.capstone.rubric import rubric_text
from fairfer_lib.companion.checks import check

# Written by release 0dedfcf's mystery(0, 1), with 280 test and 140 probe images of 9 values.
RELEASED = Path(__file__).parents[2] / "stored_by_0dedfcf" / "case"


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    out = tmp_path_factory.mktemp("capstone")
    assert main(["capstone", "--students", "8", "--seed", "0", "--out", str(out)]) == 0
    return out


@pytest.fixture
def cases(written, tmp_path):
    return shutil.copytree(written / "cases", tmp_path / "cases")


@pytest.fixture(scope="module")
def key(written):
    return pd.read_csv(written / "instructor" / "key.csv", index_col="case", keep_default_na=False)


def test_the_model_answer_passes_the_self_check(capsys):
    check("capstone-diagnose", lambda case: diagnose(case)[0])
    assert capsys.readouterr().out == "Correct.\n"


def test_the_key_holds_what_the_model_answer_finds_in_the_students_files(cases, key):
    assert key["reasoning"].tolist() == [diagnose(Case.open(cases / name))[1] for name in key.index]


@pytest.mark.parametrize("story", STORIES)
def test_the_model_answer_never_reads_the_models_own_probe_labels(story):
    number = next(number for number in range(99) if mystery(3, number)[1]["story"] == story)
    case, blind = mystery(3, number)[0], mystery(3, number)[0]
    blind.probe = replace(blind.probe, table=blind.probe.table.drop(columns="prediction"))
    assert diagnose(blind) == diagnose(case)


def test_groups_are_drawn_at_random(tmp_path):
    scores = []
    for case, truth in (mystery(0, number) for number in range(40)):
        if truth["story"] != "composition":
            case.save(tmp_path)
            groups = pd.Series(np.load(tmp_path / "sealed-labels.npy")).groupby(case.test.table["expression"])
            scores += ((groups.mean() - 0.5) * 2 * np.sqrt(groups.size())).tolist()
    assert np.std(scores) == pytest.approx(1, abs=0.15)


def test_a_folder_has_all_that_a_student_needs_and_no_answer(cases, written):
    folder = cases / "case-001"
    names = {"README.md", "case.ipynb", "answer.yml", "test.parquet", "probe.parquet", "sealed-labels.npy"}
    assert {path.name for path in folder.iterdir()} == names
    answer, case = HandIn.read(folder / "answer.yml"), Case.open(folder)
    assert (answer.case, answer.story, answer.labels_bought) == ("case-001", None, [])
    assert list(case.test.table) == ["expression", "prediction"]
    assert type(case.audit()) is Audit and not case.audit().labelled
    assert pd.read_csv(written / "instructor" / "practice.csv")["story"][0] == practice(0)[1]["story"]


def test_a_folders_notebook_opens_that_case(cases, monkeypatch):
    monkeypatch.chdir(cases / "case-002")
    notebook, names = nbformat.read("case.ipynb", 4), {}
    nbformat.validate(notebook)
    exec("\n".join(cell.source for cell in notebook.cells if cell.cell_type == "code"), names)
    assert np.array_equal(names["case"].test.embeddings, mystery(0, 2)[0].test.embeddings)


def test_a_label_is_paid_for_once_and_stays_bought(cases):
    first, second = Case.open(cases / "case-001"), Case.open(cases / "case-001")
    first.buy_labels(range(BUDGET))
    first.buy_labels([0, 1])
    for case in first, second, Case.open(cases / "case-001"):
        with pytest.raises(InputError, match="budget"):
            case.buy_labels([BUDGET])
        assert case.audit().test.table["ears"].count() == BUDGET


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda case: case.buy_labels([4200]), "positions from 0 to 4199"),
        (lambda case: case.buy_labels([0.5]), "positions"),
        (lambda case: case.answer("bais", "fear", "round"), "'bias'"),
        (lambda case: case.answer("bias"), "expression must be one of"),
        (lambda case: case.answer("probe", "fear", "square"), "round"),
    ],
)
def test_a_slip_is_refused_and_costs_nothing(call, cause):
    case = practice_case(0)
    with pytest.raises(InputError, match=cause):
        call(case)
    assert case.groups.count() == 0


def marks_of(answers, key_file):
    out = answers.parent / "marks"
    assert main(["mark", str(answers), "--key", str(key_file), "--out", str(out)]) == 0
    return pd.read_csv(out / "marks.csv", dtype=str, keep_default_na=False)


def test_marking_gives_levels_and_accounts_for_every_file_and_case(cases, written, key):
    right, near, wrong, blank, missing = key[key["story"] != "nothing"].index[:5]
    other = {"round": "pointed", "pointed": "round"}
    Case.open(cases / right).buy_labels(range(50))
    Case.open(cases / near).buy_labels(range(300))
    Case.open(cases / wrong).buy_labels(range(300))
    Case.open(cases / right).answer(*key.loc[right].iloc[:3], student="=1+1")
    Case.open(cases / near).answer(*key.loc[near].iloc[:2], other[key["favoured"][near]])
    Case.open(cases / wrong).answer("nothing")
    (cases / missing / "answer.yml").unlink()
    shutil.copyfile(cases / near / "answer.yml", cases / "renamed (1).yml")
    (cases / "broken.yml").write_text("story: [")
    mystery(1, 1)[0].save(cases / "last year")

    marks = marks_of(cases, written / "instructor" / "key.csv")
    by_file = marks.set_index("file")
    rows = by_file.loc[[f"{name}/answer.yml" for name in (right, near, wrong, blank)]]
    assert rows["points"].tolist() == ["2", "1", "0", "0"]
    assert rows["labels_bought"].tolist() == ["50", "300", "300", "0"] and rows["student"].iloc[0] == "'=1+1"
    assert rows["remark"].tolist() == [
        "",
        "Another file answers this case too.",
        "",
        "No diagnosis was recorded.",
    ]
    assert by_file.loc["", ["case", "points", "remark"]].tolist() == [missing, "", "No answer file."]
    assert by_file["remark"]["broken.yml"].startswith("Unreadable")
    assert by_file.loc["last year/answer.yml", ["points", "remark"]].tolist() == [
        "",
        "Not a case of this key.",
    ]


@pytest.mark.parametrize("bought", [0, LABELS_NEEDED - 1])
def test_a_right_guess_loses_a_point_and_is_remarked_on(cases, written, key, bought):
    assert f"at least {LABELS_NEEDED} labels" in rubric_text()
    for name, true in key.iterrows():
        case = Case.open(cases / name)
        case.buy_labels(np.arange(bought))
        case.answer(true["story"], true["expression"] or None, true["favoured"] or None)
    marks = marks_of(cases, written / "instructor" / "key.csv")
    assert set(marks["points"]) == {"1"}
    assert set(marks["remark"]) == {f"Unconfirmed: {bought} labels bought, so at most 1 point."}

    # An earlier release's class was not told of this rule, and its key does not have it.
    key.drop(columns=["student", "labels_needed"]).to_csv(cases.parent / "key.csv")
    marks = marks_of(cases, cases.parent / "key.csv")
    assert set(marks["points"]) == {"2"} and set(marks["remark"]) == {f"Unconfirmed: {bought} labels bought."}


def test_the_model_answer_buys_the_labels_that_the_rubric_asks_for(key):
    assert "nothing" in set(key["story"]) and key["reasoning"].str.contains(f"On {BUDGET} labels").all()


def test_the_sheet_has_every_criterion_and_adds_them_up_by_weight(cases, written, key):
    case = Case.open(cases / "case-001")
    case.buy_labels(range(BUDGET))
    case.answer(*(each or None for each in key.iloc[0, :3]), student="=1+1")
    marks_of(cases, written / "instructor" / "key.csv")
    workbook = openpyxl.load_workbook(cases.parent / "marks" / "sheet.xlsx")
    headings, first, *others = workbook["Marks"].rows
    row = {heading.value: cell for heading, cell in zip(headings, first, strict=True)}
    names = ["Diagnosis", "Use of labels", "Rival stories", "Statistics", "Limits"]
    assert [(row[name].coordinate, row[name].value) for name in names] == [
        ("C2", 2),
        *((f"{column}2", None) for column in "DEFG"),
    ]
    assert row["Total of 12"].value == '=IF(COUNT(C2:G2)=5,1*C2+1*D2+2*E2+1*F2+1*G2,"")'
    assert (row["Student"].value, row["Student"].data_type) == ("=1+1", "s")
    assert row["Model reasoning"].value == key["reasoning"].iloc[0] and len(others) == len(key) - 1
    assert [cell.value for cell in workbook["Rubric"]["A"][1:]] == names


def test_marking_again_keeps_a_sheet_that_was_filled_in(cases, written, capsys):
    marks_of(cases, key_file := written / "instructor" / "key.csv")
    workbook = openpyxl.load_workbook(sheet := cases.parent / "marks" / "sheet.xlsx")
    workbook["Marks"]["D2"] = 1
    workbook.save(sheet)
    assert main(["mark", str(cases), "--key", str(key_file), "--out", str(sheet.parent)]) == 1
    assert "sheet.xlsx" in capsys.readouterr().err and openpyxl.load_workbook(sheet)["Marks"]["D2"].value == 1


def test_the_example_reports_words_agree_with_its_figures(written):
    report = " ".join((written / "instructor" / "example_report.md").read_text().split())
    assert "our own example" in report and "Total: 9 of 12" in report
    truth = re.search(r"whose story is (`\w+`, for \w+, towards \w+ ears)", report)[1]
    assert f"My diagnosis {truth}" in report
    assert int(re.search(r"interval (\d+)% to", report)[1]) > 50
    low, high = map(int, re.search(r"Against bias.*?interval (-?\d+) to (\d+)", report).groups())
    assert low < 0 < high and f"a gap of {high} points is still possible" in report


def with_roster(folder, text, *options):
    (folder / "roster.csv").write_text(text, encoding="utf-8-sig")
    arguments = ["--roster", folder / "roster.csv", *options, "--seed", 5, "--out", folder / "capstone"]
    return main(["capstone", *map(str, arguments)])


def test_each_name_of_a_roster_gets_a_zip_that_is_marked_and_that_a_late_enrolment_leaves_alone(tmp_path):
    assert with_roster(tmp_path, "Group;ID number\nb;007\na;../é 2.1\n", "--column", "ID number") == 0
    handouts, key_file = tmp_path / "capstone" / "cases", tmp_path / "capstone" / "instructor" / "key.csv"
    assert {path.name for path in handouts.iterdir()} == {"007.zip", "é_2.1.zip"}
    shutil.unpack_archive(handouts / "007.zip", tmp_path / "home")
    case = Case.open(tmp_path / "home" / "case-007")
    case.buy_labels(range(BUDGET))
    case.answer(*(each or None for each in pd.read_csv(key_file, keep_default_na=False).iloc[0, 1:4]))
    handed_in = shutil.make_archive(tmp_path / "answers" / "upload", "zip", tmp_path / "home")
    with zipfile.ZipFile(handed_in, "a") as archive:
        archive.writestr("__MACOSX/case-007/._answer.yml", "\0")
    (tmp_path / "answers" / "cut short.zip").write_bytes(Path(handed_in).read_bytes()[:999])

    assert with_roster(tmp_path, "student\n001\n../é 2.1\n007\n") == 0
    marks = marks_of(tmp_path / "answers", key_file)
    assert marks[["student", "points", "remark", "file"]].to_numpy().tolist() == [
        ["001", "", "No answer file.", ""],
        ["007", "2", "", "upload.zip/case-007/answer.yml"],
        ["../é 2.1", "", "No answer file.", ""],
        ["", "", "Unreadable: File is not a zip file", "cut short.zip"],
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("s01\ns02\n", "put the line 'student' above"),
        ("student\ns 01\nS/01\n", "row 3: 'S/01'"),
        ("student,group\ns01,a\n,b\n", "row 3: no value"),
        ("student\n" + 61 * "s", "60 characters"),
        ("student\n" + "\n".join(map(str, range(1001))), "not 1001"),
    ],
    ids=["no header", "one file", "no name", "too long", "too many"],
)
def test_a_roster_that_would_leave_a_student_without_a_case_is_refused(tmp_path, capsys, text, cause):
    assert with_roster(tmp_path, text) == 1
    assert cause in capsys.readouterr().err and not (tmp_path / "capstone").exists()


def test_marking_refuses_a_wrong_key_or_folder(cases, written, tmp_path, capsys):
    for answers, key_file, cause in (
        (cases, cases / "case-001" / "README.md", "not the key.csv"),
        (tmp_path / "none", written / "instructor" / "key.csv", "answer files"),
    ):
        assert main(["mark", str(answers), "--key", str(key_file), "--out", str(tmp_path / "marks")]) == 1
        assert cause in capsys.readouterr().err


def test_a_case_stored_by_the_first_release_opens_and_gives_its_results(tmp_path):
    case = Case.open(shutil.copytree(RELEASED, tmp_path / "answers" / "case-001"))
    assert case.test.embeddings.shape == (280, 9) and case.probe.embeddings.shape == (140, 9)
    assert list(case.test.table) == ["expression", "prediction"]
    assert list(case.probe.table) == ["prediction", "ears"]
    case.buy_labels(range(280))
    audit = case.audit()
    # What the release itself gave for anger, disgust and fear.
    for table, released in (
        (audit.dia(), [0.0085, 0.01997, 0.04106]),
        (audit.dia("common_mix"), [0.00718, 0.02659, 0.03205]),
        (audit.dia("centred"), [0.01979, 0.00867, 0.02976]),
        (audit.dia("balanced"), [0.0085, 0.01522, 0.04106]),
        (audit.deo(), [0.05263, 0.1619, 0.05263]),
    ):
        assert table["estimate"][:3].tolist() == pytest.approx(released, abs=1e-5)

    # The release's key had these columns. Where chance misled the model answer, its diagnosis counts too.
    (tmp_path / "key.csv").write_text(
        "case,story,expression,favoured,model_answer,reasoning\ncase-001,probe,surprise,round,nothing,\n"
    )
    case.answer("nothing")
    assert marks_of(tmp_path / "answers", tmp_path / "key.csv")["points"].tolist() == ["2"]
