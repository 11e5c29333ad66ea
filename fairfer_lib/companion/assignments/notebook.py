"""A chapter's questions as a source notebook of nbgrader, which strips the solutions and does the marking."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import nbformat
import numpy as np
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.outputs import staged_output
from fairfer_lib.companion.assignments import by_hand, in_code, judgement, real_people
from fairfer_lib.companion.assignments.question import IMPORTS, TOLERANCE, Draw, Question
from fairfer_lib.companion.book.chapters import find_chapter, read_chapter, title_of
from fairfer_lib.companion.checks import answer_key

KINDS = {"By hand": by_hand, "In code": in_code, "Judgement": judgement}
INSTRUCTIONS = """\
Read chapter {number} and try its exercises first. These questions are new, so the book's answers do not fit.

- Put each answer in place of `raise NotImplementedError()`, under the name that its cell shows.
- Give a number as a formula, or to three significant figures. A rate is a share, and not a percentage.
- The cell below an answer checks only its form, or one example. More tests are run when it is marked.
- Do not delete or copy the cells that you were given, and keep this file's name."""
SETUP = f"""import warnings
{IMPORTS}

warnings.simplefilter("ignore")  # The marking would take a warning for a wrong answer."""


def write_assignment(chapters: Sequence[str], seed: int, name: str, course: Path) -> dict[str, int]:
    """Write ``source/NAME`` in nbgrader's folder ``course``, and return each notebook's points."""
    if not re.fullmatch(r"\w[\w-]*", name):
        raise InputError(f"--name becomes a folder's name, so use letters, digits, - and _, not {name!r}")
    notebooks = {
        chapter: source_notebook(chapter, seed) for chapter in sorted({*map(find_chapter, chapters)})
    }
    with staged_output(course, f"assignment-{name}") as folder:
        (source := folder / "source" / name).mkdir(parents=True)
        for chapter, notebook in notebooks.items():
            # Not the chapter's own name, so that it can lie in the kit beside the chapter.
            nbformat.write(notebook, source / f"hand-in_{chapter}.ipynb")
    return {
        chapter: sum(cell.metadata.nbgrader.get("points", 0) for cell in notebook.cells)
        for chapter, notebook in notebooks.items()
    }


def questions(chapter: str, seed: int) -> dict[str, Question]:
    """A chapter's questions by kind. They do not depend on which other chapters are set."""
    topic = chapter.partition("_")[2]
    if not hasattr(by_hand, topic):
        raise InputError(f"{chapter} has no exercises")
    makers = {kind: getattr(module, topic) for kind, module in KINDS.items()}
    if topic == "field":
        makers["On real people"] = real_people.audit
    return {kind: _fresh(make, Draw(f"{seed} {topic} {kind}")) for kind, make in makers.items()}


def _fresh(make: Callable[[Draw], Question], draw: Draw) -> Question:
    """Draw until neither a number from the book, nor zero, nor copying the visible example would pass."""
    published = [key["answer"] for key in answer_key().values() if isinstance(key.get("answer"), int | float)]
    while True:
        question = make(draw)
        first, *others = question.answers()
        if isinstance(first, float) and not others:
            guessable = np.isclose([0, *published], first, rtol=5 * TOLERANCE, atol=0.002).any()
        else:
            guessable = others and np.allclose(others, first, rtol=TOLERANCE)
        if not guessable:
            return question


def source_notebook(chapter: str, seed: int) -> NotebookNode:
    drawn = questions(chapter, seed)
    opening = (
        f"# Hand-in: {title_of(read_chapter(chapter))}\n\n{INSTRUCTIONS.format(number=int(chapter[:2]))}"
    )
    cells = [_marked(new_markdown_cell(opening), "instructions"), _marked(new_code_cell(SETUP), "setup")]
    for kind, question in drawn.items():
        cells += _cells(kind, question)
    kernel = {"display_name": "Python 3", "language": "python", "name": "python3"}
    return new_notebook(cells=cells, metadata={"kernelspec": kernel})


def _cells(kind: str, question: Question) -> Iterator[NotebookNode]:
    label, points = kind.lower().replace(" ", "-"), 2 if question.trials else 1
    heading = f"## {kind}: {question.title} ({points} point{'s' * (points > 1)})"
    yield _marked(new_markdown_cell(f"{heading}\n\n{question.text}"), f"{label}-question")
    if question.given:
        yield _marked(new_code_cell(question.given), f"{label}-given")
    yield _marked(new_code_cell(_answer(question)), f"{label}-answer", solution=True)
    yield _marked(new_code_cell(_tests(question)), f"{label}-tests", points=points)
    if written := question.written:
        heading = f"## {kind}: the first paragraph ({written.points} points)"
        yield _marked(new_markdown_cell(f"{heading}\n\n{written.text}"), f"{label}-paragraph-question")
        model_answer = new_markdown_cell(written.model_answer)
        yield _marked(model_answer, f"{label}-paragraph", solution=True, points=written.points)


def _marked(cell: NotebookNode, label: str, *, solution: bool = False, points: int = 0) -> NotebookNode:
    """The cell with nbgrader's metadata. Whatever is not a student's solution is locked."""
    cell.id = label
    cell.metadata.nbgrader = {
        "schema_version": 3,
        "grade_id": label,
        "solution": solution,
        "locked": not solution,
        "grade": bool(points),
        **({"points": points} if points else {}),
    }
    return cell


def _answer(question: Question) -> str:
    if question.trials:
        signature, body = question.solution.split("\n", 1)
        return f"{signature}\n    ### BEGIN SOLUTION\n{body}\n    ### END SOLUTION"
    return f"# {question.name} = ...\n### BEGIN SOLUTION\n{question.solution}\n### END SOLUTION"


def _tests(question: Question) -> str:
    name, answers = question.name, question.answers()
    hidden = [_near(*pair) for pair in zip(question.expressions(), answers, strict=True)]
    if len(answers) > 1:
        visible = hidden.pop(0)
    elif question.trials:
        visible = f'assert len({name}()) == {len(answers[0])}, "Return {len(answers[0])} numbers."'
    elif isinstance(answers[0], list):
        cases = judgement.CASES
        visible = (
            f'assert set() < set({name}) <= set(range(1, {cases + 1})), "List numbers from 1 to {cases}."'
        )
        hidden = [f"assert sorted(set({name})) == {answers[0]}"]
    else:
        visible = f'assert np.ndim({name}) == 0 and np.isfinite({name}), "Give one number."'
    return "\n".join([visible, "### BEGIN HIDDEN TESTS", *hidden, "### END HIDDEN TESTS"])


def _near(expression: str, answer: Any) -> str:
    rounded = np.round(answer, 7).tolist()
    return (
        f"result = {expression}\nnp.testing.assert_allclose(result, {rounded}, rtol={TOLERANCE}, atol=1e-6)"
    )
