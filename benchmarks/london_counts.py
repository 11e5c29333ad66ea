"""Record the counts that chapter 17's exercises audit: two published models on the London set.

First run: fairfer get london mini-xception big-xception
"""

import argparse
from pathlib import Path

import pandas as pd

from fairfer_lib._utils.outputs import staged_output
from fairfer_lib.companion.study import recorded
from fairfer_lib.data.readers import read_dataset
from fairfer_lib.models.cache.embed import embed
from fairfer_lib.models.spec import read_model_file

COMMAND = "python benchmarks/london_counts.py --data DIR --out book/results/london"
MODELS = {"mini-Xception": "mini_xception.yml", "big Xception": "big_xception.yml"}
# The cut is the median age. It was chosen before any prediction was seen.
AGES = {"bins": [17, 25, 54], "labels": ["18-25", "26-54"]}


def count_faces(data: Path) -> pd.DataFrame:
    people = read_dataset(data / "london")
    tables = [
        embed(people, read_model_file(data / file)).table.assign(model=name) for name, file in MODELS.items()
    ]
    faces = pd.concat(tables, ignore_index=True)
    # Counts name nobody, so they give honest intervals only if nobody is counted twice for an expression.
    assert not faces.duplicated(["model", "expression", "subject"]).any()
    faces["prediction"] = faces["prediction"].astype(str).replace({"happiness": "smiling"})
    # Two people gave no age. A band of their own would show each one's result, so they are left out.
    faces = faces.dropna(subset="age").assign(age=lambda rows: pd.cut(rows["age"].astype(float), **AGES))
    columns = ["model", "expression", "gender", "age", "prediction"]
    return faces.groupby(columns, observed=True).size().reset_index(name="faces")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, metavar="DIR")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    arguments = parser.parse_args()
    about = recorded.origin(COMMAND)
    with staged_output(arguments.out, "counts", ["counts.csv"]) as folder:
        recorded.write_table(count_faces(arguments.data), folder / "counts.csv")
        about["data"] = [recorded.set_summary("london", read_dataset(arguments.data / "london"))]
        recorded.describe(folder, about)


if __name__ == "__main__":
    main()
