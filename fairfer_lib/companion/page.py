"""All that a chapter needs beside the library's public names: its study, its page and its exercises."""

import ast
import base64
import json
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from html import escape
from io import BytesIO
from typing import Any

import altair as alt
import pandas as pd
from IPython import get_ipython
from IPython.display import display

from fairfer_lib._utils.errors import InputWarning
from fairfer_lib._utils.wording import counted
from fairfer_lib.audit.report import charts, markup
from fairfer_lib.audit.report.colours import Palette
from fairfer_lib.companion import claims, explorers, london
from fairfer_lib.companion.capstone.case import Case
from fairfer_lib.companion.capstone.mystery import practice_case
from fairfer_lib.companion.checks import check
from fairfer_lib.companion.kept import as_metadata
from fairfer_lib.companion.planted import pages as planted
from fairfer_lib.companion.planted.questions import QUESTIONS
from fairfer_lib.companion.study import recorded as results
from fairfer_lib.companion.study.drawn import drawn_set
from fairfer_lib.companion.study.file import Parameters
from fairfer_lib.companion.study.run import Study
from fairfer_lib.companion.study.stored import study_for
from fairfer_lib.core.pictures import pictures_in

__all__ = [
    "QUESTIONS",
    "Case",
    "charts",
    "check",
    "claims",
    "counted",
    "drawn_set",
    "explorers",
    "london",
    "planted",
    "practice_case",
]

# The model hub's client asks for notebook widgets on import. Our progress bars are plain text.
warnings.filterwarnings("ignore", "IProgress not found")

NEEDS = {
    "labels": ("demographic labels on the test set", lambda study: study.labelled),
    "classifier": ("an attribute_classifier recipe", lambda study: study.file.attribute_classifier),
    "architectures": ("a list of architectures to train", lambda study: study.file.architectures),
    "encoders": (
        "images, and a model that can be rebuilt with random weights",
        lambda study: not study.file.test.embeddings and study.model.can_be_untrained,
    ),
    "seeds": ("a trained model with training_seeds above 1", lambda study: study.retrained()),
    "dials": (
        "drawn faces with dials, such as the study named drawn",
        lambda study: study.file.dials and study.file.training,
    ),
}

MARKS = {"Holds": "✓", "Yes": "✓", "Does not hold": "✗", "No": "✗", "Not yet": "✗"}
MARKS |= dict.fromkeys(("Holds in part", "Mixed", "In the encoder only", "In the head only"), "◐")

# The open chapter's colours, what it runs on, and the records whose origin it has stated.
_palette = Palette()
_ran_on = ""
_stated: set[str] = set()


def open_study(namespace: dict[str, Any], *, about: tuple[str, str] | None = None) -> Study:
    """Check a notebook's parameters and its study's data, and say on the page what they are.

    The notebook gets the checked values back: YAML gives it ``1e-2`` as text, and its cells need a number.

    A page whose results are not the study's, such as recorded ones on real faces, gives a title and a
    sentence as ``about``, to stand in place of the study's own.
    """
    global _palette, _ran_on
    _palette = Palette()
    _stated.clear()
    gate.install()
    gate.reset()
    names = [name for name in Parameters.model_fields if name in namespace]
    # papermill only warns of a name that it does not know, so look at the cell that it injected.
    injected = [source for source in namespace.get("In", ()) if source.startswith("# Parameters\n")]
    for node in ast.walk(ast.parse("".join(injected[-1:]))):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.append(node.id)
    values = {name: namespace[name] for name in names}
    _show_warnings_on_page()
    study = study_for(Parameters.check(values, "parameters"))
    checked = study.parameters.model_dump(include=set(values))
    namespace.update(checked)
    study.check()
    display({"text/plain": ""}, raw=True, metadata=as_metadata({}, checked))
    on_study = (
        "On drawn faces, which are no evidence about people"
        if study.file.test.drawn
        else f"In this build’s study, {study.file.title}"
    )
    _ran_on = about[0] if about else on_study
    shown = ", ".join(
        f"{name} = {value}"
        for name, value in study.parameters.shown().items()
        if name in values and not (about and name in ("study", "data"))
    )
    title, sentence = about or (f"Study: {study.file.title}", study.file.about)
    _html(
        f'<div class="fairfer-study mathjax_ignore"><strong>{escape(title)}.</strong> '
        f"{escape(sentence)}<br><small>{escape(shown)}</small></div>",
        f"{title} ({shown})",
    )
    warn_of_few_shuffles(study, len(study.attributes))
    return study


