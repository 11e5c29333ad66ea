"""Summaries of result tables, and how closely a method's table follows the ground truth's.

All take tables with an ``attribute`` column. A *case* is one attribute and one expression.
"""

import pandas as pd

CASE = ["attribute", "expression"]
PAIR = [*CASE, "reference", "group"]


def all_pairs(table: pd.DataFrame) -> pd.Series:
    """``reference`` minus ``group`` for every ordered pair of estimable groups, whichever is on top."""
    rows = table.dropna(subset="estimate")
    tops = rows.drop_duplicates(CASE).assign(group=lambda top: top["reference"], estimate=0.0)
    depths = pd.concat([tops, rows])[[*CASE, "group", "estimate"]]
    pairs = depths.rename(columns={"group": "reference", "estimate": "base"}).merge(depths, on=CASE)
    pairs = pairs[pairs["reference"] != pairs["group"]].set_index(PAIR)
    return (pairs["estimate"] - pairs["base"]).rename("estimate")


def along(method: pd.DataFrame, other: pd.DataFrame) -> pd.Series:
    """The method's signed estimate for each of the other table's comparisons, indexed like that table."""
    return all_pairs(method).reindex(pd.MultiIndex.from_frame(other[PAIR])).set_axis(other.index)


def found(method: pd.DataFrame, other: pd.DataFrame) -> pd.Series:
    """For each of the other table's comparisons: 1 if the method found that gap, -1 if its reverse, else 0.

    Only a pair that the method tested counts. That A beats B, and not C, says nothing of C against B.
    """
    findings = pd.MultiIndex.from_frame(method.loc[method["significant"].astype(bool), PAIR])
    same, reverse = (
        pd.MultiIndex.from_frame(other[[*CASE, *order]]).isin(findings)
        for order in (("reference", "group"), ("group", "reference"))
    )
    return pd.Series(same.astype(int) - reverse, other.index)


def towards(table: pd.DataFrame, group: str) -> pd.DataFrame:
    """A two-group table as ``gap`` = ``group`` minus the other, with its interval turned to match."""
    flip = table["reference"] != group
    return table.assign(
        gap=table["estimate"].mask(flip, -table["estimate"]),
        ci_low=table["ci_low"].mask(flip, -table["ci_high"]),
        ci_high=table["ci_high"].mask(flip, -table["ci_low"]),
    )
