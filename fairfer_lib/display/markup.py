"""Charts, tables and CSV in which users' text stays text. The book and the report share these."""

import json
import re
from html import escape
from pathlib import Path
from typing import Any

import pandas as pd
import vl_convert

CHART_LOADER = Path(__file__).with_name("draw_charts.js")


def chart_html(specification: dict[str, Any]) -> str:
    """A placeholder that ``chart_script`` turns into the chart."""
    data = json.dumps(specification, separators=(",", ":")).replace("<", "\\u003c")
    label = escape(specification["description"])
    return (
        f'<figure class="fairfer-chart" role="group" tabindex="0" aria-label="{label}">'
        f'<script type="application/json">{data}</script></figure>'
    )


def chart_script() -> str:
    """Vega and our loader, so that charts draw with no network."""
    # The bundle's top-level names would clash with Sphinx's, so it gets a scope of its own.
    return f"(() => {{{vl_convert.javascript_bundle()}\n}})();\n{CHART_LOADER.read_text(encoding='utf-8')}"


def table_html(table: pd.DataFrame, *, digits: int = 3, index: bool = False) -> str:
    smallest = 10.0**-digits

    def cell(value: Any) -> str:
        if pd.isna(value):
            return "–"
        if pd.api.types.is_bool(value):
            return "yes" if value else "no"
        if pd.api.types.is_float(value):
            return (
                f"{value:.1e}"
                if 1e-12 < abs(value) < smallest / 2
                else f"{round(value, digits) + 0:.{digits}f}"
            )
        return f"{value:,}" if pd.api.types.is_integer(value) else str(value)

    with pd.option_context("display.max_colwidth", None):
        body = table.astype(object).map(cell).to_html(index=index, border=0, justify="left")
    return f'<div class="fairfer-table mathjax_ignore" tabindex="0">{body}</div>'


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write CSV, with an apostrophe before any text that a spreadsheet would run as a formula."""

    def guarded(value: Any) -> Any:
        return f"'{value}" if isinstance(value, str) and re.match(r"[=+\-@\t\r]", value) else value

    text = table.select_dtypes(exclude=["number", "bool"]).columns
    table.assign(**{name: table[name].map(guarded) for name in text}).to_csv(
        path, index=False, lineterminator="\n"
    )
