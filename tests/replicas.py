"""Miniature replicas of the published layouts, written from any faces.

Each writer takes a table and a folder, and returns the folder. The table has ``path`` (an existing image),
``expression`` (a canonical name), ``split`` (train, valid or test), and ``gender`` (0-1), ``race`` (0-3) and
``age`` (0-4, for 0-3, 4-19, 20-39, 40-69 and 70+) as codes. The vocabularies are spelt out here, not
imported, so that a mistake in a reader is not repeated in its replica.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

GENDERS = ["Male", "Female"]
AFFECTNET_CLASSES = ["neutral", "happiness", "sadness", "surprise", "fear", "disgust", "anger", "contempt"]
RAFDB_CLASSES = ["surprise", "fear", "disgust", "happiness", "sadness", "anger", "neutral"]
FER2013_CLASSES = ["anger", "disgust", "fear", "happiness", "sadness", "surprise", "neutral"]
# RAF-DB has three races, so codes 2 and 3 are both Asian there.
RAFDB_RACES = [0, 1, 2, 2]
EXACT_AGES = [[1, 2, 3], [4, 9, 19], [20, 28, 39], [40, 55, 69], [70, 85, 101]]
DECADES = [["0-2"], ["3-9", "10-19"], ["20-29", "30-39"], ["40-49", "50-59", "60-69"], ["more than 70"]]
PADDED_DECADES = [["00-02"], ["03-09", "10-19"], *DECADES[2:4], ["70+"]]
PHOTOGRAPH_MARGIN = 16


def write_utkface(faces, folder):
    for number, face in _numbered(faces):
        age = _in_turn(EXACT_AGES[face.age], number)
        name = f"{age}_{face.gender}_{face.race}_{20170101000000000 + number}.jpg.chip.jpg"
        _save(_open(face), Path(folder, name))
    return Path(folder)


def write_fairface(faces, folder):
    """Valid and test faces both go to ``val``. Race 2 alternates between East and Southeast Asian."""
    races = [["White"], ["Black"], ["East Asian", "Southeast Asian"], ["Indian"]]
    splits = {}
    for number, face in _numbered(faces):
        split = "train" if face.split == "train" else "val"
        rows = splits.setdefault(split, [])
        name = f"{split}/{len(rows) + 1}.jpg"
        _save(_open(face), Path(folder, name))
        age, race = _in_turn(DECADES[face.age], number), _in_turn(races[face.race], number)
        rows.append([name, age, GENDERS[face.gender], race, number % 2 == 0])
    for split, rows in splits.items():
        _write_csv(rows, "file age gender race service_test", Path(folder, f"fairface_label_{split}.csv"))
    return Path(folder)


def write_affectnet(faces, folder):
    """The 8-class release. Valid and test faces both go to ``val_set``."""
    for (number, face), (split, stem) in zip(_numbered(faces), _affectnet_names(faces), strict=True):
        _save(_open(face), Path(folder, split, "images", f"{stem}.jpg"))
        annotations = Path(folder, split, "annotations")
        annotations.mkdir(exist_ok=True)
        code = AFFECTNET_CLASSES.index(face.expression)
        np.save(annotations / f"{stem}_exp.npy", _in_turn([str(code), code], number))
        np.save(annotations / f"{stem}_val.npy", "0.5")
    return Path(folder)


def write_affectnet_csv(faces, folder):
    """The CSV release: each face sits inside a larger photograph. Valid and test go to validation.csv."""
    splits = {}
    for number, face in _numbered(faces):
        crop = _open(face)
        photograph = Image.new(
            "RGB", (crop.width + 3 * PHOTOGRAPH_MARGIN, crop.height + 2 * PHOTOGRAPH_MARGIN)
        )
        box = [2 * PHOTOGRAPH_MARGIN, PHOTOGRAPH_MARGIN, *crop.size]
        photograph.paste(crop, box[:2])
        name = _photograph_name(number)
        _save(photograph, Path(folder, "Manually_Annotated_Images", name))
        row = [name, *box, "1.5;2.5;3.5;4.5", AFFECTNET_CLASSES.index(face.expression), 0.25, -0.5]
        splits.setdefault("training" if face.split == "train" else "validation", []).append(row)
    columns = "subDirectory_filePath face_x face_y face_width face_height facial_landmarks expression"
    for split, rows in splits.items():
        _write_csv(rows, f"{columns} valence arousal", Path(folder, f"{split}.csv"))
    return Path(folder)


def write_rafdb(faces, folder):
    """Train and valid faces are both named ``train_``."""
    annotations = Path(folder, "Annotation", "manual")
    annotations.mkdir(parents=True, exist_ok=True)
    lines = []
    for face, stem in zip(faces.itertuples(), _rafdb_stems(faces), strict=True):
        _save(_open(face), Path(folder, "Image", "aligned", f"{stem}_aligned.jpg"))
        codes = f"{face.gender}\n{RAFDB_RACES[face.race]}\n{face.age}\n"
        (annotations / f"{stem}_manu_attri.txt").write_text("10.5\t20.5\n" * 5 + codes)
        lines.append(f"{stem}.jpg {RAFDB_CLASSES.index(face.expression) + 1}\n")
    Path(folder, "EmoLabel").mkdir(exist_ok=True)
    Path(folder, "EmoLabel", "list_patition_label.txt").write_text("".join(lines))
    return Path(folder)


def write_hu_affectnet(faces, folder, release="affectnet"):
    """Label files only, for the images of ``write_affectnet`` (or ``write_affectnet_csv``, if ``release``
    is ``affectnet-csv``) given the same faces."""
    names = {
        "affectnet": [f"{split}/{stem}.jpg" for split, stem in _affectnet_names(faces)],
        "affectnet-csv": [_photograph_name(number) for number in range(len(faces))],
    }[release]
    races = ["White", "Black", "Asian", "Indian"]
    splits = {}
    for (number, face), name in zip(_numbered(faces), names, strict=True):
        age = _in_turn(PADDED_DECADES[face.age], number)
        row = [name, face.expression.title(), age, GENDERS[face.gender], races[face.race]]
        splits.setdefault(face.split, []).append(row)
    for split, rows in splits.items():
        _write_csv(rows, "name expression age gender race", Path(folder, f"{split}.csv"))
    return Path(folder)


def write_hu_rafdb(faces, folder):
    """Label files only, for the images of ``write_rafdb`` given the same faces."""
    races = ["Caucasian", "African-American", "Asian"]
    ages = ["00-03", "04-19", "20-39", "40-69", "70+"]
    splits = {}
    for face, stem in zip(faces.itertuples(), _rafdb_stems(faces), strict=True):
        labels = [
            GENDERS[face.gender],
            races[RAFDB_RACES[face.race]],
            ages[face.age],
            face.expression.title(),
        ]
        splits.setdefault(face.split, []).append([f"{stem}.jpg", *labels])
    for split, rows in splits.items():
        _write_csv(rows, "name gender race age expression", Path(folder, f"{split}.csv"))
    return Path(folder)


def write_fer2013_csv(faces, folder):
    usages = {"train": "Training", "valid": "PublicTest", "test": "PrivateTest"}
    rows = []
    for face in faces.itertuples():
        pixels = " ".join(map(str, _open(face).convert("L").resize((48, 48)).tobytes()))
        rows.append([FER2013_CLASSES.index(face.expression), pixels, usages[face.split]])
    _write_csv(rows, "emotion pixels Usage", Path(folder, "fer2013.csv"))
    return Path(folder)


def _numbered(faces):
    return enumerate(faces.itertuples())


def _in_turn(choices, number):
    return choices[number % len(choices)]


def _affectnet_names(faces):
    splits = faces["split"].map(lambda split: "train_set" if split == "train" else "val_set")
    return list(zip(splits, splits.groupby(splits.to_numpy()).cumcount(), strict=True))


def _photograph_name(number):
    return f"{number % 3 + 1}/{number:012x}.jpg"


def _rafdb_stems(faces):
    in_test = faces["split"] == "test"
    numbers = in_test.groupby(in_test.to_numpy()).cumcount() + 1
    return [f"test_{n:04d}" if test else f"train_{n:05d}" for test, n in zip(in_test, numbers, strict=True)]


def _open(face):
    with Image.open(face.path) as image:
        return image.convert("RGB")


def _save(image, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, quality=95)


def _write_csv(rows, columns, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(rows, columns=columns.split()).to_csv(path, index=False)
