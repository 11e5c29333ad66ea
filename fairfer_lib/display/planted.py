"""The planted-bias experiment as a picture and as a table."""

from collections.abc import Sequence
from typing import Any

import altair as alt
import pandas as pd

from fairfer_lib.display.colours import GREY
from fairfer_lib.study.planted import FEW, OTHER, OWN, beside_truth

PLAIN, CIRCULAR, REPAIRED = "DiA", f"DiA, common mix ({OWN})", f"DiA, common mix ({OTHER})"
HEADLINE = (PLAIN, CIRCULAR, REPAIRED, FEW)
CAPTION = (
    "Each point is a model. A method that follows the truth rises through the crossing of the grey lines"
)


def against_truth(answers: pd.DataFrame, methods: Sequence[str] = HEADLINE) -> Any:
    """A panel for each method, on its own scale, with a point for each model."""
    rows = beside_truth(answers)
    rows = rows.loc[rows["method"].isin(methods), ["method", "encoder", "skew", "true gap", "gap"]]
    base, zero = alt.Chart(rows), {"color": GREY, "clip": False}
    series = {"field": "encoder", "type": "nominal", "title": None}
    points = base.mark_point(filled=True, size=36, opacity=0.8).encode(
        x=alt.X("true gap:Q", title="true gap in recall"),
        y=alt.Y("gap:Q", title="the method's answer"),
        tooltip=["encoder:N", "skew:Q", *(alt.Tooltip(f"{x}:Q", format="+.3f") for x in ("true gap", "gap"))],
        **dict.fromkeys(["color", "shape"] if rows["encoder"].nunique() > 1 else [], series),
    )
    lines = [base.mark_rule(**zero).transform_sample(1).encode(**{axis: alt.datum(0)}) for axis in "xy"]
    return (
        alt.layer(*lines, points)
        .properties(width=250, height=160)
        .facet(alt.Facet("method:N", sort=list(methods), title=None), columns=2)
        .resolve_scale(y="independent")
        .resolve_axis(x="independent")
    )


def worded(scores: pd.DataFrame, *, intervals: bool = True) -> pd.DataFrame:
    """A row for each method and a column for each score, as the pages quote them."""

    def words(row: pd.Series) -> str:
        if pd.isna(row["value"]):
            return "n/a"
        style = "{:.2f}" if row["score"] == "rank correlation" else "{:.0%}"
        value, low, high = (style.format(row[name]) for name in ("value", "ci_low", "ci_high"))
        return f"{value} ({low} to {high})" if intervals and pd.notna(row["ci_low"]) else value

    text = scores.assign(text=scores.apply(words, axis=1)).set_index(["method", "score"])["text"]
    return text.unstack(sort=False).rename_axis(columns=None)
