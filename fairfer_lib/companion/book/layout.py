"""Turn an executed notebook into a page: charts that draw offline, folded set-up and solutions."""

import re
from collections.abc import Iterable
from copy import deepcopy
from html import escape

from nbformat import NotebookNode
from nbformat.v4 import new_markdown_cell

from fairfer_lib._utils.errors import InputError
from fairfer_lib.audit.report.markup import CHART_TYPE, chart_html, table_box
from fairfer_lib.companion import kept
from fairfer_lib.companion.book.chapters import tagged
from fairfer_lib.companion.book.exercises import exercise_id
from fairfer_lib.companion.page import SKIPPED, marker_in

WHAT_TO_SEE = "**What to see.**"
# Longer code is folded, so that a chart stays near the sentence that introduces it.
LONGEST_SHOWN = 20


def as_page(name: str, executed: NotebookNode, download: NotebookNode, running: str) -> NotebookNode:
    """``download`` is the students' notebook, with the exercises' blanks. ``running`` says how to run it."""
    page, cells, skipped = deepcopy(executed), [], False
    blanks = (cell.source for cell in download.cells if tagged(cell, "answer"))
    for cell in _without_skipped_sections(name, page.cells):
        if tagged(cell, "parameters") or tagged(cell, "injected-parameters"):
            continue
        if cell.cell_type == "code":
            skipped = _prepare_outputs(cell)
        elif skipped and cell.source.startswith(WHAT_TO_SEE):
            cell.source = cell.source.partition("\n\n")[2]

        if tagged(cell, "finding"):
            cell.source = f"```{{container}} fairfer-recorded\n{cell.source}\n```"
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
            cells.append(new_markdown_cell(running))
    page.cells = cells
    return page


def _without_skipped_sections(name: str, cells: list[NotebookNode]) -> list[NotebookNode]:
    """Of a section that was not run, only the reason and the headings stay."""
    kept, within, reason = [], False, ""
    for cell in cells:
        marker = marker_in(cell.source) if cell.cell_type == "code" else None
        if within and tagged(cell, "exercise"):
            raise InputError(f"chapter {name}: page.end_needs() must come before the exercises")
        if marker in ("needs", "end_needs"):
            reason = ""
        if reason:
            kept += _headings(cell, reason)
        elif marker:
            within = marker != "end_needs"
            reason = "".join(output.data["text/html"] for output in cell.outputs if _says_skipped(output))
            kept += [new_markdown_cell(reason)] if reason else []
        else:
            kept.append(cell)
    return kept


def _headings(cell: NotebookNode, reason: str) -> list[NotebookNode]:
    """Other pages link to a section's heading, so it stays, above the reason why the section is empty."""
    if cell.cell_type == "code" or tagged(cell, "exercise"):
        return []
    return [new_markdown_cell(f"{each}\n\n{reason}") for each in re.findall(r"(?m)^##+ .*", cell.source)]


def _says_skipped(output: NotebookNode) -> bool:
    return SKIPPED in output.get("metadata", {})


def not_run(notebook: NotebookNode) -> NotebookNode:
    """A chapter's opening, standing in for it when another was asked for."""
    page = deepcopy(notebook)
    opening, *rest = page.cells
    page.cells = [opening, new_markdown_cell("*This chapter was not run: the book was built with `--only`.*")]
    page.cells += [heading for cell in rest for heading in _headings(cell, "*Not run.*")]
    return page


def is_folded(cell: NotebookNode) -> bool:
    """Whether a page shows this cell's code only on request."""
    too_long = cell.source.count("\n") >= LONGEST_SHOWN and not tagged(cell, "answer")
    return too_long or tagged(cell, "setup") or tagged(cell, "hide-input")


def _prepare_outputs(cell: NotebookNode) -> bool:
    """Returns whether the cell did nothing, for want of something in the study."""
    # Kept tables and parameters are not for a public page, whose source can be downloaded.
    cell.outputs = _with_prints_joined(
        output
        for output in cell.outputs
        if output.get("name") != "stderr" and kept.KEY not in output.get("metadata", {})
    )
    for output in cell.outputs:
        if specification := output.get("data", {}).get(CHART_TYPE):
            caption = f'<p class="fairfer-caption mathjax_ignore">{escape(specification["description"])}</p>'
            output.data = {"text/html": caption + chart_html(specification)}
        elif 'class="dataframe"' in (html := output.get("data", {}).get("text/html", "")):
            output.data["text/html"] = _as_our_table(html)
        elif html:  # In Jupyter, links go to notebooks.
            output.data["text/html"] = re.sub(r'(<a href="\w+)\.ipynb', r"\1.html", html)
    skipped = any(map(_says_skipped, cell.outputs))
    if skipped or is_folded(cell):
        cell.metadata.tags = [*cell.metadata.get("tags", ()), "hide-input"]
    return skipped


def _with_prints_joined(outputs: Iterable[NotebookNode]) -> list[NotebookNode]:
    """A kernel sends printed text in pieces, by the clock, and each would get a box of its own."""
    joined: list[NotebookNode] = []
    for output in outputs:
        if joined and joined[-1].output_type == output.output_type == "stream":
            joined[-1].text += output.text
        else:
            joined.append(output)
    return joined


def _as_our_table(html: str) -> str:
    """pandas' own drawing of a table, in a box that scrolls and keeps the index in view."""
    if "fairfer-table" in html:
        return html
    first_row = html.partition("<tbody>")[2].partition("</tr>")[0]
    return table_box(html[html.index("<table") : html.rindex("</div>")], keys=first_row.count("<th"))
