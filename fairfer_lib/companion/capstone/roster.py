"""The names on a class's roster."""

import re
import unicodedata
from pathlib import Path

from fairfer_lib._utils.errors import InputError
from fairfer_lib.data.tables import column_name, read_table

LONGEST_NAME = 60


def read_roster(path: Path, column: str) -> list[str]:
    """Each student's name or id. Every one must give a file name of its own."""
    column = column_name(column)
    table = read_table(path, [column])
    try:
        table.require(column)
    except InputError as error:
        raise InputError(
            f"{error} Choose one with --column, or put the line 'student' above a list."
        ) from None
    names = table.cells[column]
    files = names.fillna("").map(file_name)
    table.refuse(files == "", column, "a student needs a name or an id")
    table.refuse(files.str.len() > LONGEST_NAME, column, f"a name may have {LONGEST_NAME} characters")
    table.refuse(files.str.casefold().duplicated(keep=False), column, "these would share a file, so use ids")
    return names.tolist()


def file_name(student: str) -> str:
    """The name without what a file system or a zip file would misread."""
    return re.sub(r'[\s\x00-\x1f<>:"/\\|?*,]+', "_", unicodedata.normalize("NFC", student)).strip("._")
