"""Charts and tables for a paper."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.files import atomic_path
from fairfer_lib._utils.wording import counted, listed, sentence
from fairfer_lib.audit.report import charts, markup, selection
from fairfer_lib.audit.report.phrases import interval, points, rate, where
from fairfer_lib.audit.result import GAP, Result
from fairfer_lib.audit.stats import agreement
from fairfer_lib.audit.stats.group_rates import FALSE_POSITIVE, MEAN_RECALL, RECALL

_FORMATS: dict[str, dict[str, int]] = {"pdf": {}, "svg": {}, "png": {"scale": 3}}
MODELS_IN_A_COLUMN = 3
_MARKS = {
    "†": "Confirmed against another group.",
    "‡": "The gap that decides.",
    "§": "Not confirmed, as the better-off group is too small.",
    "¶": "Not confirmed, as another measure was chosen to decide.",
}
_ABOUT_DIA = (
    "DiA is in hundredths of a cosine, and its n counts the second group's probe faces. **Significant by the "
    "audit's rule. DiA's intervals are not corrected, and it confirms no gap in recall."
)
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#{}"}
    # Brackets and stars would be read as options of the \\ that ends the row above.
    | {character: f"{{{character}}}" for character in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "_": r"\_\allowbreak{}",
        "†": r"\dag{}",
        "‡": r"\ddag{}",
        "§": r"\S{}",
        "¶": r"\P{}",
        "−": "$-$",
        "±": r"$\pm$",
        "≤": r"$\le$",
        "≥": r"$\ge$",
    }
)


def save_chart(chart: Any, path: str | Path) -> None:
    """Write a chart in the book's theme, black on white.

    Parameters
    ----------
    chart : Altair chart
        Such as one of ``Audit.charts()``.
    path : path
        Its ending chooses the format: .pdf, .svg or .png.

    Examples
    --------
    >>> import altair as alt, tempfile
    >>> chart = alt.Chart(pd.DataFrame({"gap": [7]}), title="Gaps by coat").mark_point().encode(x="gap")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save_chart(chart, Path(folder, "gaps.svg"))
    ...     b"Gaps by coat" in Path(folder, "gaps.svg").read_bytes()
    True
    """
    path = Path(path).expanduser()
    if (kind := path.suffix[1:].lower()) not in _FORMATS:
        raise InputError(f"{path}: a chart's file name must end in .pdf, .svg or .png")
    theme = json.loads(json.dumps(charts.THEME).replace(charts.INK, "#000000"))
    theme |= {"background": "#ffffff", "font": "sans-serif"}
    specification = charts.specification(chart, path.stem) | {"config": theme}
    content = markup.converted(f"vegalite_to_{kind}", vl_spec=specification, **_FORMATS[kind])
    with atomic_path(path) as partial:
        partial.write_bytes(content)


def paper_table(result: Result) -> tuple[list[list[str]], str]:
    """Rows of cells, of which the first names the columns and a row of one is a heading; and a note.

    It has every recall, and the other rates in which a gap is confirmed or decides.
    A rate with another attribute held the same is there if that decides, or changes the story.
    DiA comes last.
    """
    models, several = result.models, len(result.models) > 1
    columns = [model.name for model in models] if several else ["Rate", f"Gap ({result.level} interval)"]
    accuracy = [points(each.accuracy.overall, 1) if each.accuracy.images else "–" for each in models]
    scored = max(model.accuracy.images for model in models)
    rows = [["", "n", *columns], ["Accuracy", f"{scored:,}", *accuracy, *[""] * (not several)]]
    averages = False
    for pairs in _rates(result):
        first = next(pairs.itertuples())
        heading = f"{sentence(first.attribute)}: {rate(first)}, {where(first)}".removesuffix(", ")
        rows += [[heading], *_groups(pairs, result)]
        averages |= first.measure in (MEAN_RECALL, FALSE_POSITIVE)
    cells = "Rates in per cent and, in brackets, gaps" if several else "Rates are in per cent, and gaps"
    note = (
        f"{cells} in points: how much worse off a group is than the reference. n counts labelled faces. "
        f"*Confirmed at {result.options.alpha:g}, corrected for all comparisons"
        + ("." if several else ", as the intervals are.")
    )
    marks = "".join(cell for row in rows[1:] for cell in row[2:])
    legend = [f"{mark}{meaning}" for mark, meaning in _MARKS.items() if mark in marks]
    dia = list(_dia_rows(result))
    return rows + dia, " ".join([note, *legend, *_weighting(result, averages), *[_ABOUT_DIA] * bool(dia)])


def _dia_rows(result: Result) -> Iterator[list[str]]:
    """The first model's pairs of groups. Another model's DiA is negative where it has them the other way."""
    tables = [model.measures.available_rows("dia").dropna(subset="estimate") for model in result.models]
    for (probe, attribute), pairs in tables[0].groupby(["probe", "attribute"], sort=False):
        columns = []
        for own in (table[table["probe"] == probe] for table in tables):
            gaps = agreement.along(own, pairs).map(lambda gap: "–" if pd.isna(gap) else points(gap, 2))
            columns.append(gaps + agreement.found(own, pairs).map(lambda found: "**" if found else ""))
        if len(tables) == 1:
            limits = [f" ({interval(row.ci_low, row.ci_high, 2)})" for row in pairs.itertuples()]
            columns = [pd.Series("", pairs.index), columns[0] + limits]
        yield [f"{sentence(attribute)}: DiA with the probe {probe}"]
        for row, *cells in zip(pairs.itertuples(), *columns, strict=True):
            yield [f"{row.expression}: {row.reference} − {row.group}", f"{row.n_group:,.0f}", *cells]


def _rates(result: Result) -> Iterator[pd.DataFrame]:
    """For each rate in the table, every model's pairs of groups."""
    rates = result.pairs.groupby(GAP[:-2], sort=False).ngroup()
    recall = (result.pairs["measure"] == RECALL) & result.pairs["estimate"].notna()
    wanted = rates[recall | result.pairs["significant"] | result.pairs["deciding"]]
    for number in sorted(set(wanted)):
        yield result.pairs[rates == number]
    key = [*GAP[:-2], "adjusted_for", "within"]
    for _, row in selection.telling(result)[key].drop_duplicates().iterrows():
        tables = [
            model.conclusion(row["attribute"]).stratified.assign(model=model.name) for model in result.models
        ]
        pairs = pd.concat([table for table in tables if len(table)])
        yield pairs[(pairs[key] == row).all(axis=1)]


