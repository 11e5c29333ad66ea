"""The capstone's files: a folder or a zip for each student, and a folder for the instructor."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jupytext
import pandas as pd

from fairfer_lib._utils.files import fingerprint
from fairfer_lib._utils.outputs import staged_output
from fairfer_lib.companion.capstone import model_answer
from fairfer_lib.companion.capstone.case import BUDGET, LABELS_NEEDED, Case
from fairfer_lib.companion.capstone.example_report import example_report
from fairfer_lib.companion.capstone.mystery import mystery, practice
from fairfer_lib.companion.capstone.roster import file_name
from fairfer_lib.companion.capstone.rubric import rubric_text
from fairfer_lib.data.tables import write_csv

HERE = Path(__file__).parent
PRACTICE_SEEDS = range(5)
COLUMNS = ["case", "story", "expression", "favoured", "model_answer", "reasoning", "fingerprint"]


def write_handouts(students: int | Sequence[str], seed: int, out: Path) -> None:
    """Write numbered folders for a number of ``students``, and a zip each for a list of their names."""
    with staged_output(out, "capstone", ["instructor/key.csv"]) as folder:
        cases = folder / "cases"
        if isinstance(students, int):
            rows = [_numbered(seed, number, cases) for number in range(1, students + 1)]
        else:
            rows = [_named(seed, student, cases) for student in students]
        (instructor := folder / "instructor").mkdir()
        key = pd.DataFrame(rows, columns=[*COLUMNS, "student"]).assign(labels_needed=LABELS_NEEDED)
        write_csv(key, instructor / "key.csv")
        practised = [_solved(f"practice_case({each})", *practice(each)) for each in PRACTICE_SEEDS]
        write_csv(pd.DataFrame(practised, columns=COLUMNS), instructor / "practice.csv")
        shutil.copyfile(model_answer.__file__, instructor / "model_answer.py")
        (instructor / "rubric.md").write_text(rubric_text(), encoding="utf-8")
        (instructor / "example_report.md").write_text(example_report(), encoding="utf-8")


def _numbered(seed: int, number: int, cases: Path) -> dict[str, Any]:
    case, key = mystery(seed, number)
    name = f"case-{number:03}"
    _write_case(case, cases / name)
    return _solved(name, case, key)


def _named(seed: int, student: str, cases: Path) -> dict[str, Any]:
    """The case follows from the name and not from its row, so a late enrolment changes nobody else's."""
    stem = file_name(student)
    case, key = mystery(seed, int(fingerprint(stem.casefold()), 16))
    name = f"case-{stem}"
    case = case.named(name, student)
    _write_case(case, cases / name)
    shutil.make_archive(str(cases / stem), "zip", cases, name)
    shutil.rmtree(cases / name)
    return _solved(name, case, key) | {"student": student}


def _write_case(case: Case, folder: Path) -> None:
    case.save(folder)
    instructions = (HERE / "instructions.md").read_text(encoding="utf-8")
    (folder / "README.md").write_text(instructions.format(budget=BUDGET, rubric=rubric_text()), "utf-8")
    notebook = jupytext.read(HERE / "case_notebook.md")
    notebook.metadata.pop("jupytext")
    for position, cell in enumerate(notebook.cells):
        cell.id = f"cell-{position}"
    jupytext.write(notebook, folder / "case.ipynb")


def _solved(name: str, case: Case, key: dict[str, str]) -> dict[str, Any]:
    diagnosis, reasoning = model_answer.diagnose(case)
    model = case.test.provenance["model"]
    return {"case": name, **key, "model_answer": diagnosis, "reasoning": reasoning, "fingerprint": model}
