import shutil
from dataclasses import replace
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import pytest

from fairfer_lib import Audit
from fairfer_lib._utils.errors import InputError
from fairfer_lib.cli import main
from fairfer_lib.companion.capstone.case import BUDGET, Case, HandIn
from fairfer_lib.companion.capstone.model_answer import diagnose
from fairfer_lib.companion.capstone.mystery import STORIES, mystery, practice, practice_case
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


def test_groups_are_drawn_at_random():
    scores = []
    for case, truth in (mystery(0, number) for number in range(40)):
        if truth["story"] != "composition":
            groups = pd.Series(case._sealed).groupby(case.test.table["expression"])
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
    Case.open(cases / right).buy_labels(range(7))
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
    assert rows["labels_bought"].tolist() == ["7", "0", "0", "0"] and rows["student"].iloc[0] == "'=1+1"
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
