"""Which of a result's many gaps the report's chart and tables have room for. The CSV files have them all."""

from collections.abc import Collection
from typing import Any

import pandas as pd

from fairfer_lib.audit.conclusion import NO_GAP, Conclusion
from fairfer_lib.audit.measures.registry import MEASURES
from fairfer_lib.audit.result import GAP, TOO_FEW, Result
from fairfer_lib.audit.stats.group_rates import CONFUSION, FALSE_POSITIVE, MEAN_RECALL

# The chart has room for about this many points, and for up to the second number if they are confirmed.
POINTS_CHARTED, MOST_POINTS = 12, 30
STRATIFIED_IN_TABLE = 12


def charted(result: Result) -> tuple[list[int], str]:
    """The ranks of the plain gaps in the chart, in order, and how they were chosen."""
    n_models, gaps = len(result.models), result.gaps.dropna(subset="estimate")
    by_rank = gaps.assign(size=gaps["estimate"].abs()).groupby("rank")
    each = by_rank[["deciding", "confirmed_in_any", "size"]].max()
    each = each.sort_values(list(each), ascending=False, kind="stable")
    deciding, confirmed = each["deciding"], each["confirmed_in_any"] & ~each["deciding"]
    room = min(max(POINTS_CHARTED // min(n_models, 2), confirmed.sum()), MOST_POINTS // max(n_models, 2))
    # Those that decide are never cut, and take no room from the confirmed.
    shown = each.index[: max(room, deciding.sum() + min(confirmed.sum(), room), 1)]
    kinds = {
        "the deciding": deciding,
        "the confirmed" if confirmed[shown].sum() == confirmed.sum() else "the largest confirmed": confirmed,
        "the largest either way": ~deciding & ~confirmed,
    }
    return list(shown), ", then ".join(kind for kind, among in kinds.items() if among[shown].any())


def tabled(result: Result, attribute: str) -> pd.DataFrame:
    """An attribute's plain gaps. Of the many confusions, only those that the chart or a test singles out."""
    gaps = result.gaps[result.gaps["attribute"] == attribute]
    wanted = (
        (gaps["measure"] != CONFUSION) | ~gaps["status"].isin([NO_GAP, TOO_FEW]) | gaps["too_few_to_confirm"]
    )
    return gaps[gaps["rank"].isin([*gaps.loc[wanted, "rank"], *charted(result)[0]])]


def with_errors_shown(result: Result) -> pd.DataFrame:
    """The confirmed gaps, those that decide first, and once for each set of errors and worse-off group."""
    gaps = result.gaps[result.gaps["significant"]].sort_values("deciding", ascending=False, kind="stable")
    errors_by = gaps["measure"].map({name: measure.errors_by for name, measure in MEASURES.items()})
    return gaps[~gaps.assign(by=errors_by).duplicated(["model", "attribute", "by", "expression", "group"])]


def telling(result: Result) -> pd.DataFrame:
    """For each conclusion, the stratified gap that decides, or else that which changes the story most."""
    rows = result.stratified
    rows = rows[rows["deciding"] | (rows["change"] != "")]
    return _clearest_first(rows).groupby(["model", "attribute"]).head(1)


def stratified(result: Result, attribute: str) -> pd.DataFrame:
    """Those that say something new, then the common mix of each confirmed gap, and of average recall."""
    rows = result.stratified[result.stratified["attribute"] == attribute]
    plain = result.gaps.loc[result.gaps["significant"] | result.gaps["deciding"], ["model", *GAP]]
    of_note = pd.MultiIndex.from_frame(rows[list(plain)]).isin(pd.MultiIndex.from_frame(plain))
    new = (rows["change"] != "") | rows["deciding"] | (rows["if_random"] & ~rows["significant"])
    rows = rows[new | ((rows["within"] == "") & (of_note | (rows["measure"] == MEAN_RECALL)))]
    room = max(STRATIFIED_IN_TABLE // len(result.models), 3)
    return _clearest_first(rows).groupby("model").head(room)


def _clearest_first(stratified: pd.DataFrame) -> pd.DataFrame:
    order = stratified.assign(
        changes=stratified["change"] != "",
        distance=stratified["simultaneous_low"].where(
            stratified["significant"] & (stratified["change"] != "explained"),
            stratified["overall"] - stratified["simultaneous_high"],
        ),
    ).sort_values(["deciding", "changes", "significant", "distance"], ascending=False, kind="stable")
    return stratified.loc[order.index]


def settled(conclusions: Collection[Conclusion]) -> dict[str, list[Any]]:
    """For each part of the decision, by name: its row of each conclusion's ``settled``, or None."""
    pooled = {MEAN_RECALL: "average recall", FALSE_POSITIVE: "false positives"}
    parts = [
        {pooled.get(row.measure, f"“{row.expression}”"): row for row in each.settled.itertuples()}
        for each in conclusions
    ]
    return {name: [each.get(name) for each in parts] for each in parts for name in each}
