"""The labelling sheet: the faces to label go out, and people's answers come back."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.wording import counted, refuse_all, some_of
from fairfer_lib.data.columns import tidy_labels
from fairfer_lib.data.face_names import face_fingerprints, full_names, short_names, spelling
from fairfer_lib.data.labels import CANNOT_TELL, tidy_label
from fairfer_lib.data.manifest import RESERVED_COLUMNS, Manifest
from fairfer_lib.data.tables import Table, read_table, text_cell

# Version 1 had no label_round, no face_check and no columns of choices. Up to version 2, chosen_for depended
# on the order of the test set's rows.
FORMAT_VERSION = 3
OWN_COLUMNS = ["face", "image", "label_round", "face_check", "chosen_for", "format_version"]
_CHOICES, _OR = "_choices", " | "
# The first letter of each kind of fingerprint in face_check, strongest first, and what a mismatch means.
_CHECKS = {
    "p": "these files are not the pictures that were labelled. The sheet is for another test set whose "
    "files have the same names, or the files have changed",
    "e": "these rows do not have the embeddings that they were labelled with. The rows were reordered, "
    "or come from another test set or model",
    "r": "these rows do not have the expression and prediction that they were labelled with. The rows "
    "were reordered, or come from another test set or model",
}


def blank_sheet(
    test: Manifest, rows: Iterable[int], questions: Mapping[str, Sequence[str]], number: int, chosen_for: str
) -> pd.DataFrame:
    """The cells of round ``number``, which asks ``questions`` (groups by attribute) of the faces at ``rows``.

    No cell gives away an expression or a prediction, and a spreadsheet changes none of them.
    """
    if taken := [name for name in questions if name in (*OWN_COLUMNS, *RESERVED_COLUMNS)]:
        raise InputError(f"A sheet cannot ask about {some_of(taken)}: give the attribute another name.")
    rows, names = list(rows), full_names(test.table)
    sheet = {
        "face": range(1, len(rows) + 1),
        "image": [_image_cell(name) for name in short_names(test.table, names).iloc[rows]],
        **dict.fromkeys(questions, ""),
        **{name + _CHOICES: _OR.join([*groups, CANNOT_TELL]) for name, groups in questions.items()},
        "label_round": number,
        "face_check": [" ".join(sorted(face_fingerprints(test, row, names.iloc[row]))) for row in rows],
        "chosen_for": chosen_for,
        "format_version": FORMAT_VERSION,
    }
    return pd.DataFrame(sheet).map(text_cell).rename(columns=text_cell)


def _image_cell(name: str) -> str:
    """A spreadsheet would turn 0012 into a number and =a.jpg into a formula. It leaves ./0012 alone."""
    return name if re.fullmatch(r"[^\W\d].*[./ ].*|\w.*\.[A-Za-z]\w+", name) else f"./{name}"


@dataclass(frozen=True)
class Sheet:
    """A file of answers. ``table`` has every one of ``OWN_COLUMNS``, and ``answers`` the attributes.

    ``rounds`` has each row's round of ``fairfer label``, or 0 for a row that it did not choose.
    """

    table: Table
    answers: pd.DataFrame
    choices: dict[str, list[str]]
    rounds: pd.Series

    def answered_rounds(self, attributes: Collection[str]) -> set[int]:
        """The rounds with an answer to one of the sheet's own questions, or for one of ``attributes``."""
        return set(self.rounds[self.answers[self._questions(attributes)].notna().any(axis=1)])

    def added_columns(self, attributes: Collection[str]) -> list[str]:
        """The other columns in which something is written: remarks, or answers in the wrong place."""
        return list(self.answers.drop(columns=self._questions(attributes)).dropna(axis=1, how="all"))

    def _questions(self, attributes: Collection[str]) -> list[str]:
        asked = [name for name in self.answers if name in self.choices or name in attributes]
        # Version 1 does not list its questions.
        return asked if asked or self.choices else list(self.answers)


def open_sheets(paths: str | Path | Iterable[str | Path]) -> list[Sheet]:
    paths = [paths] if isinstance(paths, str | Path) else paths
    return [_open_sheet(Path(path).expanduser(), position) for position, path in enumerate(paths, 1)]


