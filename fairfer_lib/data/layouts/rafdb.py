"""RAF-DB's basic set: one list of expressions, aligned crops, and one attribute file per image."""

from pathlib import Path

import pandas as pd

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.wording import counted, refuse_all
from fairfer_lib.data.columns import canonical_split
from fairfer_lib.data.manifest import Manifest
from fairfer_lib.data.tables import read_text

CLASSES = ("surprise", "fear", "disgust", "happiness", "sadness", "anger", "neutral")
ATTRIBUTES = {
    "gender": ("male", "female", "unsure"),
    "race": ("caucasian", "african-american", "asian"),
    "age": ("0-3", "4-19", "20-39", "40-69", "70+"),
}
_LIST = "EmoLabel/list_patition_label.txt"  # The publisher's spelling.
_LANDMARK_LINES = 5


def basic_folder(root: Path) -> Path:
    return root / "basic" if (root / "basic").is_dir() else root


def recognise(root: Path) -> bool:
    return (basic_folder(root) / _LIST).is_file()


def aligned_image(basic: Path, name: str) -> Path:
    return basic / "Image" / "aligned" / f"{Path(name).stem.removesuffix('_aligned')}_aligned.jpg"


def read(root: Path) -> Manifest:
    basic = basic_folder(root)
    expressions = {str(code): name for code, name in enumerate(CLASSES, 1)}
    records, faults, unannotated = {}, [], 0
    notes: list[str] = []
    for number, line in enumerate(read_text(basic / _LIST, notes).splitlines(), 1):
        if not (fields := line.split()):
            continue
        origin = f"{_LIST}, row {number}"
        if len(fields) != 2 or fields[1] not in expressions:
            faults.append(f"{origin}: expected a file name and a number from 1 to 7, not {line!r}")
            continue
        annotation = basic / "Annotation" / "manual" / f"{Path(fields[0]).stem}_manu_attri.txt"
        try:
            attributes = _read_attributes(annotation)
        except FileNotFoundError:
            attributes, unannotated = {}, unannotated + 1
        except (ValueError, KeyError):
            faults.append(f"{annotation}: expected five landmark lines, then codes of gender, race and age")
            continue
        records[origin] = {
            "path": str(aligned_image(basic, fields[0])),
            "expression": expressions[fields[1]],
            "split": canonical_split(fields[0].partition("_")[0]),
            **attributes,
        }
    refuse_all(f"{basic} has labels that cannot be read", faults)
    if not records:
        raise InputError(f"{basic / _LIST} lists no images.")
    if unannotated:
        count = counted(unannotated, "image")
        notes.append(f"No gender, race or age for {count} with no file in Annotation/manual.")
    return Manifest(pd.DataFrame(list(records.values()), index=list(records)), tuple(notes))


def _read_attributes(path: Path) -> dict[str, str]:
    lines = [line for line in path.read_text(encoding="utf-8-sig").splitlines() if line.strip()]
    return {
        attribute: dict(enumerate(names))[int(code)]
        for (attribute, names), code in zip(ATTRIBUTES.items(), lines[_LANDMARK_LINES:], strict=True)
    }
