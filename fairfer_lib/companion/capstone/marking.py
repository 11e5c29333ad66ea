"""Mark the diagnoses in a folder of answer files. The reasoning is the instructor's to mark."""

from pathlib import Path
from typing import Any

import pandas as pd

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.outputs import staged_output
from fairfer_lib.companion.capstone.case import BUDGET, HandIn
from fairfer_lib.data.labels import tidy_label
from fairfer_lib.data.tables import read_table, write_csv

DIAGNOSIS = ["story", "expression", "favoured"]
COLUMNS = ["case", "student", "points", "answer", "truth", "labels_bought", "remark", "file"]


def write_marks(answers: Path, key: Path, out: Path) -> pd.DataFrame:
    marks = mark(answers, key)
    with staged_output(out, "mark", ["marks.csv"]) as folder:
        write_csv(marks, folder / "marks.csv")
    return marks


def mark(answers: Path, key_file: Path) -> pd.DataFrame:
    """A row for each answer file, and for each case that has none. What cannot be marked has no points."""
    key = _read_key(key_file)
    # Submission systems rename files, so any YAML file counts. Hidden ones are editors' and archives' copies.
    files = [path.relative_to(answers) for path in sorted(answers.rglob("*.y*ml"))]
    files = [file for file in files if not any(part.startswith(".") for part in file.parts)]
    if not files:
        raise InputError(f"{answers} must be a folder that holds the students' answer files (.yml)")
    rows = [{"file": file.as_posix(), **_marked(answers / file, key)} for file in files]
    cases = [row.get("case") for row in rows if "truth" in row]
    for row in rows:
        if "truth" in row and cases.count(row["case"]) > 1:
            row["remark"] = f"Another file answers this case too. {row['remark']}".strip()
    rows += [{"case": case, "remark": "No answer file."} for case in key.index if case not in cases]
    marks = pd.DataFrame(rows, columns=COLUMNS).astype({"points": "Int64", "labels_bought": "Int64"})
    return marks.sort_values("case", kind="stable", ignore_index=True)


def _read_key(path: Path) -> pd.DataFrame:
    columns = ["case", *DIAGNOSIS, "model_answer"]
    wrong = f"{path} is not the key.csv that fairfer capstone wrote"
    try:
        key = read_table(path, columns).cells
    except InputError as error:
        raise InputError(f"{wrong}: {error}") from None
    if not set(columns) <= set(key) or key["case"].duplicated().any():
        raise InputError(wrong)
    return key.filter([*columns, "fingerprint"]).fillna("").set_index("case").apply(_spelt)


def _spelt(column: pd.Series) -> pd.Series:
    # A fingerprint can look like a number, which tidying would round.
    return column if column.name == "fingerprint" else column.map(tidy_label)


def _marked(path: Path, key: pd.DataFrame) -> dict[str, Any]:
    try:
        answer = HandIn.read(path)
    except InputError as error:
        return {"remark": f"Unreadable: {' '.join(str(error).split())}"}
    given, bought = [getattr(answer, name) or "" for name in DIAGNOSIS], len(set(answer.labels_bought))
    row = {"case": answer.case, "student": answer.student, "answer": " ".join(given).strip()}
    true = key.loc[answer.case] if answer.case in key.index else None
    # The keys of release 0dedfcf have no fingerprints.
    if true is None or true.get("fingerprint", answer.fingerprint) != answer.fingerprint:
        return row | {"remark": "Not a case of this key."}
    points, remarks = 0, []
    if not answer.story:
        remarks.append("No diagnosis was recorded.")
    elif answer.story == true["story"]:
        points = 2 if answer.story == "nothing" or given == true[DIAGNOSIS].tolist() else 1
    elif answer.story == true["model_answer"]:
        points = 2
        remarks.append("Chance misled the model answer in the same way.")
    if bought > BUDGET:
        remarks.append(f"Over the budget of {BUDGET}.")
    truth = " ".join(true[DIAGNOSIS]).strip()
    return row | {"points": points, "truth": truth, "labels_bought": bought, "remark": " ".join(remarks)}
