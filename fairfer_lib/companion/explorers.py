"""Charts with controls, and t-SNE maps. The arithmetic is in the chart, so they work on a static page."""

import json
from itertools import chain
from typing import Any

import altair as alt
import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from scipy.stats import gaussian_kde

from fairfer_lib.audit.report.charts import WIDTH
from fairfer_lib.audit.report.colours import COLOURS, GREY, SHAPES
from fairfer_lib.data.labels import in_order

MAP_CELLS, FEWEST_FACES = 14, 40


def _slider(name: str, label: str, value: float, low: float = 0, high: float = 1, step: float = 0.01) -> Any:
    return alt.param(
        name=name,
        value=round(value, 2),
        bind=alt.binding_range(min=low, max=high, step=step, name=f"{label} "),
    )


def _from(name: str, start: float) -> str:
    """A slider's value. It opens at the step nearest to ``start``, which stands for ``start`` itself."""
    return f"(abs({name} - {round(start, 2)}) < 0.005 ? {start} : {name})"


def _moving_bars(bars: dict[str, tuple[str, float]], sliders: list[Any]) -> Any:
    """For each name, a bar for a formula of the sliders, on a fixed axis that reaches as far as is given.

    Each has its own axis, because rates and cosines share no scale.
    """
    panels = []
    for (name, (formula, reach)), colour in zip(bars.items(), COLOURS, strict=False):
        base = alt.Chart(pd.DataFrame({"zero": [0]})).transform_calculate(value=formula)
        scale = alt.Scale(domain=[end * (reach or 1) for end in (-1.05, 1.05)], nice=False)
        bar = base.mark_bar(color=colour, size=22).encode(x=alt.X("value:Q", scale=scale, title=name))
        label = base.mark_text(align="left", dx=8, fontSize=13).encode(
            x=alt.value("width"), text=alt.Text("value:Q", format="+.3f")
        )
        panels.append(alt.layer(bar, label).properties(width=WIDTH * 0.85, height=30))
    # Altair would hand a concatenation's parameters down to its panels.
    return alt.VConcatChart(vconcat=panels, params=[slider.param for slider in sliders])


def composition(ends: pd.DataFrame, expression: str) -> Any:
    """DiA and DEO as the first of two groups' share of the test set moves.

    ``ends`` has a row for each group: its ``images``, its recall ``rate``, and ``D``, DiA with it alone.
    """
    first, second = ends.to_dict("records")
    gap, swing = first["rate"] - second["rate"], first["D"] - second["D"]
    start = first["images"] / ends["images"].sum()
    share = _from("share", start)
    return _moving_bars(
        {
            "the composition part, magnified": (f"({share} - 0.5) * {swing}", abs(swing) / 2),
            "DiA": (f"{second['D']} + {share} * {swing}", ends["D"].abs().max()),
            "DEO": (f"{gap}", 2 * abs(gap)),
        },
        [_slider("share", f"Share of {ends.index[0]} among {expression} test faces", start)],
    )


def probe_mix(sweep: pd.DataFrame, label: str) -> Any:
    """DiA as each of two probe groups' rate of one expression moves.

    ``sweep`` has a row for each group: the ``share`` with the label, and its mean score if ``none`` or
    ``all`` of its faces had it.
    """
    levels, sliders = [], []
    for number, (name, group) in enumerate(sweep.iterrows()):
        rate = _from(f"rate{number}", group["share"])
        levels.append(f"({group['none']} + {rate} * {group['all'] - group['none']})")
        sliders.append(_slider(f"rate{number}", f"Rate of {label}, {name}", group["share"]))
    first, second = sweep[["none", "all"]].to_numpy()
    return _moving_bars(
        {"DiA at this mix": (" - ".join(levels), np.abs(first[:, None] - second).max())}, sliders
    )


def gaussian_world(strength: float, width: int) -> Any:
    """DiA and DEO for ``world`` of the chapter on heads, with every embedding's length taken as typical."""

    def mixed(weight: str, first: tuple[str, int], second: tuple[str, int], axis: int) -> str:
        one, other = (f"({z[axis]}) / sqrt(pow({z[0]}, 2) + {z[1] ** 2 + width})" for z in (first, second))
        return f"(({weight}) * {one} + (1 - ({weight})) * {other})"

    j, k = (f"{strength} + clearer / 2", 1), (f"{strength} - clearer / 2", -1)
    other_j, other_k = (f"resting / 2 - {strength}", 0), (f"-resting / 2 - {strength}", 0)
    dia = " + ".join(
        f"{mixed('share', j, k, axis)} * ({mixed('0.5 + smiles / 2', j, other_j, axis)}"
        f" - {mixed('0.5 - smiles / 2', k, other_k, axis)})"
        for axis in (0, 1)
    )
    deo = " - ".join(f"cumulativeNormal(({x} + lean * {y}) / sqrt(1 + lean * lean))" for x, y in (j, k))
    return _moving_bars(
        {"DiA": (dia, 0.05), "DEO": (deo, 0.4)},
        [
            _slider("clearer", "How much clearer j's smiles are", 0.6, -0.8, 0.8),
            _slider("share", "1. Share of j among test smiles", 0.5, 0.1, 0.9),
            _slider("smiles", "2. Probe's smile rate, j minus k", 0, -0.3, 0.3),
            _slider("resting", "3. How much happier j's other faces look", 0, -0.8, 0.8),
            _slider("lean", "4. The head's lean towards j", 0, -0.6, 0.6),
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


def separation(points: pd.DataFrame, column: str) -> float:
    """How often a point's nearest neighbour has its label: 0 by chance, and 1 always (Cohen's kappa)."""
    rows = points.dropna(subset=column)
    labels, places = rows[column].to_numpy(), rows[["x", "y"]]
    chance = (rows[column].value_counts(normalize=True) ** 2).sum()
    same = np.mean(labels == labels[KDTree(places).query(places, 2)[1][:, 1]])
    return (same - chance) / (1 - chance) if chance < 1 else 0.0


def densities(points: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """Each large group's smoothed share of a coarse grid, in which no single face can be found."""
    grid = pd.MultiIndex.from_product([range(MAP_CELLS)] * 2, names=["x", "y"]).to_frame(index=False)
    places = points[["x", "y"]]
    places = (places - places.min()) / (places.max() - places.min()) * (MAP_CELLS - 1)
    maps = [grid.assign(group="", density=0.0)[:0]]
    for column in columns:
        for name, members in places.groupby(points[column]):
            if len(members) >= FEWEST_FACES:
                density = gaussian_kde(members.T, 0.3)(grid.T)
                maps.append(
                    grid.assign(group=f"{column}: {name}", density=(density / density.max()).round(1))
                )
    return pd.concat(maps).query("density > 0")


def density_maps(rows: pd.DataFrame) -> Any:
    """A panel for each group of ``densities``."""
    scale = alt.Scale(domain=[0, MAP_CELLS], nice=False)
    return (
        alt.Chart(rows[["group", "x", "y", "density"]])
        .transform_calculate(right="datum.x + 1", top="datum.y + 1")
        .mark_rect()
        .encode(
            x=alt.X("x:Q", axis=None, scale=scale),
            y=alt.Y("y:Q", axis=None, scale=scale),
            x2="right:Q",
            y2="top:Q",
            opacity=alt.Opacity("density:Q", scale=alt.Scale(domain=[0, 1], range=[0, 1]), legend=None),
        )
        .properties(width=125, height=110)
        .facet(alt.Facet("group:N", sort=list(rows["group"].unique()), title=None), columns=4)
    )
