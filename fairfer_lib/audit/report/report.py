"""The report as one HTML page that needs no other file and no network, and the tables beside it."""

import json
import logging
import re
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from datetime import date
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup, escape

from fairfer_lib import __version__
from fairfer_lib._utils.outputs import staged_output
from fairfer_lib._utils.wording import counted, sentence
from fairfer_lib.audit.measures.controls import CONTROLS
from fairfer_lib.audit.measures.inputs import PROBE_LABELS
from fairfer_lib.audit.measures.rows import stacked
from fairfer_lib.audit.report import answer, charts, export, findings, markup, misreadings, phrases, selection
from fairfer_lib.audit.report.colours import STATUSES, Palette
from fairfer_lib.audit.report.report_charts import report_charts
from fairfer_lib.audit.result import Result
from fairfer_lib.audit.stats.group_rates import FALSE_POSITIVE, MEAN_RECALL
from fairfer_lib.core.inputs import MIN_SUBJECTS
from fairfer_lib.core.table import COLUMNS
from fairfer_lib.data.tables import write_csv

FILES = ["report.html", "conclusion.json", "results.csv", "table.csv", "gaps.md", "gaps.tex"]
CONCLUSION_VERSION = 1
ADJUSTED_COLUMNS = [
    *(
        "model",
        "attribute",
        "adjusted_for",
        "within",
        "measure",
        "expression",
        "read_as",
        "reference",
        "group",
    ),
    *("overall", "estimate", "ci_low", "ci_high", "simultaneous_low", "simultaneous_high"),
    *("rate_reference", "rate_group", "n_reference", "n_group", "coverage", "significant", "change"),
]
# Named and not linked: the report travels without the book.
REPAIR_CHAPTER = "When must DiA and DEO agree?"


@contextmanager
def report_writer(out: Path, faces: bool = False) -> Iterator[Callable[[Result], None]]:
    """Yield a function that writes a result's files into ``out``, with pictures of ``faces`` if asked.

    Enter this before the result is computed. An occupied folder is then refused at once, and the charts'
    script is bundled meanwhile, on the core that idles while torch is imported.
    """
    with staged_output(out, "audit", FILES) as folder, ThreadPoolExecutor(1) as beside:
        script = beside.submit(markup.chart_script)

        def write(result: Result) -> None:
            _write_tables(result, folder)
            page = page_template().render(
                result=result, faces=faces, today=date.today(), **_charts(result, script)
            )
            (folder / "report.html").write_text(page, encoding="utf-8")

        yield write


def _write_tables(result: Result, folder: Path) -> None:
    wide = stacked({model.name: findings.wide(model.rows, result.options) for model in result.models})
    tables = {"results": wide, "table": result.table}
    if result.models[1:]:
        tables["differences"] = result.differences
    if len(result.stratified):
        tables["adjusted"] = result.stratified[ADJUSTED_COLUMNS]
    for name, table in tables.items():
        write_csv(table.assign(format_version=findings.FORMAT_VERSION), folder / f"{name}.csv")
    stored = {"format_version": CONCLUSION_VERSION, "conclusions": result.records}
    paper = export.paper_table(result)
    for name, text in {
        "conclusion.json": json.dumps(stored, indent=2, allow_nan=False) + "\n",
        "gaps.md": export.as_markdown(*paper),
        "gaps.tex": export.as_latex(*paper),
    }.items():
        (folder / name).write_text(text, encoding="utf-8")


def _charts(result: Result, script: Future[str]) -> dict[str, Any]:
    palette = Palette()
    try:
        drawn = {
            name: Markup(markup.chart_html(charts.specification(chart, text, palette)))
            for name, (chart, text) in report_charts(result).items()
        }
        return {"charts": drawn, "script": Markup(script.result()), "failure": ""}
    # Whatever goes wrong with a picture, the numbers are still worth having.
    except Exception as error:
        failure = f"The report has every result, but no charts: {error}"
        logging.getLogger(__name__).warning(failure)
        return {"charts": {}, "script": "", "failure": failure}


@cache
def page_template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(markup.WEB),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "sentence": sentence,
        "counted": counted,
        "with_options": lambda text: Markup(re.sub(r"(?<= )--[a-z-]+", r"<code>\g<0></code>", escape(text))),
        "table": lambda table, **how: Markup(markup.table_html(table, **{"digits": 4} | how)),
    }
    environment.globals |= {
        "answer": answer,
        "findings": findings,
        "phrases": phrases,
        "misreadings": misreadings,
        "selection": selection,
        "averages": (MEAN_RECALL, FALSE_POSITIVE),
        "chapter": REPAIR_CHAPTER,
        "colours": STATUSES,
        "controls": CONTROLS,
        "source_names": PROBE_LABELS,
        "min_subjects": MIN_SUBJECTS,
        "effect_columns": ["control", "variant", *COLUMNS[: COLUMNS.index("validated")]],
        "version": __version__,
    }
    return environment.get_template("report.html.jinja")
