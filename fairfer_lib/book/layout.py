"""Turn an executed notebook into a page: charts that draw offline, folded set-up and solutions."""

from copy import deepcopy
from html import escape

from nbformat import NotebookNode
from nbformat.v4 import new_markdown_cell

from fairfer_lib.book.chapters import tagged
from fairfer_lib.book.exercises import blanked, exercise_id
from fairfer_lib.book.page import CHART_TYPE, SKIPPED
from fairfer_lib.display.markup import chart_html

WHAT_TO_SEE = "**What to see.**"
# Longer code is folded, so that a chart stays near the sentence that introduces it.
LONGEST_SHOWN = 20


def as_page(name: str, executed: NotebookNode, answers: list[str]) -> NotebookNode:
    """``answers`` are the sources of the chapter's answer cells, whether or not they were run."""
    page, cells, pending, skipped = deepcopy(executed), [], iter(answers), False
    for cell in page.cells:
        if tagged(cell, "parameters") or tagged(cell, "injected-parameters"):
            continue
        if cell.cell_type == "code":
            skipped = _prepare_outputs(cell)
        elif skipped and cell.source.startswith(WHAT_TO_SEE):
            cell.source = cell.source.partition("\n\n")[2]

        if tagged(cell, "exercise"):
            answer = next(pending)
            label = exercise_id(answer)
            title, _, text = cell.source.removeprefix("### ").partition("\n")
            blank = f"```python\n{blanked(answer)}\n```"
            cell.source = f"````{{exercise}} {title}\n:label: {label}\n\n{text}\n\n{blank}\n````"
        if tagged(cell, "answer"):
            cells.append(new_markdown_cell(f"```{{solution-start}} {label}\n:class: dropdown\n```"))
        cells.append(cell)
        if tagged(cell, "solution"):
            cells.append(new_markdown_cell("```{solution-end}\n```"))
        if tagged(cell, "setup"):
            link = (
                f'<p class="fairfer-download"><a href="{name}.ipynb" download>Download this notebook</a></p>'
            )
            cells.append(new_markdown_cell(link))
    page.cells = cells
    return page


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
    skipped = any(output.get("metadata", {}).get(SKIPPED) for output in cell.outputs)
    too_long = cell.source.count("\n") >= LONGEST_SHOWN and not tagged(cell, "answer")
    if skipped or too_long or tagged(cell, "setup"):
        cell.metadata.tags = [*cell.metadata.get("tags", ()), "hide-input"]
    return skipped
