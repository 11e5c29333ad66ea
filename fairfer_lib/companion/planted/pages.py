"""The benchmark as the book's pages read it: its record, its tables and its charts."""

from collections.abc import Sequence
from typing import Any

import altair as alt
import pandas as pd

from fairfer_lib.audit.report import charts
from fairfer_lib.audit.report.colours import GREY
from fairfer_lib.companion import RECORDED
from fairfer_lib.companion.planted import scoring
from fairfer_lib.companion.planted.benchmark import Benchmark
from fairfer_lib.companion.planted.design import drawn_families
from fairfer_lib.companion.planted.family import Family
from fairfer_lib.companion.planted.methods import BUILT_IN, DIA, FEW, PSEUDO, THROUGH_HEAD
from fairfer_lib.companion.planted.methods import CHECKS as CHECKS
from fairfer_lib.companion.planted.scoring import ALARMS, ALL, DETECTION, PLACE, POWER, TRUE_GAP
from fairfer_lib.companion.study.run import Study
from fairfer_lib.companion.study.stored import StoredStudy

PICTURED = (DIA, THROUGH_HEAD, PSEUDO, FEW)
CAPTION = "A good method's line rises through the crossing of the grey lines. The bands hold 90% of audits"
# The size of gap, in points, for which the main table gives detection and power.
POINTS = 10


def recorded_answers() -> pd.DataFrame:
    """Every method's answer to every audit, as ``fairfer planted`` recorded it on real faces."""
    return pd.read_parquet(RECORDED / "planted" / "answers.parquet")


def on_drawn_faces(study: Study) -> Benchmark:
    in_kit = isinstance(study, StoredStudy) and list(map(Family.read, study.family_files()))
    families = in_kit or drawn_families(study)
    return Benchmark(families, fair_audits=14, biased_audits=3, gaps=(-0.1, -0.05, 0.0, 0.05, 0.1))


def main_scores(scores: pd.DataFrame) -> pd.DataFrame:
    """The rows for false alarms, and for the detection of a gap of ``POINTS`` by both bars."""
    return scores[scores["score"].isin([ALARMS, DETECTION, POWER]) & scores["points"].isin([0, POINTS])]


def summary(scores: pd.DataFrame, attribute: str = ALL) -> pd.DataFrame:
    """A row for each method, and a column for each place and main score."""
    rows = main_scores(scores[scores["attribute"] == attribute])
    table = rows.pivot_table("value", "method", [PLACE, "score"], sort=False)
    return table.rename_axis(index=None, columns=[PLACE, None])


def with_intervals(scores: pd.DataFrame, index: list[str]) -> pd.DataFrame:
    """A column of text for each main score."""
    rows = main_scores(scores)
    words = rows.apply("{0[value]:.0%} ({0[ci_low]:.0%} to {0[ci_high]:.0%})".format, axis=1)
    words = words.str.replace("% to", " to").str.removesuffix(" (nan to nan%)")
    rows = rows.assign(words=words.str.replace(" ", "\N{NO-BREAK SPACE}"))
    table = rows.pivot_table("words", index, "score", aggfunc="first", sort=False)
    return table.rename_axis(index=[None] * len(index), columns=None)


def against_truth(answers: pd.DataFrame, methods: Sequence[str] = PICTURED) -> Any:
    """A panel for each method: its median answer at each true gap, and a band that holds 90% of audits."""
    methods = [name for name in methods if name in set(answers["method"])]
    rows = answers[answers["method"].isin(methods)]
    ends = 100 * rows.groupby(["method", PLACE, TRUE_GAP])["gap"].quantile([0.05, 0.5, 0.95]).unstack()
    ends = ends.set_axis(["low", "median", "high"], axis=1).reset_index()
    ends = ends.assign(**{TRUE_GAP: 100 * ends[TRUE_GAP], PLACE: "bias in the " + ends[PLACE]})
    series: Any = {"field": PLACE, "type": "nominal", "title": None}
    x = alt.X(f"{TRUE_GAP}:Q", title="true gap in recall, in points", scale=alt.Scale(padding=14, nice=False))
    # A reader's method may answer in any unit. Those that are known to give points share a scale.
    in_points = [name for name in methods if name in BUILT_IN and not name.startswith(DIA)]
    reach = ends.loc[ends["method"].isin(in_points), ["low", "high"]].abs().max(axis=None)

    def panel(method: str) -> Any:
        unit = "DiA, times 100" if method.startswith(DIA) else "gap found, in points"
        scale = alt.Scale(domain=[-reach, reach]) if method in in_points else alt.Scale()
        base = alt.Chart(ends[ends["method"] == method])
        placed, y = base.encode(x=x, color=series), alt.Y("median:Q", title=unit, scale=scale)
        rule = base.mark_rule(color=GREY).transform_sample(1)
        return alt.layer(
            rule.encode(x=alt.datum(0)),
            rule.encode(y=alt.datum(0)),
            placed.mark_area(opacity=0.15).encode(y=alt.Y("low:Q", title=unit), y2="high:Q"),
            placed.mark_line().encode(y=y, strokeDash=series),
            placed.mark_point(filled=True, size=30).encode(y=y, shape=series, tooltip=charts.tooltips(ends)),
            title=method,
        ).properties(width=230, height=170)

    return alt.concat(*map(panel, methods), columns=2)


def detection_curves(answers: pd.DataFrame, methods: Sequence[str]) -> Any:
    rows = scoring.curves(answers[answers["method"].isin(methods)], POINTS)
    rows[PLACE] = "bias in the " + rows[PLACE]
    title = f"share of {POINTS}-point gaps found"
    return charts.lines(rows, ALARMS, POWER, series="method", panel=PLACE, title=title, log_x=True)
