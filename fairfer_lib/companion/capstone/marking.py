"""Mark the diagnoses in a folder of hand-ins. The reasoning is the instructor's to mark, in the sheet."""

import zlib
from collections.abc import Iterator
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import BadZipFile, ZipFile

import pandas as pd

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.outputs import staged_output
from fairfer_lib._utils.wording import counted
from fairfer_lib.companion.capstone.case import BUDGET, LABELS_NEEDED, HandIn
from fairfer_lib.companion.capstone.sheet import write_sheet
from fairfer_lib.data.labels import tidy_label
from fairfer_lib.data.tables import read_table, write_csv

DIAGNOSIS = ["story", "expression", "favoured"]
COLUMNS = ["case", "student", "points", "answer", "truth", "labels_bought", "remark", "file"]
LARGEST_ANSWER = 100_000  # Bytes. An answer with every label has under 30,000.


def write_marks(answers: Path, key: Path, out: Path) -> pd.DataFrame:
    marks = mark(answers, key)
    with staged_output(out, "mark", ["marks.csv", "sheet.xlsx"]) as folder:
        write_csv(marks[COLUMNS], folder / "marks.csv")
        write_sheet(marks, folder / "sheet.xlsx")
    return marks


def mark(answers: Path, key_file: Path) -> pd.DataFrame:
    """A row for each answer file, and for each case that has none. What cannot be marked has no points."""
    key = _read_key(key_file)
    rows = [{"file": file, **_marked(answer, key)} for file, answer in _hand_ins(answers)]
    if not rows:
        raise InputError(f"{answers} must be a folder that holds the students' answer files (.yml or .zip)")
    cases = [row.get("case") for row in rows if "truth" in row]
    for row in rows:
        if "truth" in row and cases.count(row["case"]) > 1:
            row["remark"] = f"Another file answers this case too. {row['remark']}".strip()
    rows += [
        {"case": case, "student": student, "remark": "No answer file."}
        for case, student in key["student"].items()
        if case not in cases
    ]
    marks = pd.DataFrame(rows, columns=[*COLUMNS, "model_reasoning"])
    marks = marks.astype({"points": "Int64", "labels_bought": "Int64"})
    return marks.sort_values("case", kind="stable", ignore_index=True)


def _hand_ins(folder: Path) -> Iterator[tuple[str, HandIn | str]]:
    """Each answer file's name, with its answer or with why it cannot be read."""
    for path in sorted(folder.rglob("*")):
        file = path.relative_to(folder)
        if _is_visible(file, ".yml", ".yaml"):
            yield file.as_posix(), _read(path)
        elif _is_visible(file, ".zip"):
            try:
                yield from [(f"{file.as_posix()}/{member}", answer) for member, answer in _zipped(path)]
            except (BadZipFile, OSError, RuntimeError, zlib.error) as error:
                yield file.as_posix(), str(error)


def _is_visible(file: PurePath, *suffixes: str) -> bool:
    """Submission systems rename files, so any name counts. Hidden ones are editors' and archives' copies."""
    return file.suffix.lower() in suffixes and not any(part.startswith(".") for part in file.parts)


def _zipped(path: Path) -> Iterator[tuple[str, HandIn | str]]:
    with ZipFile(path) as archive, TemporaryDirectory() as temporary:
        for member in archive.infolist():
            if not _is_visible(PurePath(member.filename), ".yml", ".yaml"):
                continue
            if member.file_size > LARGEST_ANSWER:
                yield member.filename, "it is too large for an answer file"
            else:
                (copy := Path(temporary, "answer.yml")).write_bytes(archive.read(member))
                yield member.filename, _read(copy)


def _read(path: Path) -> HandIn | str:
    try:
        return HandIn.read(path)
    except InputError as error:
        return " ".join(str(error).replace(str(path), "it").split())


def _read_key(path: Path) -> pd.DataFrame:
    columns = ["case", *DIAGNOSIS, "model_answer"]
    wrong = f"{path} is not the key.csv that fairfer capstone wrote"
    try:
        key = read_table(path, columns).cells
    except InputError as error:
        raise InputError(f"{wrong}: {error}") from None
    if not set(columns) <= set(key) or key["case"].duplicated().any():
        raise InputError(wrong)
    # A key with no labels_needed is of a class whose rubric asked for none.
    key = key.assign(**{name: "" for name in ("student", "reasoning", "labels_needed") if name not in key})
    key = key.fillna("").set_index("case")
    if not key["labels_needed"].str.fullmatch(r"\d*").all():
        raise InputError(f"{wrong}: labels_needed must be a whole number")
    return key.assign(**{name: key[name].map(tidy_label) for name in columns[1:]})


def _marked(answer: HandIn | str, key: pd.DataFrame) -> dict[str, Any]:
    if isinstance(answer, str):
        return {"remark": f"Unreadable: {answer}"}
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
    if answer.story and bought < int(true["labels_needed"] or 0):
        points = min(points, 1)
        remarks.append(f"Unconfirmed: {counted(bought, 'label')} bought, so at most 1 point.")
    elif answer.story and not true["labels_needed"] and bought < LABELS_NEEDED:
        remarks.append(f"Unconfirmed: {counted(bought, 'label')} bought.")
    if bought > BUDGET:
        remarks.append(f"Over the budget of {BUDGET}.")
    return row | {
        "student": true["student"] or answer.student,
        "points": points,
        "truth": " ".join(true[DIAGNOSIS]).strip(),
        "labels_bought": bought,
        "remark": " ".join(remarks),
        "model_reasoning": true["reasoning"],
    }
