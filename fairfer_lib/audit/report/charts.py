"""The few kinds of chart that the book and the report draw, in one theme."""

import json
import re
from collections.abc import Sequence
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from fairfer_lib.audit.report.colours import COLOURS, GREY, SHAPES, Palette
from fairfer_lib.data.labels import in_order

WIDTH = 520
MAX_ROWS = 40

# Text takes the colour of the page around it, so one drawing serves light and dark.
INK = "currentColor"
_TEXT = {
    "labelColor": INK,
    "titleColor": INK,
    "labelFontSize": 12,
    "titleFontSize": 12,
    "titleFontWeight": 500,
}
THEME: dict[str, Any] = {
    "background": "transparent",
    "font": "system-ui, sans-serif",
    "view": {"stroke": None},
    "title": {"color": INK, "subtitleColor": INK, "anchor": "start", "fontSize": 13, "fontWeight": 600},
    "axis": _TEXT | {"gridColor": "#88888830", "domainColor": GREY, "tickColor": GREY, "labelLimit": 0},
    "axisQuantitative": {"tickCount": 5, "labelSeparation": 6},
    "legend": _TEXT | {"orient": "top", "labelLimit": 0, "columns": 3, "symbolOpacity": 1},
    "header": _TEXT | {"labelFontWeight": 600},
    "mark": {"color": COLOURS[0]},
    "rule": {"color": COLOURS[0]},
    "text": {"color": INK, "fontSize": 11},
    "range": {"category": COLOURS, "symbol": SHAPES},
}
# A chart that took the wheel or a finger for itself would trap the reader who scrolls over it.
_LET_THE_PAGE_SCROLL = {
    "zoom": "wheel![event.ctrlKey]",
    "translate": "[pointerdown[event.pointerType === 'mouse'], window:pointerup] > window:pointermove!",
}
# Vega keeps labels as keys of JavaScript objects, which already have these. They get an invisible suffix.
_INHERITED = re.compile(
    r'(?<=")(constructor|__\w+__|hasOwnProperty|isPrototypeOf|propertyIsEnumerable|to(Locale)?String|valueOf)'
    r'(?=\\?")'
)
_LOOKALIKES = str.maketrans("'\".[]\\", "’”․⁅⁆⧵")


def specification(
    chart: alt.TopLevelMixin, description: str, palette: Palette | None = None
) -> dict[str, Any]:
    """The chart as Vega-Lite, themed, with ``description`` as its text alternative.

    Charts that share a ``palette`` draw a series of the same name in the same way.
    """
    with alt.data_transformers.enable("default", max_rows=None):
        themed: dict[str, Any] = chart.to_dict(validate=False) | {"config": THEME, "description": description}
    (palette or Palette()).paint(themed)
    for parameter in themed.get("params", ()):
        if parameter.get("bind") == "scales":
            parameter["select"] |= _LET_THE_PAGE_SCROLL
    return json.loads(_INHERITED.sub(r"\g<0>\\u2060", json.dumps(themed)), object_hook=_plain_fields)


def _plain_fields(part: dict[str, Any]) -> dict[str, Any]:
    """A row of data, or an encoding, in which no column's name can be read as a path."""
    if isinstance(part.get("field"), str):
        part["field"] = part["field"].translate(_LOOKALIKES)
    return {key.translate(_LOOKALIKES): value for key, value in part.items()}


def _order(data: pd.DataFrame, column: str) -> list:
    return data[column].drop_duplicates().tolist()


def _series(data: pd.DataFrame, column: str | None, *channels: str) -> dict[str, Any]:
    """Encodings that tell series apart in several ways at once, under one legend."""
    if column is None:
        return {}
    domain = _order(data, column)
    return {
        channel: {
            "field": column,
            "type": "nominal",
            "title": None,
            "scale": {"domain": domain},
        }
        for channel in channels
    }


def tooltips(data: pd.DataFrame) -> list[alt.Tooltip]:
    return [
        alt.Tooltip(field=name, type="quantitative", format=".3~g")
        if column.dtype.kind == "f"
        else alt.Tooltip(field=name, type="nominal")
        for name, column in data.items()
    ]


def _columns(data: pd.DataFrame, *names: str | None) -> pd.DataFrame:
    return data[[name for name in dict.fromkeys(names) if name in data]]


def _panels(chart: Any, data: pd.DataFrame, panel: str | None, columns: int) -> Any:
    if panel is None:
        return chart
    return chart.facet(
        alt.Facet(field=panel, type="nominal", sort=_order(data, panel), title=None), columns=columns
    )


