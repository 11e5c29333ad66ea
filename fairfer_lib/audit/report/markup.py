"""Charts and tables in which users' text stays text. The book and the report share these."""

import base64
import json
import subprocess
import sys
import zlib
from contextlib import suppress
from html import escape
from importlib.metadata import version
from io import BytesIO
from itertools import takewhile
from pathlib import Path
from typing import Any

import pandas as pd
from PIL import Image

from fairfer_lib._utils.files import atomic_path, cache_root

CHART_TYPE = "application/vnd.vegalite.v5+json"
WEB = Path(__file__).with_name("web")
SCRIPTS = ("fit_chart.js", "tooltips.js", "draw_charts.js", "wide_tables.js")


def chart_html(specification: dict[str, Any]) -> str:
    """A placeholder that ``chart_script`` turns into the chart."""
    data = json.dumps(specification, separators=(",", ":")).replace("<", "\\u003c")
    label = escape(specification["description"])
    return (
        f'<figure class="fairfer-chart" role="group" tabindex="0" aria-label="{label}">'
        f'<script type="application/json">{data}</script></figure>'
    )


def chart_script() -> str:
    """Vega and all that a page's charts and tables need, so that they draw and fit with no network."""
    style = json.dumps((WEB / "figures.css").read_text(encoding="utf-8"))
    ours = [(WEB / name).read_text(encoding="utf-8") for name in SCRIPTS]
    ours.append(f'addTo(document.head, "style", {{ textContent: {style} }});')
    # Top-level names would clash with Sphinx's, so each part gets a scope of its own.
    return "".join(f"(() => {{{part}\n}})();\n" for part in (_vega(), "\n".join(ours)))


def _vega() -> str:
    """Kept in the cache, because bundling takes seconds, and compressed, because that shows any damage."""
    kept = cache_root() / "scripts" / f"vega-{version('vl-convert-python')}.js.zlib"
    with suppress(OSError, zlib.error):
        return zlib.decompress(kept.read_bytes()).decode()
    bundle = converted("javascript_bundle")
    with suppress(OSError), atomic_path(kept) as partial:
        partial.write_bytes(zlib.compress(bundle))
    return bundle.decode()


def converted(function: str, **arguments: Any) -> bytes:
    """Call vl-convert in a process of its own: it stops all other threads, and aborts if short of memory."""
    program = (
        f"import json, sys, vl_convert; made = vl_convert.{function}(**json.load(sys.stdin)); "
        "sys.stdout.buffer.write(made if isinstance(made, bytes) else made.encode())"
    )
    command = [sys.executable, "-P", "-c", program]
    done = subprocess.run(command, input=json.dumps(arguments).encode(), capture_output=True)
    if done.returncode:
        lines = done.stderr.decode(errors="replace").splitlines()
        cause = next(
            (line for line in lines if "Error" in line or "Fatal" in line), f"status {done.returncode}"
        )
        raise ChildProcessError(
            f"vl-convert failed ({cause.strip('# .')}). It cannot start under a limit such as ulimit -v."
        )
    return done.stdout


def thumbnail(image: Image.Image, side: int) -> str:
    """The picture as an address that holds it, with no more than ``side`` pixels on a side."""
    small = image.convert("RGB")
    small.thumbnail((side, side))
    small.save(buffer := BytesIO(), "JPEG", quality=88)
    return f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def note_html(kind: str, lead: str = "", rest: str = "", evidence: str = "") -> str:
    """A paragraph set apart from the prose, with its lead in bold."""
    bold = f"<strong>{escape(lead)}</strong> " if lead else ""
    link = f' <a href="{escape(evidence)}">See the evidence.</a>' if evidence else ""
    return f'<p class="fairfer-{kind} mathjax_ignore">{bold}{escape(rest)}{link}</p>'


def table_html(table: pd.DataFrame, *, digits: int = 3, index: bool = False) -> str:
    """A table in which the index, or else the leading columns of words, stays in view on scrolling."""
    smallest = 10.0**-digits

    def cell(value: Any) -> str:
        if pd.isna(value):
            return "–"
        if pd.api.types.is_bool(value):
            return "yes" if value else "no"
        if pd.api.types.is_float(value):
            return (
                f"{value:.1g}"
                if 1e-12 < abs(value) < smallest / 2
                else f"{round(value, digits) + 0:.{digits}f}"
            )
        return f"{value:,}" if pd.api.types.is_integer(value) else str(value)

    with pd.option_context("display.max_colwidth", None):
        body = table.astype(object).map(cell).to_html(index=index, border=0, justify="left", sparsify=False)
    words = takewhile(lambda kind: not pd.api.types.is_numeric_dtype(kind), table.dtypes)
    keys = table.index.nlevels if index else max(len(list(words)), 1)
    return table_box(body, keys)


def table_box(table: str, keys: int) -> str:
    return f'<div class="fairfer-table mathjax_ignore" tabindex="0" data-keys="{keys}">{table}</div>'
