"""Charts with sliders. The arithmetic is in the chart, so they work on a static page."""

import json
from itertools import chain
from typing import Any

import altair as alt
import pandas as pd

from fairfer_lib.data.labels import in_order
from fairfer_lib.display.charts import WIDTH
from fairfer_lib.display.colours import COLOURS, GREY, SHAPES


def _slider(name: str, label: str, value: float, low: float = 0, high: float = 1, step: float = 0.01) -> Any:
    return alt.param(
        name=name,
        value=round(value, 2),
        bind=alt.binding_range(min=low, max=high, step=step, name=f"{label} "),
    )


def _moving_bars(formulas: dict[str, str], reach: float, sliders: list[Any]) -> Any:
    """A bar for each formula of the sliders, on a fixed axis."""
    formula = "[" + ", ".join(formulas.values()) + "][datum.position]"
    base = (
        alt.Chart(pd.DataFrame({"name": list(formulas), "position": range(len(formulas))}))
        .transform_calculate(value=formula)
        .encode(y=alt.Y("name:N", sort=list(formulas), title=None))
    )
    scale = alt.Scale(domain=[-reach * 1.05, reach * 1.05])
    bars = base.mark_bar().encode(
        x=alt.X("value:Q", scale=scale, title="gap"), color=alt.Color("name:N", legend=None)
    )
    labels = base.mark_text(align="left", dx=8, fontSize=13).encode(
        x=alt.value("width"), text=alt.Text("value:Q", format="+.3f")
    )
    return alt.layer(bars, labels).add_params(*sliders).properties(width=WIDTH * 0.75, height=alt.Step(34))


def composition(ends: pd.DataFrame) -> Any:
    """DiA and DEO as the first of two groups' share of the test set moves; see ``composition_sweep``."""
    first, second = ends.to_dict("records")
    gap = first["rate"] - second["rate"]
    return _moving_bars(
        {"DiA": f"share * {first['DiA']} + (1 - share) * {second['DiA']}", "DEO": f"{gap}"},
        max(ends["DiA"].abs().max(), abs(gap)),
        [
            _slider(
                "share",
                f"Share of {first['group']} among {first['expression']} test faces",
                first["images"] / ends["images"].sum(),
            )
        ],
    )


def probe_mix(sweep: pd.DataFrame) -> Any:
    """DiA as each of two probe groups' rate of one expression moves; see ``probe_sweep``."""
    groups = sweep.to_dict("records")
    levels = [
        f"({group['none']} + rate{side} * {group['all'] - group['none']})"
        for side, group in enumerate(groups)
    ]
    return _moving_bars(
        {"DiA at this mix": " - ".join(levels)},
        (sweep["all"] - sweep["none"]).abs().max(),
        [
            _slider(f"rate{side}", f"Rate of {group['shown']}, {group['group']}", group["share"])
            for side, group in enumerate(groups)
        ],
    )


def significance(table: pd.DataFrame, alpha: float, rule: str) -> Any:
    """Every comparison by size and p-value, under a chosen alpha and rule."""
    rules = alt.param(
        name="rule", value=rule, bind=alt.binding_radio(options=["corrected", "paper"], name="Rule ")
    )
    level = alt.param(
        name="alpha",
        value=alpha,
        bind=alt.binding_range(min=0.001, max=max(0.2, alpha), step=0.001, name="Alpha "),
    )
    rows = table.dropna(subset="estimate")[
        ["attribute", "expression", "reference", "group", "estimate", "p_paper", "p_corrected"]
    ]
    base = alt.Chart(rows).transform_calculate(
        p="rule == 'paper' ? datum.p_paper : datum.p_corrected",
        decision="datum.p <= alpha ? 'significant' : 'set to zero'",
        cut="alpha",
    )
    y: dict[str, Any] = {
        "scale": alt.Scale(type="log", domain=[min(rows["p_paper"].min(), 0.001) / 2, 1]),
        "title": "p-value",
        "axis": alt.Axis(format="~g"),
    }
    decisions = ["significant", "set to zero"]
    points = base.mark_point(filled=True, size=60).encode(
        x=alt.X("estimate:Q"),
        y=alt.Y("p:Q", **y),
        color=alt.Color(
            "decision:N", scale=alt.Scale(domain=decisions, range=[COLOURS[0], GREY]), title=None
        ),
        shape=alt.Shape("decision:N", scale=alt.Scale(domain=decisions, range=SHAPES[:2]), title=None),
        tooltip=["attribute:N", "expression:N", "reference:N", "group:N", alt.Tooltip("p:Q", format=".3~g")],
    )
    line = base.transform_sample(1).mark_rule(color=COLOURS[1], strokeWidth=2).encode(y=alt.Y("cut:Q", **y))
    count = (
        base.transform_calculate(hit="datum.p <= alpha ? 1 : 0")
        .transform_aggregate(found="sum(hit)")
        .transform_calculate(text=f"datum.found + ' of {len(rows)} significant'")
        .mark_text(align="right", baseline="top", fontSize=13)
        .encode(x=alt.value("width"), y=alt.value(4), text="text:N")
    )
    return alt.layer(points, line, count).add_params(level, rules).properties(width=WIDTH, height=260)


def embedding_map(points: pd.DataFrame, columns: list[str]) -> Any:
    """Points at ``x`` and ``y`` that can be coloured by any of ``columns``, panned and zoomed."""
    # Columns are renamed because Vega reads dots and brackets in a field's name as a path.
    fields = {name: f"label{position}" for position, name in enumerate(columns)}
    rows = (
        points[columns]
        .astype(object)
        .fillna("no label")
        .astype(str)
        .rename(columns=fields)
        .assign(x=points["x"].round(1), y=points["y"].round(1))
    )
    choice = alt.param(
        name="colouring",
        value="label0",
        bind=alt.binding_select(options=list(fields.values()), labels=columns, name="Colour by "),
    )
    # One scale has every colouring's groups, so that each keeps its colour; the legend lists those in use.
    groups = {field: in_order(rows[field]) for field in fields.values()}
    series: dict[str, Any] = {
        "title": None,
        "scale": alt.Scale(domain=list(dict.fromkeys(chain(*groups.values())))),
        "legend": alt.Legend(values=alt.ExprRef(f"{json.dumps(groups)}[colouring]")),
    }
    return (
        alt.Chart(rows)
        .transform_calculate(label="datum[colouring]")
        .mark_point(filled=True, size=24, opacity=0.8)
        .encode(
            x=alt.X("x:Q", axis=None),
            y=alt.Y("y:Q", axis=None),
            color=alt.Color("label:N", **series),
            shape=alt.Shape("label:N", **series),
            tooltip=[alt.Tooltip(field=field, type="nominal", title=name) for name, field in fields.items()],
        )
        .add_params(choice, alt.selection_interval(name="view", bind="scales"))
        .properties(width=WIDTH * 1.1, height=400)
    )
