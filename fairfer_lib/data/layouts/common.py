"""What several layouts share: finding files, choosing splits and decoding numbered labels."""

import os
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

import pandas as pd

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.file_kinds import HEIC_ADVICE
from fairfer_lib._utils.wording import counted, some_of
from fairfer_lib.data.columns import canonical_split
from fairfer_lib.data.manifest import Manifest
from fairfer_lib.data.tables import TABLE_SUFFIXES, Table

_IMAGE_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm")
_SYSTEM_NAMES = {"thumbs.db", "desktop.ini", "__macosx", "@eadir"}


def is_system_file(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in _SYSTEM_NAMES


def is_image(name: str) -> bool:
    return name.lower().endswith(_IMAGE_SUFFIXES) and not is_system_file(name)


def find_images(root: Path) -> tuple[list[str], list[str]]:
    """The sorted paths of the images under ``root``, and a note of any other files."""

    def refuse(error: OSError) -> None:
        raise error

    images: list[str] = []
    others: list[str] = []
    for folder, subfolders, names in os.walk(root, onerror=refuse, followlinks=True):
        subfolders[:] = [name for name in subfolders if not is_system_file(name)]
        for name in names:
            if not is_system_file(name):
                (images if is_image(name) else others).append(folder + os.sep + name)
    unread = some_of(os.path.relpath(path, root) for path in sorted(others))
    notes = [f"Left out {counted(len(others), 'file')} of no known image type: {unread}."] if others else []
    if any(path.lower().endswith((".heic", ".heif")) for path in others):
        notes.append(f"{HEIC_ADVICE} to use them.")
    if tables := [Path(path).name for path in others if path.lower().endswith((*TABLE_SUFFIXES, ".jsonl"))]:
        notes.append(
            f"No labels were read from {some_of(sorted(tables))}. To use a table, give its own path."
        )
    if not images:
        raise InputError(" ".join([f"{root} holds no images, and no label files of a known layout.", *notes]))
    return sorted(images), notes


def find_tables(folder: Path, stems: Collection[str]) -> list[Path]:
    """The tables in ``folder`` that have one of the lower-case ``stems``, in any readable format."""
    found = sorted(path for path in folder.glob("*.*") if path.stem.lower() in stems)
    tables = [path for path in found if path.suffix.lower() in TABLE_SUFFIXES]
    return tables or [path for path in found if path.suffix.lower() == ".jsonl"]


def split_tables(source: Path, prefix: str, words: Sequence[str], split: str | None) -> dict[str, Path]:
    """The label file of each wanted split. ``source`` is their folder, or one of them."""
    found = [source] if source.is_file() else find_tables(source, [prefix + word for word in words])
    if not found:
        raise InputError(f"{source} holds none of {', '.join(f'{prefix}{word}.csv' for word in words)}.")
    tables: dict[str, Path] = {}
    for path in found:
        twin = tables.setdefault(canonical_split(path.stem.lower().removeprefix(prefix)), path)
        if twin != path:
            raise InputError(f"{source} holds both {twin.name} and {path.name}. Keep one.")
    return wanted_splits(tables, split, source)


def wanted_splits(parts: Mapping[str, Path], split: str | None, source: Path) -> dict[str, Path]:
    if split is None:
        return dict(sorted(parts.items(), key=lambda part: (part[0] != "train", part[0] == "test")))
    require_split(split, parts, source)
    return {split: parts[split]}


def require_split(split: str, present: Collection[str], source: Path) -> None:
    if split not in present:
        raise InputError(
            f"{source} has no split '{split}'. Its splits: {some_of(sorted(present)) or 'none'}."
        )


def decode(table: Table, column: str, names: Sequence[str]) -> pd.Series:
    """The names behind a column of codes that count from 0."""
    decoded = table.cells[column].map({str(code): name for code, name in enumerate(names)})
    table.refuse(decoded.isna(), column, f"expected a number from 0 to {len(names) - 1}")
    return decoded


def join(parts: Iterable[Manifest]) -> Manifest:
    parts = list(parts)
    notes = tuple(note for part in parts for note in part.notes)
    uncounted = sum((Counter(part.uncounted) for part in parts), Counter[str]())
    return Manifest(pd.concat([part.table for part in parts]), notes, dict(uncounted), roles=parts[0].roles)