def _size(data: pd.DataFrame, panel: str | None) -> tuple[int, int]:
    """How many panels stand side by side, and the width of each."""
    count = data[panel].nunique() if panel else 1
    columns = 2 if count == 4 else min(max(count, 1), 3)
    return columns, WIDTH // columns


def comparison_names(table: pd.DataFrame) -> pd.Series:
    return table["expression"] + ": " + table["reference"] + " − " + table["group"]


def dots(
    data: pd.DataFrame,
    x: str,
    y: str,
    *,
    series: str | None = None,
    panel: str | None = None,
    title: str | None = None,
    mark_at: float = 0,
) -> Any:
    """A row of points for each ``y``, with bars where the data have ``ci_low`` and ``ci_high``."""
    data = _columns(data, y, series, panel, x, "ci_low", "ci_high")
    columns, width = _size(data, panel)
    # With several series a row is a lane between two lines; with one, its line leads to its point.
    lanes = alt.Axis(grid=True, ticks=False, labelPadding=8, tickBand="extent" if series else "center")
    rows: dict[str, Any] = {
        "y": alt.Y(
            field=y,
            type="nominal",
            sort=_order(data, y),
            title=None,
            axis=lanes,
            scale=alt.Scale(paddingInner=0.25, paddingOuter=0.125) if series else alt.Undefined,
        )
    }
    if series:
        rows["yOffset"] = alt.YOffset(field=series, type="nominal", sort=_order(data, series))
    base = alt.Chart(data)
    value: dict[str, Any] = {"type": "quantitative", "title": title or x}
    layers = [base.mark_rule(color=GREY).transform_sample(1).encode(x=alt.datum(mark_at))]
    if "ci_low" in data:
        layers.append(
            base.mark_rule(strokeWidth=1.5).encode(
                x=alt.X(field="ci_low", **value), x2="ci_high:Q", **rows, **_series(data, series, "color")
            )
        )
    layers.append(
        base.mark_point(filled=True, size=60, opacity=0.9).encode(
            x=alt.X(field=x, **value),
            tooltip=tooltips(data),
            **rows,
            **_series(data, series, "color", "shape"),
        )
    )
    row_height = 14 + 8 * (data[series].nunique() if series else 1)
    chart = alt.layer(*layers).properties(width=width * 0.85, height=row_height * max(data[y].nunique(), 1))
    return _panels(chart, data, panel, columns)


def versions(tables: pd.DataFrame) -> Any:
    """The same comparisons of DiA in several versions, which the first level of the index names."""
    rows = tables.assign(comparison=comparison_names, version=tables.index.get_level_values(0))
    return dots(rows.reset_index(drop=True), "estimate", "comparison", series="version", title="DiA")


def lines(
    data: pd.DataFrame,
    x: str,
    y: str,
    *,
    series: str | None = None,
    panel: str | None = None,
    title: str | None = None,
    mark_at: float | None = None,
    log_x: bool = False,
) -> Any:
    """Lines that differ in colour, dash and marker."""
    data = _columns(data, series, panel, x, y)
    columns, width = _size(data, panel)
    few_values = (
        sorted(_order(data, x)) if data[x].nunique() <= 7 and (log_x or data[x].min() >= 0) else alt.Undefined
    )
    base = alt.Chart(data)
    placed = base.encode(
        x=alt.X(
            field=x,
            type="quantitative",
            title=x,
            scale=alt.Scale(type="log", nice=False, padding=8)
            if log_x
            else alt.Scale(zero=False, nice=False, padding=8),
            axis=alt.Axis(values=few_values, format=",.4~f", labelOverlap=True, tickCount=8),
        ),
        y=alt.Y(field=y, type="quantitative", title=title or y),
    )
    layers = [
        placed.mark_line().encode(**_series(data, series, "color", "strokeDash")),
        placed.mark_point(filled=True, size=50, opacity=1).encode(
            tooltip=tooltips(data), **_series(data, series, "color", "shape")
        ),
    ]
    if mark_at is not None:
        layers.insert(0, base.mark_rule(color=GREY).transform_sample(1).encode(y=alt.datum(mark_at)))
    return _panels(
        alt.layer(*layers).properties(width=width, height=240 if columns == 1 else 180), data, panel, columns
    )


