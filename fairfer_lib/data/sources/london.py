"""The Face Research Lab London Set, cropped around the eyes."""

import csv
import math
from collections.abc import Mapping
from pathlib import Path

import pandas as pd
from PIL import Image

from fairfer_lib.data.sources.source import Repository, Source

SIDE = 224
_REPOSITORY = Repository("debruine/webmorphR.stim", "fa8b78fda2d659bb74ce62fcd99c4407551d2a77")
_PHOTOGRAPHS = {"neutral": "inst/neutral_front/{}_03.jpg", "smiling": "inst/smiling_front/{}_08.jpg"}


def label_table(people: Path) -> pd.DataFrame:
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


def prepare(files: Mapping[str, Path], out: Path) -> list[str]:
    table = label_table(files["data-raw/london_info.csv"])
    (out / "images").mkdir()
    for row in table.itertuples():
        # The neutral picture's box serves for both, so that the crop cannot give the expression away.
        box = _face_box(files[f"inst/neutral_front/{row.subject}_03.tem"])
        with Image.open(files[_PHOTOGRAPHS[row.expression].format(row.subject)]) as image:
            image.crop(box).resize((SIDE, SIDE), Image.Resampling.LANCZOS).save(out / row.path, quality=90)
    table.to_csv(out / "labels.csv", index=False, lineterminator="\n")
    return []


SOURCE = Source(
    name="london",
    about="102 people, each neutral and smiling, with self-reported gender, age and ethnicity",
    terms="CC BY.",
    credit="DeBruine and Jones, Face Research Lab London Set (doi:10.6084/m9.figshare.5047666.v5).",
    by_hand=f"Download {_REPOSITORY.archive} and give it with --from.",
    prepare=prepare,
    files=_REPOSITORY.files(),
)