def _open_sheet(path: Path, position: int) -> Sheet:
    table = read_table(path, OWN_COLUMNS)
    table.require("image")
    cells, own = table.cells, table.cells.reindex(columns=OWN_COLUMNS).astype(object)
    if (version := pd.to_numeric(own["format_version"], errors="coerce").min()) > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version:g}, and this release reads up to version "
            f"{FORMAT_VERSION}. Upgrade fairfer-lib."
        )
    if others := [name for name in cells if name in RESERVED_COLUMNS]:
        table.note(f"left out {some_of(others)}: a sheet gives only attributes.")
    lists = [name for name in cells if name.endswith(_CHOICES)]
    table.cells = cells.drop(columns=[*OWN_COLUMNS, *others, *lists], errors="ignore")
    if table.cells.columns.empty:
        raise InputError(f"{path} has no column of answers, such as gender.")
    tidy_labels(table)
    answers, table.cells = table.cells, table.cells.join(own)
    choices = {
        name.removesuffix(_CHOICES): list(
            dict.fromkeys(tidy_label(label) for cell in listed for label in cell.split(_OR))
        )
        for name in lists
        if len(listed := cells[name].dropna().unique())
    }
    rounds = pd.to_numeric(own["label_round"].map(tidy_label, na_action="ignore"), errors="coerce")
    table.refuse(own["label_round"].notna() & ~rounds.isin(range(1, 1000)), "label_round", "this is no round")
    # In version 1 only the file's name gave the round.
    named = re.match(r"(?:answers|sheet)-([1-9]\d{0,2})\b", path.name)
    rounds = rounds.fillna(int(named[1]) if named else position).where(own["chosen_for"].notna(), 0)
    return Sheet(table, answers, choices, rounds.astype(int))


@dataclass(frozen=True)
class Answers:
    """``labels`` and ``rounds`` have a row for each test face, and a column for each attribute answered.

    A face's round is 0 unless it is known to have been chosen at random. ``chosen_for`` names the
    predictions that the faces were chosen with, and ``notes`` say what is blank or was repaired.
    """

    labels: pd.DataFrame
    rounds: pd.DataFrame
    chosen_for: tuple[str, ...]
    notes: tuple[str, ...]


def read_answers(sheets: Sequence[Sheet], test: Manifest, groups: Mapping[str, Collection[str]]) -> Answers:
    """Put the answers for the attributes of ``groups`` on the faces of ``test``.

    ``groups`` lists the answers that each allows, so that a slip is refused; an empty list allows any.
    """
    attributes = [name for name in groups if any(name in sheet.answers for sheet in sheets)]
    labels, rounds = pd.DataFrame(index=test.table.index), pd.DataFrame(index=test.table.index)
    if not sheets:
        return Answers(labels, rounds, (), ())
    names = full_names(test.table)
    images = _find_images(sheets, test, names)
    for name in attributes:
        given = pd.concat(
            _replies(sheet, name, groups[name]).assign(image=found)
            for sheet, found in zip(sheets, images, strict=True)
            if name in sheet.answers
        )
        distinct = given.dropna(subset="answer").drop_duplicates(["image", "answer"])
        refuse_all(
            "Some faces have conflicting answers. Keep one of each",
            [
                f"{name} of {image}: {' and '.join(rows['answer'] + ' (' + rows['where'] + ')')}"
                for image, rows in distinct[distinct["image"].duplicated(keep=False)].groupby("image")
            ],
        )
        by_image = given[given["answer"].notna() | given["skipped"]].groupby("image")
        labels[name] = names.map(by_image["answer"].first().fillna(CANNOT_TELL).to_dict())
        rounds[name] = names.map(by_image["round"].min().to_dict()).fillna(0).astype(int)
    notes = [note for sheet in sheets for note in sheet.table.notes]
    if unused := dict.fromkeys(name for sheet in sheets for name in sheet.answers if name not in groups):
        notes.append(f"Answers that were not audited: {some_of(unused, 20)}.")
    models = " ".join(cell for sheet in sheets for cell in sheet.table.cells["chosen_for"].dropna())
    return Answers(labels, rounds, tuple(sorted(set(models.lower().split()))), tuple(dict.fromkeys(notes)))