def heatmap(matrix: pd.DataFrame, *, number_format: str = ".2f") -> Any:
    """A matrix with its numbers written in, shaded by size. The index and the columns give the titles."""
    cells = matrix.rename_axis(index="row", columns="column").stack().rename("value").reset_index()
    base = alt.Chart(cells.dropna()).encode(
        x=alt.X(
            "column:N", sort=list(matrix.columns), title=matrix.columns.name, axis=alt.Axis(labelAngle=-35)
        ),
        y=alt.Y("row:N", sort=list(matrix.index), title=matrix.index.name),
    )
    shading = alt.Opacity("value:Q", scale=alt.Scale(range=[0.04, 0.7], zero=False), legend=None)
    return alt.layer(
        base.mark_rect().encode(opacity=shading),
        base.mark_text().encode(text=alt.Text("value:Q", format=number_format)),
    ).properties(width=alt.Step(54), height=alt.Step(26))


def gap_grid(table: pd.DataFrame, panel: str) -> Any:
    """One attribute's result tables side by side: a star on each reference, and each validated gap.

    Shading is relative to the panel's own largest gap, because rates and cosines share no scale.
    """
    keys = [panel, "expression", "group"]
    stars = table.dropna(subset="estimate").drop_duplicates([panel, "expression"])
    size = table["validated"] / table.groupby(panel)["validated"].transform("max")
    text = table["validated"].map(
        lambda gap: "n/a" if np.isnan(gap) else f"{gap:.3f}".lstrip("0") if gap else "·"
    )
    cells = pd.concat(
        [
            table[keys].assign(text=text, size=size.fillna(0)),
            stars.assign(group=stars["reference"])[keys].assign(text="★", size=0.0),
        ]
    )
    groups = in_order(cells["group"])
    base = alt.Chart(cells).encode(
        x=alt.X("group:N", sort=groups, title=None, axis=alt.Axis(labelAngle=-40)),
        y=alt.Y("expression:N", title=None),
    )
    shading = alt.Opacity("size:Q", scale=alt.Scale(domain=[0, 1], range=[0.05, 0.7]), legend=None)
    step = max(36, 160 // len(groups))
    layers = alt.layer(base.mark_rect().encode(opacity=shading), base.mark_text().encode(text="text:N"))
    return _panels(
        layers.properties(width=alt.Step(step), height=alt.Step(22)),
        cells,
        panel,
        max(1, 570 // (step * len(groups))),
    ).resolve_axis(x="independent")


def stacked_shares(counts: pd.DataFrame, title: str) -> Any:
    """One bar for each row of ``counts``, divided among its columns."""
    cells = counts.rename_axis(index="row", columns="part").stack().rename("count").reset_index()
    cells["position"] = cells["part"].map({name: position for position, name in enumerate(counts.columns)})
    return (
        alt.Chart(cells)
        .mark_bar(stroke="#ffffff", strokeWidth=0.6)
        .encode(
            x=alt.X("count:Q", stack="normalize", title=title),
            y=alt.Y("row:N", sort=list(counts.index), title=None),
            order="position:Q",
            tooltip=["row:N", "part:N", "count:Q"],
            **_series(cells, "part", "color"),
        )
        .properties(width=WIDTH * 0.9, height=alt.Step(22))
    )


def histogram(values: Sequence[float] | np.ndarray, marks: dict[str, float], title: str) -> Any:
    """A distribution, binned here to keep the page small, with named values marked on it."""
    counts, edges = np.histogram(values, bins=45)
    bars = pd.DataFrame({"from": edges[:-1], "to": edges[1:], "shuffles": counts})
    named = pd.DataFrame({"name": list(marks), "value": list(marks.values())})
    return alt.layer(
        alt.Chart(bars)
        .mark_rect(color=GREY, opacity=0.6)
        .encode(x=alt.X("from:Q", title=title), x2="to:Q", y="shuffles:Q", y2=alt.datum(0)),
        alt.Chart(named)
        .mark_rule(strokeWidth=2.5)
        .encode(x="value:Q", **_series(named, "name", "color", "strokeDash")),
    ).properties(width=WIDTH, height=190)


def scatter(data: pd.DataFrame, x: str, y: str, series: str) -> Any:
    """Points told apart by colour and shape."""
    return (
        alt.Chart(data)
        .mark_point(filled=True, size=45, opacity=0.8)
        .encode(
            x=alt.X(field=x, type="quantitative", title=x, scale=alt.Scale(zero=False, padding=12)),
            y=alt.Y(field=y, type="quantitative", title=y),
            tooltip=tooltips(data),
            **_series(data, series, "color", "shape"),
        )
        .properties(width=WIDTH, height=300)
    )
