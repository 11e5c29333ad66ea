"""How well each method follows the true gap, by one rule for all.

A family's audits share its model and its population, so the 95% intervals count families, and not audits.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import stats

from fairfer_lib.companion.planted.methods import ALPHA, CRITICAL

FAMILY = ["data", "attribute", "encoder"]
PLACE, TRUE_GAP, ALL = "bias in", "true gap", "all"
ALARMS, DETECTION, WRONG_WAY, POWER = "false alarms", "detection", "wrong way", "power"
RANK, WITHIN = "rank correlation", "rank within a family"
COLUMNS = [
    PLACE,
    "attribute",
    "method",
    "score",
    "points",
    "value",
    "ci_low",
    "ci_high",
    "audits",
    "families",
]


def judged(answers: pd.DataFrame, false_alarms: float = ALPHA) -> pd.DataFrame:
    """Each answer's strength, in standard errors, and what follows from it. No answer raises no alarm.

    ``bar`` is the strength that the share ``false_alarms`` of fair models exceed, for that method, attribute
    and place. No auditor knows it: it shows what a method could do if its test were right.
    """
    rows = answers.assign(strength=(answers["gap"].abs() / answers["error"]).fillna(0))
    rows["points"] = (100 * rows[TRUE_GAP].abs()).round().astype(int)
    alike = [PLACE, "attribute", "method"]
    fair = rows[rows["points"] == 0].groupby(alike)["strength"]
    bar = fair.agg(lambda each: np.quantile(each, 1 - false_alarms, method="higher"))
    rows = rows.join(bar.rename("bar"), on=alike)
    side, alarm = np.sign(rows["gap"] * rows[TRUE_GAP]), rows["strength"] > CRITICAL
    outcomes = {ALARMS: alarm, DETECTION: alarm & (side > 0), WRONG_WAY: alarm & (side < 0)}
    return rows.assign(**outcomes, **{POWER: (rows["strength"] > rows["bar"]) & (side > 0)})


def scores(answers: pd.DataFrame) -> pd.DataFrame:
    """A row for each place, attribute, method, score and size of gap. The attribute "all" joins them."""
    rows = judged(answers)
    rows["family"] = rows.groupby(FAMILY).ngroup()
    rows = pd.concat([rows.assign(attribute=ALL), rows])
    parts = rows.groupby([PLACE, "attribute", "method"], sort=False)
    return pd.DataFrame([[*key, *row] for key, own in parts for row in _scores(own)], columns=COLUMNS)


def _scores(rows: pd.DataFrame) -> Iterator[list]:
    for points, own in rows.groupby("points"):
        for name in [DETECTION, WRONG_WAY, POWER] if points else [ALARMS]:
            yield [name, points, *share(own[name], own["family"]), len(own), own["family"].nunique()]
    # Fair models are audited more often than the others, and would swamp a correlation.
    rows = rows[rows["audit"] <= rows.loc[rows["points"] > 0, "audit"].max()].dropna(subset="gap")
    families = rows["family"].unique()
    if len(families):
        without_each = [_rank(rows[rows["family"] != family]) for family in families]
        error = np.std(without_each) * np.sqrt(len(families) - 1)  # The jackknife's.
        yield [RANK, np.nan, *_interval(_rank(rows), error, len(families)), len(rows), len(families)]
        within = pd.Series([_rank(own) for _, own in rows.groupby("family")])
        yield [
            WITHIN,
            np.nan,
            *_interval(within.mean(), within.sem(), len(families)),
            len(rows),
            len(families),
        ]


def _rank(rows: pd.DataFrame) -> float:
    varies = rows["gap"].nunique() > 1 and rows[TRUE_GAP].nunique() > 1
    return rows["gap"].rank().corr(rows[TRUE_GAP].rank()) if varies else np.nan


def _interval(value: float, error: float, families: int) -> tuple[float, float, float]:
    margin = stats.t.ppf(0.975, families - 1) * error
    return value, np.maximum(value - margin, -1), np.minimum(value + margin, 1)


def share(outcomes: pd.Series, families: pd.Series) -> tuple[float, float, float]:
    """The mean of the families' shares, with Wilson's interval on an effective number of audits.

    That number follows from how much the families differ, as in Korn and Graubard's interval. It is at most
    the number of audits. Where all audits agree, nothing shows the spread, and it is the number of families.
    """
    each = outcomes.groupby(families.to_numpy()).mean()
    value, count = each.mean(), len(each)
    if count < 2:
        return value, np.nan, np.nan
    spread = value * (1 - value)
    effective = spread / max(each.var() / count, spread / len(outcomes)) if spread else count
    weight = stats.t.ppf(0.975, count - 1) ** 2 / effective
    centre, margin = value + weight / 2, np.sqrt(weight * spread + weight**2 / 4)
    return value, max((centre - margin) / (1 + weight), 0), min((centre + margin) / (1 + weight), 1)


def curves(answers: pd.DataFrame, points: int) -> pd.DataFrame:
    """How often a gap of this size is found, against the false alarms that are allowed."""
    tables = {}
    for allowed in 0.01, 0.025, 0.05, 0.1, 0.2, 0.3, 0.5:
        rows = judged(answers, allowed).query("points == @points")
        tables[allowed] = rows.groupby([PLACE, "method"], sort=False)[POWER].mean()
    return pd.concat(tables, names=[ALARMS]).reset_index()
