"""Notes that stay with a label table, so that whoever reads the set learns how it was made."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import yaml

from fairfer_lib._utils.settings import Settings, read_yaml

_SUFFIX = ".notes.yml"


class _NotesFile(Settings):
    version: Literal[1] = 1
    notes: list[str]


def write_notes(table: Path, notes: Sequence[str]) -> None:
    content = _NotesFile(notes=list(notes)).model_dump()
    table.with_suffix(_SUFFIX).write_bytes(yaml.safe_dump(content, sort_keys=False, encoding="utf-8"))


def read_notes(table: Path) -> list[str]:
    path = table.with_suffix(_SUFFIX)
    return _NotesFile.check(read_yaml(path), path).notes if path.exists() else []
