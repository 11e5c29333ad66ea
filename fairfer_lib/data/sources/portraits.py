"""Sets that are made from the pictures and label files of repositories: lfw_smile, london and omi."""

import csv
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from fairfer_lib._utils.wording import counted
from fairfer_lib.data.sources.source import Repository, Source

_LFW = (
    Repository("WuTolas/pjwstk-nai", "16e327e0e4d23f43410ead5426cf5a6caea7a12f"),
    Repository("keyork/cpd-2020-summer", "a9664cd61f616e65b1fae5c027c23097c598ef93"),
    Repository("muxspace/facial_expressions", "5fb9c13afac07c55eae8d25eb6b50af344ad60c9"),
)
_SMILE_LISTS = {
    "smile": "lab-6/data/smile/our-smile-list.txt",
    "no_smile": "lab-6/data/smile/our-non-smile-list.txt",
}
_GENDER_LISTS = {"female": "label/female_names.txt", "male": "label/male_names.txt"}
_LONDON = Repository("debruine/webmorphR.stim", "fa8b78fda2d659bb74ce62fcd99c4407551d2a77")
_PHOTOGRAPHS = {"neutral": "inst/neutral_front/{}_03.jpg", "smiling": "inst/smiling_front/{}_08.jpg"}
# Only single files are taken from this one: its archive also holds faces that need an agreement.
_OMI = Repository("jcpeterson/omi", "53bb3c13113afc3ae67aa6ede4ac9dfe33f306af")
_RACES = {"white": "white", "black": "black", "asian": "asian"}
_RACES |= dict.fromkeys(["hispanic", "middle-eastern", "islander", "native"], "other")


def _write(
    table: pd.DataFrame,
    files: Mapping[str, Path],
    out: Path,
    side: int,
    quality: int,
    boxes: Sequence[Any] = (),
) -> None:
    """Write the label table, and for each row the picture that its index names, cropped and resized."""
    (out / "images").mkdir()
    for (name, path), box in zip_longest(table["path"].items(), boxes):
        with Image.open(files[name]) as image:
            image.crop(box).resize((side, side), Image.Resampling.LANCZOS).save(out / path, quality=quality)
    table.to_csv(out / "labels.csv", index=False, lineterminator="\n")


def _labelled(lists: Mapping[str, str], files: Mapping[str, Path]) -> pd.Series:
    """The label of each photograph that is on exactly one of the lists."""
    rows = {
        (f"images/{name.replace('.ppm', '.jpg')}", label)
        for label, listing in lists.items()
        for name in files[listing].read_text(encoding="utf-8").split()
    }
    table = pd.DataFrame(sorted(rows), columns=["photo", "label"])
    return table.drop_duplicates("photo", keep=False).set_index("photo")["label"]


def lfw_labels(files: Mapping[str, Path]) -> tuple[pd.DataFrame, list[str]]:
    """The label table, indexed by each photograph's name among ``files``, and a note of those left out.

    Photographs, smile lists and gender lists are joined by file name. Files and people are then numbered.
    """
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


def _prepare_lfw(files: Mapping[str, Path], out: Path) -> list[str]:
    table, notes = lfw_labels(files)
    _write(table, files, out, 112, 88)
    return notes


LFW_SMILE = Source(
    name="lfw_smile",
    about="3,892 faces of 1,666 people, smiling or not, with gender",
    terms="no licence is stated for the photographs. They show real people: do not pass them on.",
    credit=(
        "Labeled Faces in the Wild, as cropped in github.com/muxspace/facial_expressions. Smile labels: "
        "github.com/WuTolas/pjwstk-nai. Gender labels: Afifi and Abdelhamed (arXiv:1706.04277)."
    ),
    by_hand=(
        f"Download {' and '.join(repository.archive for repository in _LFW)} "
        "and give each with its own --from."
    ),
    prepare=_prepare_lfw,
    files=[
        *_LFW[0].files(),
        *_LFW[1].files(),
        *(replace(file, archive=_LFW[2].archive) for file in _LFW[2].files()),
    ],
)


