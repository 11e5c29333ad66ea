"""The capstone's files: a folder for each student, and one for the instructor."""

import shutil
from pathlib import Path

import pandas as pd

from fairfer_lib._utils.outputs import staged_output
from fairfer_lib._utils.resources import SOURCES
from fairfer_lib.book.capstone import model_answer
from fairfer_lib.book.capstone.mystery import mystery


def write_handouts(students: int, seed: int, out: Path) -> None:
    with staged_output(out, "capstone", ["instructor/key.csv"]) as folder:
        rows = []
        for number in range(1, students + 1):
            case, key = mystery(seed, number)
            case.save(folder / "cases" / f"case-{number:03}")
            diagnosis, reasoning = model_answer.diagnose(case)
            rows.append(
                {"case": f"case-{number:03}", **key, "model_answer": diagnosis, "reasoning": reasoning}
            )
        instructor = folder / "instructor"
        instructor.mkdir()
        columns = ["case", "story", "expression", "favoured", "model_answer", "reasoning"]
        pd.DataFrame(rows, columns=columns).to_csv(instructor / "key.csv", index=False)
        shutil.copyfile(model_answer.__file__, instructor / "model_answer.py")
        shutil.copyfile(SOURCES / "book" / "rubric.md", instructor / "rubric.md")
