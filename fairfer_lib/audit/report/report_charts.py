"""The report's charts, each with its text alternative."""

from typing import Any

import altair as alt
import pandas as pd
from altair.utils.schemapi import debug_mode

from fairfer_lib._utils.limits import MAX_CLASSES
from fairfer_lib._utils.wording import counted
from fairfer_lib.audit.conclusion import NO_GAP, UNCONFIRMED
from fairfer_lib.audit.measures.accuracy import Accuracy
from fairfer_lib.audit.measures.controls import CONTROLS
from fairfer_lib.audit.measures.rows import NO_CONTROL
from fairfer_lib.audit.report import charts, findings, phrases, selection
from fairfer_lib.audit.report.colours import GREY, SHAPES, STATUSES
from fairfer_lib.audit.result import TOO_FEW, Result
from fairfer_lib.core.sample import shares

Described = tuple[Any, str]
_SHAPES = {NO_GAP: "square", UNCONFIRMED: "triangle-up", TOO_FEW: "diamond"}
# The controls that keep the audited model's scale and all of the images, and so can share its axis.
CHARTED = {NO_CONTROL: "as measured", **{name: CONTROLS[name].title for name in ("common_mix", "balanced")}}


@debug_mode(False)  # Altair would check every part against its schema, which takes most of its time.
def report_charts(result: Result) -> dict[str, Described]:
    """Those that have something to show, by name. With several models, a model's own start with its name."""
    made = {"conclusion": _conclusion(result)}
    for model in result.models:
        own = {topic.title: _effects(topic) for topic in findings.topics(model.rows, result.options)}
        for probe in model.probes:
            for name, mix in probe.counts.items() if probe.expressions_from else ():
                own[f"{name}: expressions in {probe.name}"] = _mix(mix, probe.name, name)
        own["accuracy"] = _confusion(model.accuracy)
        for name, described in own.items():
            if described:
                chart, text = described
                made[result.prefix(model) + name] = (
                    chart.properties(title=result.prefix(model) + chart.title),
                    text,
                )
    return {name: chart for name, chart in made.items() if chart}


