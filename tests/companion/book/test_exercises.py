import ast
import re

import pytest

from fairfer_lib.companion.book.chapters import chapter_names, read_chapter, tagged
from fairfer_lib.companion.book.exercises import blanked, exercise_id, for_students
from fairfer_lib.companion.checks import NotYet, answer_key, check

CHAPTERS = {name: read_chapter(name) for name in chapter_names()[1:]}
ANSWERS = {
    exercise_id(cell.source): (notebook, cell.source)
    for notebook in CHAPTERS.values()
    for cell in notebook.cells
    if tagged(cell, "answer")
}


def run(notebook, source):
    """An answer needs only its chapter's imports and recorded data, so that it holds for any study."""
    setup = ast.parse(next(cell.source for cell in notebook.cells if tagged(cell, "setup")))
    imports = [ast.unparse(node) for node in setup.body if isinstance(node, ast.Import | ast.ImportFrom)]
    data = [cell.source for cell in notebook.cells if tagged(cell, "exercise-data")]
    exec("\n".join([*imports, *data, source]), {})


@pytest.mark.parametrize("exercise", ANSWERS)
def test_the_solution_passes_and_the_blank_gets_a_hint(exercise, capsys):
    notebook, source = ANSWERS[exercise]
    run(notebook, source)
    assert capsys.readouterr().out.splitlines()[-1].startswith("Correct")
    with pytest.raises(NotYet) as failure:
        run(notebook, blanked(source))
    assert answer_key()[exercise]["hint"] in str(failure.value)


@pytest.mark.parametrize("name", CHAPTERS)
def test_each_chapter_has_three_kinds_of_exercise_and_students_see_no_solution(name):
    cells = CHAPTERS[name].cells
    starts = [position for position, cell in enumerate(cells) if tagged(cell, "exercise")]
    assert {cells[start].source.split(":")[0] for start in starts} >= {
        "### By hand",
        "### In code",
        "### Judgement",
    }
    student = "\n".join(cell.source for cell in for_students(CHAPTERS[name]).cells)
    for start in starts:
        answer, solution = cells[start + 1 : start + 3]
        assert tagged(answer, "answer") and answer.source not in student and blanked(answer.source) in student
        assert tagged(solution, "solution") and solution.source not in student


def test_every_foreseen_mistake_gets_its_own_advice():
    # The book publishes no solution to the capstone's diagnosis.
    assert answer_key().keys() == {*ANSWERS, "capstone-diagnose"}
    for exercise, key in answer_key().items():
        for case in key.get("cases", [key]):
            for mistake, advice in case.get("mistakes", {}).items():
                with pytest.raises(NotYet) as failure:
                    check(exercise, (lambda *_, value=mistake: value) if "cases" in key else mistake)
                assert str(failure.value).endswith(advice)


def test_a_constant_diagnosis_is_told_what_it_mistook():
    with pytest.raises(NotYet, match="probe for bias"):
        check("capstone-diagnose", lambda case: "bias")


@pytest.mark.parametrize("name", chapter_names())
def test_a_handed_out_notebook_has_no_markup_of_the_site_and_no_dead_link(name):
    def prose(**options):
        cells = for_students(read_chapter(name), **options).cells
        return "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")

    def targets(text):
        return {link.partition("#")[0] for link in re.findall(r"\]\((\S+?)\)", text) if "://" not in link}

    assert not re.search(r"\{\w+\}`", prose())
    assert targets(prose()) == targets(prose(site="https://example.org")) == set()
    assert targets(prose(alone=False)) <= {f"{each}.ipynb" for each in chapter_names()}


def test_a_handed_out_notebook_links_to_the_hosted_book():
    text = str(for_students(CHAPTERS["02_dia"], site="https://example.org/b").cells)
    assert "(https://example.org/b/book/references.html)" in text and "Take embeddings with two" in text
    assert "(https://example.org/b/notebooks/01_data.html)" in text