def _replies(sheet: Sheet, attribute: str, groups: Collection[str]) -> pd.DataFrame:
    """A round lists its faces in random order, so its answers are random only if they leave no holes."""
    table, answers, rounds = sheet.table, sheet.answers[attribute].astype(object), sheet.rounds
    if groups:
        allowed = [*groups, CANNOT_TELL]
        wrong = answers.notna() & ~answers.isin(allowed)
        table.refuse(wrong, attribute, f"the answers are {some_of(allowed, 40)}")
    order = pd.to_numeric(table.cells["face"].map(tidy_label, na_action="ignore"), errors="coerce")
    order = order if order[rounds > 0].notna().all() else answers.index.to_series().rank()
    reached = (order <= order.where(answers.notna()).groupby(rounds).transform("max")) & (rounds > 0)
    skipped = reached & answers.isna()
    if skipped.any():
        table.note(
            f"{attribute} was skipped in row {some_of(skipped.index[skipped])}. Skipping is not random, so "
            f"that counts as “{CANNOT_TELL}” unless another file has the answer."
        )
    if blank := int((answers.isna() & ~skipped).sum()):
        table.note(f"{attribute} is still blank in {blank:,} of {counted(len(answers), 'row')}.")
    for number, faces in order[reached].groupby(rounds):
        if len(absent := np.flatnonzero(np.diff(faces := np.unique(faces)) > 1)):
            rounds = rounds.mask(rounds == number, 0)
            table.note(
                f"rows were deleted after face {some_of(faces[absent].astype(int))}, so the others are not "
                "known to be random. Put them back or, if the reason was not how they look, "
                "give --random-labels."
            )
    where = [f"{table.path.name}, row {row}" for row in answers.index]
    return pd.DataFrame({"answer": answers, "round": rounds, "skipped": skipped, "where": where})


def _find_images(sheets: Sequence[Sheet], test: Manifest, names: pd.Series) -> list[pd.Series]:
    """For each sheet, the full name of each row's face, which must be the face that was labelled."""
    # A sheet that was made for more of the set, or for less, has longer or shorter names.
    by_ending: dict[str, list[int]] = {}
    by_name: dict[str, list[int]] = {}
    for row, (name, short) in enumerate(zip(names, short_names(test.table, names), strict=True)):
        by_name.setdefault(spelling(short), []).append(row)
        parts = spelling(name).lower().split("/")
        for start in range(len(parts)):
            by_ending.setdefault("/".join(parts[start:]), []).append(row)

    def compare(row: int, check: str) -> tuple[str, bool]:
        """The strongest fingerprint that both the sheet and the test set have, and whether it agrees."""
        then = set(check.lower().split())
        now = face_fingerprints(test, row, names.iloc[row]) if then else set()
        for kind in _CHECKS:
            if any(each[0] == kind for each in then) and any(each[0] == kind for each in now):
                return kind, any(each[0] == kind for each in then & now)
        return "", True

    images = []
    for table in (sheet.table for sheet in sheets):
        spelt = table.cells["image"].fillna("\0").map(spelling)
        found = spelt.map(lambda name: by_name.get(name) or by_ending.get(name.lower(), []))
        reordered = ", or its rows were reordered" * ("path" not in test.table)
        table.refuse(
            found.map(len) == 0, "image", f"these are not images of this test set and split{reordered}"
        )
        checks = table.cells["face_check"].map(str, na_action="ignore").fillna("")
        compared = found.combine(checks, lambda rows, check: {row: compare(row, check) for row in rows})
        fits = compared.map(lambda rows: {names.iloc[row] for row, (_, agrees) in rows.items() if agrees})
        kinds = compared.map(lambda rows: next(iter(rows.values()))[0])
        for kind, cause in _CHECKS.items():
            way_out = "If you are sure that they are the same faces, delete the column face_check"
            table.refuse((fits.map(len) == 0) & (kinds == kind), "image", f"{cause}. {way_out}")
        table.refuse(fits.map(len) > 1, "image", "each of these names fits several images of the test set")
        if unchecked := int((kinds == "").sum()):
            table.note(f"matched {counted(unchecked, 'face')} by name alone, with no face_check to compare.")
        images.append(fits.map(min))
    return images