def london_labels(people: Path) -> pd.DataFrame:
    rows = [
        {
            "path": f"images/{person['face_id']}_{expression}.jpg",
            "expression": expression,
            "gender": person["face_gender"],
            "age": person["face_age"],
            "ethnicity": person["face_eth"],
            "subject": person["face_id"],
        }
        for person in csv.DictReader(people.read_text(encoding="utf-8").splitlines())
        for expression in _PHOTOGRAPHS
    ]
    return pd.DataFrame(rows)


def _face_box(template: Path) -> tuple[int, int, int, int]:
    """A square around the pupils, which are the first two points of a template."""
    left, right = ([float(n) for n in line.split()] for line in template.read_text().splitlines()[1:3])
    x, y, side = (left[0] + right[0]) / 2, (left[1] + right[1]) / 2, 2.9 * math.dist(left, right)
    return round(x - side / 2), round(y - 0.33 * side), round(x + side / 2), round(y + 0.67 * side)


def _prepare_london(files: Mapping[str, Path], out: Path) -> list[str]:
    table = london_labels(files["data-raw/london_info.csv"])
    names = [_PHOTOGRAPHS[row.expression].format(row.subject) for row in table.itertuples()]
    # The neutral picture's box serves for both, so that the crop cannot give the expression away.
    boxes = [_face_box(files[f"inst/neutral_front/{person}_03.tem"]) for person in table["subject"]]
    _write(table.set_axis(names), files, out, 224, 90, boxes)
    return []


LONDON = Source(
    name="london",
    about="102 people, each neutral and smiling, with self-reported gender, age and ethnicity",
    terms="CC BY.",
    credit="DeBruine and Jones, Face Research Lab London Set (doi:10.6084/m9.figshare.5047666.v5).",
    by_hand=f"Download {_LONDON.archive} and give it with --from.",
    prepare=_prepare_london,
    files=_LONDON.files(),
)


def omi_labels(ratings: Path) -> pd.DataFrame:
    """Mean ratings from 0 to 100 cut into classes, indexed by each picture's published name.

    Happy is over 60 and not happy under 40. Gender over 50 is male. Race is the highest of seven ratings,
    four of which make "other".
    """
    means = pd.read_csv(ratings, index_col="stimulus")
    means = means[~means["happy"].between(40, 60)]
    labels = {
        "path": means.index.map("images/{:04d}.jpg".format),
        "expression": np.where(means["happy"] > 60, "happy", "not_happy"),
        "gender": np.where(means["gender"] > 50, "male", "female"),
        "age": pd.cut(means["age"], [0, 20, 40, np.inf], right=False, labels=["0-19", "20-39", "40+"]),
        "race": means[list(_RACES)].idxmax(axis=1).map(_RACES),
    }
    return pd.DataFrame(labels).rename("images/{}.jpg".format)


def _prepare_omi(files: Mapping[str, Path], out: Path) -> list[str]:
    table = omi_labels(files["attribute_means.csv"])
    _write(table, files, out, 160, 90, [(192, 272, 832, 912)] * len(table))
    notes = ["These faces are generated, and their labels are the means of people's ratings."]
    return [*notes, "Left out the faces whose happiness was rated from 40 to 60 out of 100."]


OMI = Source(
    name="omi",
    about="734 generated faces, happy or not, with gender, age and race as people rated them",
    terms="CC BY-NC-SA 4.0.",
    credit="Peterson, Uddenberg, Griffiths, Todorov and Suchow (doi:10.1073/pnas.2115228119).",
    by_hand=(
        f"Put attribute_means.csv and images/ from https://github.com/{_OMI.name} into a folder, and give it "
        "with --from. Leave validation_images/ alone: its faces need an agreement."
    ),
    prepare=_prepare_omi,
    files=_OMI.files(),
)
