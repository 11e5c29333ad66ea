import ast
import os
import re
import subprocess
import sys
from copy import deepcopy
from pathlib import Path
from statistics import NormalDist

import nbformat
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import silhouette_samples

import fairfer_lib
from fairfer_lib._utils.errors import InputError
from fairfer_lib.companion.assignments.notebook import questions, source_notebook, write_assignment
from fairfer_lib.companion.book.chapters import chapter_names, read_chapter, tagged

CHAPTERS = chapter_names()[1:]
SEED = 8154


def public_answers(chapter):
    """The book's solution to each kind of exercise, without its self-check."""
    cells = read_chapter(chapter).cells
    return {
        cell.source.removeprefix("### ").partition(":")[0]: ast.parse(cells[position + 1].source).body[0]
        for position, cell in enumerate(cells)
        if tagged(cell, "exercise")
    }


def copied(chapter, seed):
    """The book's answers by cell, each under the name that the hand-in asks for."""
    answers, book = {}, public_answers(chapter)
    for kind, question in questions(chapter, seed).items():
        public = book[kind]
        if isinstance(public, ast.FunctionDef):
            public.name = question.name
        else:
            public.targets[0].id = question.name
        answers[f"{kind.lower().replace(' ', '-')}-answer"] = ast.unparse(public)
    return answers


def solutions(notebook):
    return {cell.id: cell.source for cell in notebook.cells if cell.metadata.nbgrader.solution}


def passed(notebook, answers):
    """Whether each cell of tests runs, with these answers in place of the solutions."""
    names, results = {}, {}
    exec("from scipy import stats", names)  # The book's answers may use it.
    for cell in notebook.cells:
        if cell.cell_type == "code" and not cell.metadata.nbgrader.grade:
            exec(answers.get(cell.id, cell.source), names)
        elif cell.cell_type == "code":
            try:
                exec(cell.source, names)
                results[cell.id] = True
            except Exception:
                results[cell.id] = False
    return results


@pytest.mark.parametrize("chapter", CHAPTERS)
def test_the_solutions_pass_and_neither_the_books_nor_another_classs_answers_do(chapter):
    notebook = source_notebook(chapter, SEED)
    nbformat.validate(notebook)
    assert set(passed(notebook, {}).values()) == {True}
    assert set(passed(notebook, copied(chapter, SEED)).values()) == {False}
    for seed in SEED, SEED + 1:
        question = questions(chapter, seed)["By hand"]
        three_figures = f"{question.name} = {question.answers()[0]:.3g}"
        assert passed(notebook, {"by-hand-answer": three_figures})["by-hand-tests"] == (seed == SEED)


def trials_of(chapter):
    question = questions(chapter, SEED)["In code"]
    trials = [[np.array(each) for each in trial] for trial in question.trials]
    return re.findall(r"`([A-C]|joy|fear)`", question.text), zip(trials, question.answers(), strict=True)


def signed(table, first, second):
    """One group minus another, from a table of gaps below the reference."""
    below = table.set_index("group")["estimate"]
    return below.get(second, 0) - below.get(first, 0)


def test_the_hidden_answers_agree_with_the_library_and_scikit_learn():
    (expression, j, k), trials = trials_of("01_data")
    for (truth, predicted, groups), answer in trials:
        table = fairfer_lib.deo(truth, predicted, groups, n_permutations=99)
        assert signed(table[table["expression"] == expression], j, k) == pytest.approx(answer)
    (j, k), trials = trials_of("02_dia")
    for (test, probe, groups), answer in trials:
        table = fairfer_lib.dia(test, ["joy"] * len(test), probe, groups, n_permutations=99)
        assert signed(table, j, k) == pytest.approx(answer, abs=1e-6)
    (own,), trials = trials_of("04_pilot")
    for (distances, groups), answer in trials:
        matrix = 1 - np.eye(len(groups) + 1)
        matrix[0, 1:] = matrix[1:, 0] = distances
        assert silhouette_samples(matrix, [own, *groups], metric="precomputed")[0] == pytest.approx(answer)