def _conclusion(result: Result) -> Described | None:
    gaps, models = result.gaps.dropna(subset="estimate"), [model.name for model in result.models]
    if gaps.empty:
        return None
    shown, which = selection.charted(result)
    measured, confirmed = gaps["rank"].nunique(), gaps.loc[gaps["confirmed_in_any"], "rank"].nunique()
    stratified = selection.telling(result)
    parts = [stratified, *(gaps[gaps["rank"] == rank] for rank in shown)]
    gaps = pd.concat([part for part in parts if len(part)], ignore_index=True)
    numbers = {"estimate": "points", "simultaneous_low": "from", "simultaneous_high": "to"}
    rows = (gaps[list(numbers)] * 100).rename(columns=numbers)
    # Two attributes may both have a group called "other".
    rows["gap"] = [phrases.comparison(row, len(result.attributes) > 1) for row in gaps.itertuples()]
    rows = rows.join(gaps[["status", *["model"] * bool(models[1:])]])
    rows["decides"] = gaps["deciding"].map({True: "yes", False: "no"})
    present = [status for status in STATUSES if status in set(rows["status"])]
    colours = alt.Scale(domain=present, range=[STATUSES[status] for status in present])
    lanes = alt.Axis(grid=True, ticks=False, labelPadding=8, tickBand="extent")
    base = alt.Chart(rows).encode(
        y=alt.Y("gap:N", sort=list(rows["gap"].unique()), title=None, axis=lanes),
        color=alt.Color("status:N", scale=colours, title=None),
    )
    # Shapes repeat what colours say, unless they are needed for the models.
    shapes = [_SHAPES.get(each, "circle") for each in present]
    shape = alt.Shape("status:N", scale=alt.Scale(domain=present, range=shapes), title=None)
    if models[1:]:
        base = base.encode(yOffset=alt.YOffset("model:N", scale=alt.Scale(domain=models, paddingOuter=0.4)))
        legend = alt.Legend(orient="bottom", symbolFillColor=GREY)
        shape = alt.Shape("model:N", scale=alt.Scale(domain=models, range=SHAPES), title=None, legend=legend)
    axis = f"points worse off, with {result.level} intervals"
    layers = [alt.Chart(pd.DataFrame({"at": [0]})).mark_rule(color=GREY)]
    if result.tolerance:
        axis += "; dashes mark the tolerance, and a ring the gap that decides"
        limits = pd.DataFrame({"at": [-result.tolerance, result.tolerance]})
        layers.append(alt.Chart(limits).mark_rule(color=GREY, strokeDash=[4, 4]))
    layers = [layer.encode(x=alt.X("at:Q", title=axis)) for layer in layers] + [
        base.mark_rule(strokeWidth=2).encode(x=alt.X("from:Q", title=axis), x2="to:Q"),
        base.mark_point(filled=True, size=70, opacity=1).encode(
            x=alt.X("points:Q", title=axis), shape=shape, tooltip=charts.tooltips(rows)
        ),
    ]
    if gaps["deciding"].any():
        rings = base.transform_filter(alt.datum.decides == "yes").mark_point(size=300, opacity=1)
        layers.append(rings.encode(x=alt.X("points:Q", title=axis), color=alt.value(charts.INK)))
    title = f"Gaps between groups on {result.models[0].test.name}"
    if len(shown) < measured:
        title += f": {len(shown)} of the {measured:,} measured ({which})"
    if len(stratified):
        title += f", and {len(stratified)} adjusted"
    height = rows["gap"].nunique() * (14 + 12 * len(models))
    chart = alt.layer(*layers).properties(width=charts.WIDTH * 0.85, height=height, title=title)
    return (
        chart,
        f"{title}, with {counted(confirmed, 'confirmed gap')}. The tables of gaps have their values.",
    )


def _effects(topic: findings.Topic) -> Described | None:
    plain = topic.plain.dropna(subset="estimate").nlargest(charts.MAX_ROWS, "estimate").sort_index()
    if plain.empty:
        return None
    points = plain[["expression", "reference", "group"]].merge(
        topic.rows[topic.rows["control"].isin(CHARTED)]
    )
    points = points[points["ci_low"].notna() | (points["control"] == NO_CONTROL)]
    points = points.assign(comparison=charts.comparison_names, version=points["control"].map(CHARTED))
    chart = charts.dots(points, "estimate", "comparison", series="version", title="gap in cosine similarity")
    tested = topic.plain["estimate"].count()
    title = topic.title + (f", the {len(plain)} largest of {tested:,}" if len(plain) < tested else "")
    return chart.properties(title=title), f"{title}: {topic.tally}. The table that follows holds every value."


def _mix(mix: pd.DataFrame, probe: str, attribute: str) -> Described | None:
    # With more expressions than colours, the table alone can be read.
    if mix.shape[1] > len(charts.COLOURS):
        return None
    spread = shares(mix).max() - shares(mix).min()
    chart = charts.stacked_shares(mix, "share of the group's images")
    return chart.properties(title=f"Expressions in {probe}, by {attribute}"), (
        f"The mix of expressions in each {attribute} group of {probe}. The groups differ most in "
        f"{spread.idxmax()}, by {spread.max() * 100:.0f} percentage points. "
        "The table that follows has the counts."
    )


def _confusion(accuracy: Accuracy) -> Described | None:
    if not accuracy.images or accuracy.confusion.shape[1] > MAX_CLASSES:
        return None
    chart = charts.heatmap(accuracy.confusion, number_format=",d")
    return chart.properties(title="Test images by expression and prediction"), (
        f"Test images by true expression and by prediction; {accuracy.overall:.1%} are correct. "
        "The table that follows has the counts."
    )