def _show_warnings_on_page() -> None:
    """Warnings about the study are for the reader. Other libraries' stay on stderr, which pages leave out."""
    otherwise, shown = warnings.showwarning, set()

    def show_warning(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> None:
        if not issubclass(category, InputWarning):
            otherwise(message, category, *place, **more)
        elif str(message) not in shown:  # A chapter may repeat one audit many times.
            shown.add(str(message))
            say("Warning.", str(message))

    warnings.showwarning = show_warning
    warnings.simplefilter("always", InputWarning)  # An earlier chapter may have had this kernel.


def warn_of_few_shuffles(study: Study, tables: int) -> None:
    """Say so if a family of that many tables could not have a finding, whatever the data."""
    smallest = study.options.smallest_p(tables)
    if smallest > study.options.alpha:
        say(
            "There are too few shuffles for this alpha, so zeros here do not mean that no gap was seen.",
            f"The smallest possible p-value is {min(smallest, 1):.2g}. Raise n_permutations.",
        )


def _html(html: str, text: str) -> None:
    display({"text/html": html, "text/plain": text}, raw=True)


def say(lead: str, rest: str = "") -> None:
    """A sentence computed by this run, with its lead in bold."""
    _html(markup.note_html("finding", lead, rest), f"{lead} {rest}")


def answer(lead: str, rest: str = "", *, simulated: str = "") -> None:
    """The chapter's closing answer as this run computed it, under the name of what it ran on."""
    for ran_on, text in (_ran_on, f"{lead} {rest}".strip()), ("In a simulation, with no faces", simulated):
        if text:
            _html(markup.note_html("answer", f"{ran_on}.", text), f"{ran_on}. {text}")


def keep(**tables: pd.DataFrame) -> None:
    """Hand these aggregates over, for ``fairfer_lib.results`` and ``fairfer record``. No index is kept."""
    display({"text/plain": ""}, raw=True, metadata=as_metadata(tables))


def recorded(name: str) -> pd.DataFrame:
    """A kept table from each recorded run, with the name of its ``data``. Says how they were made."""
    rows, made = results.recorded_table(name), results.provenance()
    rows = rows[~rows.pop("relabelled")]
    command = results.book_command(made["tables"][name], made["runs"][rows["data"].iloc[0]]["parameters"])
    _say_recorded(made, command)
    return rows


def recorded_benchmark() -> tuple[pd.DataFrame, pd.DataFrame]:
    """The answers and the scores that ``fairfer planted`` recorded. Says how they were made."""
    _say_recorded(results.provenance("planted"), "fairfer planted --small --out planted")
    return planted.recorded_answers(), results.recorded_table("planted/scores")


def _say_recorded(made: dict[str, Any], part: str) -> None:
    if made["command"] not in _stated:
        _stated.add(made["command"])
        _html(
            '<div class="fairfer-study mathjax_ignore"><strong>Recorded, not computed by this build,'
            f"</strong> by <code>{escape(made['command'])}</code> at commit {made['commit']}. "
            f"<details><summary>To redo a part</summary><code>{escape(part)}</code></details></div>",
            f"Recorded by {made['command']}",
        )


def claim(name: int | str, *rule: Callable[..., Any]) -> None:
    """The recorded evidence on a claim of the paper, or a question of ours, as the verdict quotes it."""
    row = (claims.CLAIMS[name] if isinstance(name, int) else QUESTIONS[name])(*rule)
    _html(
        f'<p class="fairfer-verdict mathjax_ignore" id="claim-{name}"><em>{escape(row.claim)}</em><br>'
        f"<strong>{escape(row.verdict)}.</strong> {escape(row.found)}<br>"
        f"<small>{escape(row.data)} {escape(row.sure)}</small></p>",
        f"{row.claim} {row.verdict}. {row.found}",
    )
    if row.evidence is not None:
        # A cell may break only before its interval or its bound, or a phone would give it a word a line.
        table(row.evidence.replace(r" (?!\(|larger)", "\N{NO-BREAK SPACE}", regex=True), index=True)


def verdicts(judges: Mapping[Any, Callable[[], claims.Verdict]]) -> None:
    """A line and a mark for each claim, with its evidence folded beneath."""
    rows = [judge() for judge in judges.values()]
    items = "".join(
        f'<details><summary><span aria-hidden="true">{MARKS.get(row.verdict.split(":")[0], "?")}</span> '
        f"{escape(row.claim)} <strong>{escape(row.verdict)}.</strong></summary>"
        f'<p><span>{escape(row.found)}</span> <a href="{escape(row.link)}">See the evidence.</a></p>'
        f"<p><small>{escape(row.data)} {escape(row.sure)}</small></p></details>"
        for row in rows
    )
    _html(
        f'<div class="fairfer-verdicts mathjax_ignore">{items}</div>',
        "\n".join(f"{row.claim} {row.verdict}. {row.found}" for row in rows),
    )


def guess(question: str, choices: Sequence[str], right: str, result: str) -> None:
    """Ask the reader to predict a result. On the site, the rest of the cell waits for their choice."""
    assert right in choices
    data = escape(json.dumps({"choices": list(choices), "right": right}))
    _html(
        f'<div class="fairfer-guess mathjax_ignore" data-guess="{data}">'
        f"<p><strong>Predict.</strong> {escape(question)}</p>"
        f"<details><summary>{escape(' / '.join(choices))}: choose, then open</summary>"
        f"<strong>{escape(right)}.</strong> {escape(result)}</details></div>",
        f"{question} {right}. {result}",
    )


def following(row: pd.Series) -> str:
    """Say which comparison the chapter follows, and return its name for captions."""
    say(
        f"We follow {row['expression']}, by {row['attribute']}: {row['reference']} (group j) minus "
        f"{row['group']} (group k), with the {row['probe']} probe.",
        "To follow another, name its expression, attribute or probe in the notebook's “comparison”.",
    )
    return f"{row['expression']}, {row['reference']} minus {row['group']}"


def bullets(items: Iterable[str]) -> None:
    items = list(items)
    _html(
        f'<ul class="mathjax_ignore">{"".join(f"<li>{escape(item)}</li>" for item in items)}</ul>',
        "\n".join(items),
    )


def table(rows: pd.DataFrame, *, digits: int = 3, index: bool = False, folded: str = "") -> None:
    """A table; ``folded`` puts it behind that summary line."""
    html = markup.table_html(rows, digits=digits, index=index)
    if folded:
        html = f'<details class="fairfer-folded"><summary>{escape(folded)}</summary>{html}</details>'
    _html(html, rows.to_string(index=index, max_rows=20))


def show(chart: Any, description: str) -> None:
    """A chart, titled with the description that also serves readers who cannot see it."""
    specification = charts.specification(chart, description, _palette)
    # Colab does not know Vega-Lite's own type, so it gets Altair's HTML, which draws from the network.
    render: Any = alt.renderers.get()
    drawn = render(specification) if "google.colab" in sys.modules else {}
    display({**drawn, markup.CHART_TYPE: specification, "text/plain": description}, raw=True)


def faces(rows: pd.DataFrame, caption: str, per_row: int = 8) -> None:
    """A strip of images for each value of the column ``caption``."""
    strips = []
    for label, members in rows.groupby(caption):
        tiles = []
        for picture in pictures_in(members.head(per_row)):
            picture.load().save(buffer := BytesIO(), "PNG")
            source = f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"
            tiles.append(
                f'<img src="{source}" width="64" height="64" alt="A drawn face: {escape(str(label))}">'
            )
        strips.append(f"<div><span>{escape(str(label))}</span>{''.join(tiles)}</div>")
    _html(f'<div class="fairfer-faces">{"".join(strips)}</div>', f"Faces by {caption}")


SKIPPED = "fairfer_skipped"
# The calls that begin, narrow and end a section. Each has a cell of its own, which pages leave out.
_MARKER = re.compile(r"^page\.(needs|needs_that|end_needs)\(", re.MULTILINE)


def marker_in(source: str) -> str | None:
    return found[1] if (found := _MARKER.search(source)) else None


def _say_not_run(needed: str, what: str = "section") -> None:
    text = f"Not run on this study: this {what} needs {needed}."
    display(
        {"text/html": markup.note_html("skipped", rest=text), "text/plain": text},
        raw=True,
        metadata={SKIPPED: True},
    )


class Gate(ast.NodeTransformer):
    """Empties the cells of a section that the study cannot run. The kernel does it, for any front end."""

    def __init__(self) -> None:
        self.lacking = self._cell_lacks = ""
        # Jupyter lets a reader go back, and names each cell: a cell stays in the section where it first ran.
        self._first_run: dict[str, str] = {}

    def reset(self) -> None:
        self.lacking = ""
        self._first_run.clear()

    def skip(self, needed: str) -> None:
        _say_not_run(needed)
        self.lacking = needed

    def install(self) -> None:
        shell = get_ipython()
        if shell and self not in shell.ast_transformers:
            shell.ast_transformers.append(self)
            shell.events.register("pre_run_cell", self._before_cell)

    def _before_cell(self, cell: Any) -> None:
        always = marker_in(cell.raw_cell) in ("needs", "end_needs") or "page.open_study(" in cell.raw_cell
        lacks = self._first_run.setdefault(cell.cell_id, self.lacking) if cell.cell_id else self.lacking
        self._cell_lacks = "" if always else lacks

    def visit_Module(self, cell: ast.Module) -> ast.Module:
        if not self._cell_lacks:
            return cell
        _say_not_run(self._cell_lacks, "cell")
        return ast.Module(body=[], type_ignores=[])


gate = Gate()


def needs(study: Study, *wanted: str) -> None:
    """Begin a section. If the study lacks something, say so, and skip the cells up to ``end_needs``.

    ``wanted`` is any of labels, classifier, architectures, encoders, seeds and dials.
    """
    gate.lacking = ""
    if lacking := " and ".join(NEEDS[need][0] for need in wanted if not NEEDS[need][1](study)):
        gate.skip(lacking)


def needs_that(condition: object, what: str) -> None:
    """Unless ``condition`` holds, say that the section needs ``what``, and skip the cells up to its end."""
    if not condition:
        gate.skip(what)


def end_needs() -> None:
    """End a section: the cells that follow run on every study."""
    gate.lacking = ""
