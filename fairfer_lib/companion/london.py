"""Recorded counts of two published models' predictions for real people, for students to audit."""

import pandas as pd

from fairfer_lib.companion.study.recorded import provenance, recorded_table

CREDIT = (
    "The people are from the Face Research Lab London Set (DeBruine and Jones, CC BY). Each was photographed "
    "once smiling and once neutral, so the expression is the pose that was asked for. Gender and age are "
    "self-reported, and two people who gave no age are left out. The models are by Arriaga, Valdenegro-Toro "
    "and Plöger, and their class “happy” counts as smiling."
)


def counts(model: str) -> pd.DataFrame:
    """The number of ``faces`` for each expression, gender, age and prediction."""
    table = recorded_table("london/counts")
    return table[table["model"] == model].drop(columns="model").reset_index(drop=True)


def origin() -> str:
    made = provenance("london")
    return f"Recorded by “{made['command']}” at commit {made['commit']}."