def _weighting(result: Result, averages: bool) -> Iterator[str]:
    """Why n does not give a rate, or its interval."""
    first = result.models[0]
    if weighted := [name for name in result.attributes if first.is_weighted(name)]:
        yield f"Rates by {listed(weighted)} are weighted back from the labelled faces to all."
    if averages:
        yield "A rate over several expressions gives each the same weight."
    if selection.telling(result)["within"].eq("").any():
        yield "A rate at a common mix is weighted to that mix."
    if first.test.subjects < first.test.images:
        yield f"The tests allow for the faces being of {counted(first.test.subjects, 'subject')}."


def _groups(pairs: pd.DataFrame, result: Result) -> Iterator[list[str]]:
    """One rate's rows. The reference is the group that is best off on average over the models.

    A gap that decides against another group has a row of its own.
    """
    eligible = pairs[pairs["eligible"] | pairs["significant"]].dropna(subset="estimate")
    reference = (eligible if len(eligible) else pairs).groupby("reference")["estimate"].mean().idxmax()
    pair = {(row.model, row.reference, row.group): row for row in pairs.itertuples()}
    rates = pairs.groupby(["model", "group"])["rate_group"].first()
    worse_off = {(model, group) for (model, _, group), row in pair.items() if row.significant}
    several = len(result.models) > 1

    def marks(model: str, group: str, than: str) -> str:
        row = pair.get((model, than, group))
        if row and (row.significant or pair[model, group, than].significant):
            mark = "*"
        elif row and not several and (row.simultaneous_low > 0 or row.simultaneous_high < 0):
            mark = "§" if result.options.decide_on in (None, row.measure) else "¶"
        else:
            mark = "†" * ((model, group) in worse_off)
        return mark + "‡" * bool(row and row.deciding)

    def cells(model: str, group: str, than: str) -> list[str]:
        if pd.isna(level := rates.get((model, group))):
            return ["–"] * (1 if several else 2)
        row = pair.get((model, than, group))
        if row and pd.notna(row.estimate):
            gap, limits = (
                points(row.estimate, 1),
                f" ({interval(row.simultaneous_low, row.simultaneous_high, 1)})",
            )
        else:
            gap, limits = "ref." if group == than else "–", ""
        gap += marks(model, group, than)
        return [f"{points(level, 1)} ({gap})"] if several else [points(level, 1), gap + limits]

    counts = pairs.groupby("group")["n_group"].max()
    compared = [(group, reference) for group in pairs["reference"].unique()]
    compared += pairs.loc[pairs["deciding"], ["group", "reference"]].itertuples(index=False, name=None)
    for group, than in dict.fromkeys(compared):
        name = group if than == reference else f"{group} against {than}"
        yield [name, f"{counts[group]:,.0f}", *(c for m in result.models for c in cells(m.name, group, than))]


def as_latex(rows: list[list[str]], note: str) -> str:
    """As wide as the column that it is put in, and continued underneath if need be. It needs booktabs."""

    def text(cell: str) -> str:
        return " ".join(cell.split()).translate(_LATEX)

    lines = [r"\begingroup\footnotesize\setlength{\tabcolsep}{1.5pt}\setlength{\parindent}{0pt}"]
    for start in range(2, len(rows[0]), MODELS_IN_A_COLUMN):
        head, *body = ([*map(text, row[:2] + row[start : start + MODELS_IN_A_COLUMN])] for row in rows)
        head[2:] = [rf"\parbox[b]{{0.2\columnwidth}}{{\raggedleft {name}}}" for name in head[2:]]
        columns = rf"@{{\extracolsep{{\fill}}}}p{{0.2\columnwidth}}{'r' * (len(head) - 1)}@{{}}"
        lines += [rf"\begin{{tabular*}}{{\columnwidth}}{{{columns}}}", r"\toprule"]
        lines += [" & ".join(head) + r" \\", r"\midrule"]
        # A heading takes no width from the columns.
        across = rf"\addlinespace\multicolumn{{{len(head)}}}{{@{{}}l}}{{\rlap{{\parbox[t]{{\columnwidth}}"
        for label, *cells in body:
            heading = rf"{across}{{\itshape {label}\strut}}}}}}"
            lines.append((" & ".join([rf"\raggedright {label}", *cells]) if cells else heading) + r" \\")
        lines += [r"\bottomrule", r"\end{tabular*}\par\smallskip"]
    return "\n".join([*lines, rf"\raggedright {text(note)}\par\endgroup", ""])


def as_markdown(rows: list[list[str]], note: str) -> str:
    """A pipe table, with its headings in bold."""

    def text(cell: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", " ".join(cell.split()))

    head, *body = ([*map(text, row)] for row in rows)
    body = [row if row[1:] else [f"**{row[0]}**", *[""] * len(head[1:])] for row in body]
    rule = ["---", *["--:"] * len(head[1:])]
    return "".join(f"| {' | '.join(row)} |\n" for row in [head, rule, *body]) + f"\n{text(note)}\n"