def test_the_real_audits_answer_is_the_weighted_mean_of_its_faces():
    question = questions("17_field", SEED)["On real people"]
    young = int(re.search(r"(\d+)% are aged 18-25", question.text)[1]) / 100
    exec(question.given, names := {"pd": pd})
    faces = names["counts"].loc[lambda rows: rows.index.repeat(rows["faces"])].reset_index(drop=True)
    faces["hit"] = faces["prediction"] == faces["expression"]
    gaps = {
        (expression, attribute): np.ptp(rows.groupby(attribute)["hit"].mean())
        for expression, rows in faces.groupby("expression")
        for attribute in ("gender", "age")
    }
    assert max(gaps, key=gaps.get) == ("smiling", "gender")
    smiles = faces[faces["expression"] == "smiling"]
    cells = smiles.groupby(["gender", "age"])["hit"]
    weights = smiles["age"].map({"18-25": young, "26-54": 1 - young}) / cells.transform("size")
    women, men = (weights * smiles["hit"]).groupby(smiles["gender"]).sum()
    error = np.linalg.norm(weights * (smiles["hit"] - cells.transform("mean")))
    expected = [max(gaps.values()), women, men, women - men, NormalDist().inv_cdf(0.975) * error]
    assert question.answers() == [pytest.approx(expected, rel=1e-4)]


def test_assignments_share_a_course_and_a_chapter_keeps_its_numbers(tmp_path):
    assert write_assignment(["2", "data", "02_dia"], SEED, "week1", tmp_path) == {"01_data": 4, "02_dia": 4}
    write_assignment(["dia"], SEED, "week2", tmp_path)
    first, second = (tmp_path / "source" / week / "hand-in_02_dia.ipynb" for week in ("week1", "week2"))
    assert first.read_text() == second.read_text() and str(SEED) not in first.read_text()
    first.write_text("edited")
    with pytest.raises(InputError, match="edited since"):
        write_assignment(["2"], SEED, "week1", tmp_path)


@pytest.mark.parametrize(
    ("chapter", "name", "cause"),
    [("20", "week1", "no chapter '20'"), ("0", "week1", "no exercises"), ("1", "../week1", "--name")],
)
def test_a_slip_is_refused_and_nothing_is_written(tmp_path, chapter, name, cause):
    with pytest.raises(InputError, match=cause):
        write_assignment([chapter], SEED, name, tmp_path / "course")
    assert not list(tmp_path.iterdir())


def graded_by_nbgrader(course, chapters):
    """Each student's points, and the points on offer."""

    def nbgrader(*arguments):
        # nbgrader starts alembic by name, so it needs its environment on the PATH.
        environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
        command = [sys.executable, "-m", "nbgrader", *arguments]
        done = subprocess.run(command, cwd=course, env=environment, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()

    write_assignment(chapters, SEED, "week1", course)
    nbgrader("generate_assignment", "week1")
    for chapter in chapters:
        name = f"hand-in_{chapter}.ipynb"
        source, release = (nbformat.read(course / each / "week1" / name, 4) for each in ("source", "release"))
        assert "HIDDEN" not in str(release.cells) and "SOLUTION" not in str(release.cells)
        assert all("YOUR " in answer for answer in solutions(release).values())
        students = {"solver": solutions(source), "blank": {}, "copier": copied(chapter, SEED)}
        for student, answers in students.items():
            handed_in = deepcopy(release)
            for cell in handed_in.cells:
                cell.source = answers.get(cell.id, cell.source)
            (folder := course / "submitted" / student / "week1").mkdir(parents=True, exist_ok=True)
            nbformat.write(handed_in, folder / name)
    nbgrader("autograde", "week1")
    nbgrader("export")
    grades = pd.read_csv(course / "grades.csv", index_col="student_id")
    return grades["score"].to_dict(), grades["max_score"].max()


@pytest.mark.slow
def test_nbgrader_gives_the_solutions_full_marks_and_a_blank_or_the_books_answers_none(tmp_path):
    from nbgrader.api import Gradebook

    scores, on_offer = graded_by_nbgrader(tmp_path, ["04_pilot", "17_field"])
    paragraph = 4  # It waits for the instructor, and only where something was written.
    assert scores == {"solver": on_offer - paragraph, "blank": 0, "copier": 0} and on_offer == 14
    with Gradebook(f"sqlite:///{tmp_path / 'gradebook.db'}") as gradebook:
        waiting = {each: gradebook.find_submission("week1", each).needs_manual_grade for each in scores}
    assert waiting == {"solver": True, "blank": False, "copier": False}
