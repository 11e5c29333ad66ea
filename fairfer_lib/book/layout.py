"""Turn an executed notebook into a page: charts that draw offline, folded set-up and solutions."""

import base64
import re
from copy import deepcopy
from html import escape

import nbformat
from nbformat import NotebookNode
from nbformat.v4 import new_markdown_cell

from fairfer_lib._utils.errors import InputError
from fairfer_lib.book.chapters import tagged
from fairfer_lib.book.exercises import exercise_id
from fairfer_lib.book.sections import SKIPPED, marker_in
from fairfer_lib.display.markup import CHART_TYPE, chart_html

WHAT_TO_SEE = "**What to see.**"
# Longer code is folded, so that a chart stays near the sentence that introduces it.
LONGEST_SHOWN = 20


def as_page(name: str, executed: NotebookNode, download: NotebookNode) -> NotebookNode:
    """``download`` is the chapter as students get it, and has the exercises' blanks."""
    page, cells, skipped = deepcopy(executed), [], False
    blanks = (cell.source for cell in download.cells if tagged(cell, "answer"))
    for cell in _without_skipped_sections(name, page.cells):
        if tagged(cell, "parameters") or tagged(cell, "injected-parameters"):
            continue
        if cell.cell_type == "code":
            skipped = _prepare_outputs(cell)
        elif skipped and cell.source.startswith(WHAT_TO_SEE):
            cell.source = cell.source.partition("\n\n")[2]

        if tagged(cell, "exercise"):
            blank = next(blanks)
            label = exercise_id(blank)
            title, _, text = cell.source.removeprefix("### ").partition("\n")
            code = f"```python\n{blank}\n```"
            cell.source = f"````{{exercise}} {title}\n:label: {label}\n\n{text}\n\n{code}\n````"
        if tagged(cell, "answer"):
            cells.append(new_markdown_cell(f"```{{solution-start}} {label}\n:class: dropdown\n```"))
        cells.append(cell)
        if tagged(cell, "solution"):
            cells.append(new_markdown_cell("```{solution-end}\n```"))
        if tagged(cell, "setup"):
            cells.append(new_markdown_cell(_download_link(name, download)))
    page.cells = cells
    return page


def _download_link(name: str, notebook: NotebookNode) -> str:
    """The link holds the notebook, because browsers show a linked file on disk and do not download it."""
    content = base64.b64encode(nbformat.writes(notebook).encode()).decode()
    return (
        f'<p class="fairfer-download"><a href="data:application/x-ipynb+json;base64,{content}" '
        f'download="{name}.ipynb">Download this notebook</a></p>'
    )


def _without_skipped_sections(name: str, cells: list[NotebookNode]) -> list[NotebookNode]:
    """Of a section that was not run, only the reason stays, and the headings, to which other pages link."""
    kept, within, reason = [], False, ""
    for cell in cells:
        marker = marker_in(cell.source) if cell.cell_type == "code" else None
        if within and tagged(cell, "exercise"):
            raise InputError(f"chapter {name}: page.end_needs() must come before the exercises")
        if marker in ("needs", "end_needs"):
            reason = ""
        if reason:
            headings = re.findall(r"^##+ .*", cell.source, re.MULTILINE) if cell.cell_type != "code" else []
            kept += [new_markdown_cell(f"{heading}\n\n{reason}") for heading in headings]
        elif marker:
            within = marker != "end_needs"
            reason = "".join(output.data["text/html"] for output in cell.outputs if _says_skipped(output))
            kept += [new_markdown_cell(reason)] if reason else []
        else:
            kept.append(cell)
    return kept


def _says_skipped(output: NotebookNode) -> bool:
    return SKIPPED in output.get("metadata", {})


def not_run(notebook: NotebookNode) -> NotebookNode:
    """A chapter's opening, standing in for it when another was asked for."""
    page = deepcopy(notebook)
    page.cells = [
        page.cells[0],
        new_markdown_cell("*This chapter was not run: the book was built with `--only`.*"),
    ]
    return page


def _prepare_outputs(cell: NotebookNode) -> bool:
    """Returns whether the cell did nothing, for want of something in the study."""
    cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
    for output in cell.outputs:
        if specification := output.get("data", {}).get(CHART_TYPE):
            caption = f'<p class="fairfer-caption mathjax_ignore">{escape(specification["description"])}</p>'
            output.data = {"text/html": caption + chart_html(specification)}
    skipped = any(map(_says_skipped, cell.outputs))
    too_long = cell.source.count("\n") >= LONGEST_SHOWN and not tagged(cell, "answer")
    if skipped or too_long or tagged(cell, "setup"):
        cell.metadata.tags = [*cell.metadata.get("tags", ()), "hide-input"]
    return skipped
