"""LFW's faces, joined by file name with one repository's smile labels and another's gender labels."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd
from PIL import Image

from fairfer_lib._utils.wording import counted
from fairfer_lib.data.sources.source import Repository, Source

SIDE = 112
_REPOSITORIES = (
    Repository("WuTolas/pjwstk-nai", "16e327e0e4d23f43410ead5426cf5a6caea7a12f"),
    Repository("keyork/cpd-2020-summer", "a9664cd61f616e65b1fae5c027c23097c598ef93"),
    Repository("muxspace/facial_expressions", "5fb9c13afac07c55eae8d25eb6b50af344ad60c9"),
)
_SMILE_LISTS = {
    "smile": "lab-6/data/smile/our-smile-list.txt",
    "no_smile": "lab-6/data/smile/our-non-smile-list.txt",
}
_GENDER_LISTS = {"female": "label/female_names.txt", "male": "label/male_names.txt"}


def _labelled(lists: Mapping[str, str], files: Mapping[str, Path]) -> pd.Series:
    """The label of each photograph that is on exactly one of the lists."""
    rows = {
        (f"images/{name.replace('.ppm', '.jpg')}", label)
        for label, listing in lists.items()
        for name in files[listing].read_text(encoding="utf-8").split()
    }
    table = pd.DataFrame(sorted(rows), columns=["photo", "label"])
    return table.drop_duplicates("photo", keep=False).set_index("photo")["label"]


def join_labels(files: Mapping[str, Path]) -> tuple[pd.DataFrame, list[str]]:
    """The label table, indexed by each photograph's name among ``files``, and a note of those left out."""
    smiles = _labelled(_SMILE_LISTS, files)
    table = pd.DataFrame({"expression": smiles, "gender": _labelled(_GENDER_LISTS, files)})
    table = table.loc[sorted(photo for photo in table.dropna().index if photo in files)]
    people = pd.factorize(table.index.str.rsplit("_", n=1).str[0])[0]
    table.insert(0, "path", [f"images/{number:04d}.jpg" for number in range(1, len(table) + 1)])
    table["subject"] = [f"s{person + 1:04d}" for person in people]
    left_out = counted(len(smiles) - len(table), "name")
    return table, [
        f"Left out {left_out} on the smile lists, for want of a photograph or of one gender label."
    ]


def prepare(files: Mapping[str, Path], out: Path) -> list[str]:
    table, notes = join_labels(files)
    (out / "images").mkdir()
    for photo, path in table["path"].items():
        with Image.open(files[photo]) as image:
            image.resize((SIDE, SIDE), Image.Resampling.LANCZOS).save(out / path, quality=88)
    table.to_csv(out / "labels.csv", index=False, lineterminator="\n")
    return notes


SOURCE = Source(
    name="lfw_smile",
    about="3,892 faces of 1,666 people, smiling or not, with gender",
    terms="no licence is stated for the photographs. They show real people: do not pass them on.",
    credit=(
        "Labeled Faces in the Wild, as cropped in github.com/muxspace/facial_expressions. Smile labels: "
        "github.com/WuTolas/pjwstk-nai. Gender labels: Afifi and Abdelhamed (arXiv:1706.04277)."
    ),
    by_hand=(
        f"Download {' and '.join(repository.archive for repository in _REPOSITORIES)} "
        "and give each with its own --from."
    ),
    prepare=prepare,
    files=[file for repository in _REPOSITORIES for file in repository.files()],
)
