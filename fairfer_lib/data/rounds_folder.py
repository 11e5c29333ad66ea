"""The folder of ``fairfer label``: which of its files hold answers, and which round comes next."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.wording import some_of
from fairfer_lib.data.answers import Sheet, open_sheets


@dataclass(frozen=True)
class RoundsFolder:
    """``given`` were named by the user, and ``found`` lie in the folder.

    ``unread`` says what is wrong with each file that only has a sheet's name, as a labeller's notes may.
    ``written`` has each round's page and sheet.
    """

    path: Path
    given: list[Sheet]
    found: list[Sheet]
    unread: dict[Path, str]
    written: dict[int, list[str]]

    @classmethod
    def open(cls, path: Path, answers: Sequence[Path]) -> "RoundsFolder":
        named = {each.expanduser().resolve() for each in answers}
        found, unread, written = [], {}, dict[int, list[str]]()
        for file in sorted(each for each in path.glob("*") if each.is_file()):
            if ours := re.fullmatch(r"(?:label|sheet)-(\d+)\.(?:html|csv)", file.name):
                written.setdefault(int(ours[1]), []).append(file.name)
            if file.name.lower().startswith(("answers", "sheet-")) and file.resolve() not in named:
                try:
                    found.append(_sheet_of_a_round(file))
                except InputError as error:
                    unread[file] = str(error)
        return cls(path, open_sheets(answers), found, unread, written)

    @property
    def answers(self) -> list[Path]:
        """The files that an audit should be given."""
        found = [sheet for sheet in self.found if sheet.answers.notna().any(axis=None)]
        return [sheet.table.path for sheet in (*self.given, *found)]

    def next_round(self, attributes: Collection[str]) -> int:
        """Refused while answers may exist that are not here: a page keeps its own in the browser."""
        sheets = [*self.given, *self.found]
        answered = {number for sheet in sheets for number in sheet.answered_rounds(attributes)}
        last = max(self.written, default=0)
        for number in sorted(self.written.keys() - answered):
            if (causes := self._misplaced(number, attributes)) or number == last:
                raise InputError(self._unanswered(number, causes))
        return max([last, *answered]) + 1

    def _misplaced(self, number: int, attributes: Collection[str]) -> list[str]:
        """Where a round's answers may be, if none was read."""
        causes = [
            f"{sheet.table.path.name} has entries only under {some_of(added)}. If those are the answers, "
            f"move them to the column {some_of(sheet.choices or attributes)}."
            for sheet in (*self.given, *self.found)
            if sheet.rounds.eq(number).any() and (added := sheet.added_columns(attributes))
        ]
        return causes + [why for file, why in self.unread.items() if re.match(rf"\w+-{number}\b", file.name)]

    def _unanswered(self, number: int, causes: Sequence[str]) -> str:
        files = self.written[number]
        ways = [
            f"download them from {name} into that folder, finished or not"
            if name.endswith(".html")
            else f"fill in {name}"
            for name in files
        ]
        # Never "delete": nothing shows that a file holds no work of anyone's.
        way_out = (
            f"If you have begun it, {', or '.join(ways)}. "
            f"To choose again instead, move {' and '.join(files)} out of the folder."
        )
        return "\n".join([f"Round {number} has no answers in {self.path} yet.", *causes, way_out])


def _sheet_of_a_round(file: Path) -> Sheet:
    (sheet,) = open_sheets(file)
    if not sheet.rounds.any():
        raise InputError(f"{file} has no chosen_for. If it is a sheet of your own, give it with --answers.")
    return sheet
