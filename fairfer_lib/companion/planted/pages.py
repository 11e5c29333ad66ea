"""The experiment as the book's pages read it: its charts, its tables, and each finding in one wording.

The ``rule`` that turns a finding into a verdict is stated in the chapter on real faces.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from fairfer_lib._utils.wording import listed
from fairfer_lib.audit.report import charts
from fairfer_lib.audit.report.colours import GREY
from fairfer_lib.companion.claims import Verdict
from fairfer_lib.companion.planted import scoring
from fairfer_lib.companion.planted.design import WEAKER, drawn_design
from fairfer_lib.companion.planted.experiment import Record, read_record, run
from fairfer_lib.companion.planted.methods import (
    COMMON_MIX,
    DIA,
    FEW,
    GUESSED,
    LABELS,
    ON_PROBE,
    PSEUDO,
    THROUGH_HEAD,
    weakened,
)
from fairfer_lib.companion.planted.scoring import (
    ALARMS,
    ALL,
    DETECTED,
    RANK,
    RIGHT,
    UNPLANTED,
    WITHIN,
    WRONG,
)
from fairfer_lib.companion.rules import Rule, stated_rule
from fairfer_lib.companion.study.run import Study
from fairfer_lib.companion.study.stored import StoredStudy

PICTURED = (DIA, THROUGH_HEAD, PSEUDO, FEW)
SPOKEN = {
    DIA: "DiA",
    COMMON_MIX: "DiA at a common mix",
    THROUGH_HEAD: "“Through the head”",
    ON_PROBE: "“On the probe”",
    GUESSED: "Guessed groups",
    PSEUDO: "Pseudo-labels",
    FEW: FEW,
}
CAPTION = (
    "Each point is a model. A method that follows the truth rises through the crossing of the grey lines"
)
PLANTED_DATA = "Gender on LFW; gender, age and race on UTKFace, whose expressions are model-labelled"
CHAPTER = "14_real.ipynb"


@cache
def record() -> Record:
    """What ``fairfer planted`` recorded on real faces."""
    return read_record()


def on_drawn_faces(study: Study) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The answers and the scores of a small population of the study's own model."""
    answers = study.planted_answers() if isinstance(study, StoredStudy) else run(drawn_design(study))[0]
    return answers, scoring.all_scores(answers)


def against_truth(answers: pd.DataFrame, methods: Sequence[str] = PICTURED) -> Any:
    """A panel for each method, on its own scale, with a point for each planted model."""
    rows = scoring.populations(scoring.beside_truth(answers))[ALL, ALL]
    rows = rows.loc[rows["method"].isin(methods), ["method", "attribute", "true gap", "gap"]]
    rows["attribute"] = rows["attribute"].str.removesuffix(" (LFW)")
    base = alt.Chart(rows)
    series: Any = {"field": "attribute", "type": "nominal", "title": None}
    points = base.mark_point(filled=True, size=26, opacity=0.75).encode(
        x=alt.X("true gap:Q", title="true gap in recall"),
        y=alt.Y("gap:Q", title="the method's answer"),
        tooltip=["attribute:N", *(alt.Tooltip(f"{x}:Q", format="+.3f") for x in ("true gap", "gap"))],
        **dict.fromkeys(["color", "shape"] if rows["attribute"].nunique() > 1 else [], series),
    )
    rule = base.mark_rule(color=GREY).transform_sample(1)
    lines = rule.encode(x=alt.datum(0)), rule.encode(y=alt.datum(0))
    return (
        alt.layer(*lines, points)
        .properties(width=250, height=160)
        .facet(alt.Facet("method:N", sort=list(methods), title=None), columns=2)
        .resolve_scale(y="independent")
        .resolve_axis(x="independent")
    )


def picture() -> tuple[Any, str]:
    return against_truth(record().answers), f"Real faces (recorded). {CAPTION}"


def by_attribute(scores: Sequence[str], models: str = ALL) -> Any:
    """These scores of the main methods, with a point and an interval for each attribute."""
    rows = record().scores.query("models == @models and attribute != @ALL")
    rows = (
        pd.MultiIndex.from_product([scores, list(SPOKEN)], names=["score", "method"])
        .to_frame(False)
        .merge(rows)
    )
    chart = charts.dots(rows, "value", "method", series="attribute", panel="score", title="score")
    return chart.resolve_axis(x="independent")


def worded(scores: pd.DataFrame, models: str = ALL, attribute: str = ALL, *, intervals: bool = True) -> Any:
    """A row for each method and a column for each score."""
    rows = scores[(scores["models"] == models) & (scores["attribute"] == attribute)]
    text = rows.assign(text=[_words(row, intervals=intervals) for _, row in rows.iterrows()])
    return (
        text.set_index(["method", "score"])["text"].unstack(sort=False).rename_axis(index=None, columns=None)
    )


def every_score() -> pd.DataFrame:
    """The main methods' ``worded`` rows, for each part of the population."""
    scores = record().scores
    scores = scores[scores["method"].isin(SPOKEN)]
    parts = scores.loc[scores["attribute"] == ALL, "models"].unique()
    return pd.concat({part: worded(scores, part) for part in parts})


def _words(row: pd.Series, *, intervals: bool = False) -> str:
    if pd.isna(row["value"]):
        return "n/a"
    is_rank = row["score"] in (RANK, WITHIN)
    value = f"{row['value']:.2f}" if is_rank else f"{row['value'] * row['of']:.0f} of {row['of']}"
    low, high = (format(row[end], ".2f" if is_rank else ".0%") for end in ("ci_low", "ci_high"))
    if not intervals or pd.isna(row["ci_low"]):
        return value
    return " ".join(part.replace(" ", "\N{NO-BREAK SPACE}") for part in (value, f"({low} to {high})"))


def _score(
    method: str, name: str, models: str = ALL, attribute: str = ALL, scores: pd.DataFrame | None = None
) -> pd.Series:
    rows = record().scores if scores is None else scores
    keys = rows[["method", "score", "models", "attribute"]]
    return rows[(keys == [method, name, models, attribute]).all(axis=1)].iloc[0]


def _attributes() -> list[str]:
    return list(record().scores.query("models == @ALL and attribute != @ALL")["attribute"].unique())


def _ranks(method: str) -> pd.Series:
    return pd.Series({each: _score(method, RANK, attribute=each)["value"] for each in _attributes()})


def _listed(values: pd.Series, style: str) -> str:
    return ", ".join(f"{name} {value:{style}}" for name, value in values.items())


def _span(shares: pd.Series) -> str:
    return f"{shares.min():.0%} to {shares.max():.0%}"


def _interval(method: str, name: str) -> str:
    row, style = _score(method, name), ".2f" if name in (RANK, WITHIN) else ".0%"
    return f"{row['value']:{style}} (95% interval {row['ci_low']:{style}} to {row['ci_high']:{style}})"


def _can_be_believed(method: str, rule: Rule | None = None) -> bool:
    rule = rule or stated_rule("can_be_believed")
    return bool(rule(_score(method, WRONG)["value"], _score(method, ALARMS)["value"]))


def tally(method: str, models: str = ALL, scores: pd.DataFrame | None = None) -> str:
    """Detections, wrong-way findings and false alarms, which mean little apart."""
    found, wrong, alarms = (_score(method, name, models, ALL, scores) for name in (DETECTED, WRONG, ALARMS))
    fair = "comparisons with no real gap" if models == UNPLANTED else "fair models"
    counts = [f"{np.nan_to_num(row['value']) * row['of']:.0f}" for row in (found, wrong, alarms)]
    return (
        f"{SPOKEN[method]} found {counts[0]} of {found['of']} real gaps, reported {counts[1]} others the "
        f"wrong way round, and raised an alarm for {counts[2]} of {alarms['of']} {fair}"
    )


def plain_answer() -> tuple[str, str]:
    """The answer to the book's title, in three sentences."""
    found, accused = ({m: _words(_score(m, name)) for m in (DIA, PSEUDO, FEW)} for name in (DETECTED, ALARMS))
    return (
        f"{'Yes,' if _can_be_believed(DIA) else 'Not reliably'} with the paper's measure, DiA.",
        f"In models whose true bias by gender, age or race we knew, it found {found[DIA]} real gaps, but "
        f"also accused {accused[DIA]} fair models. Guessing each face's group found {found[PSEUDO]} and "
        f"accused {accused[PSEUDO]}, while true groups for just {LABELS} faces found {found[FEW]} and "
        f"accused {accused[FEW]}.",
    )


def ranks(rule: Rule | None = None) -> Verdict:
    rule = rule or stated_rule("judge_order")
    each = _ranks(DIA)
    within = [_score(DIA, WITHIN, f"planted in the {layer}")["value"] for layer in ("encoder", "head")]
    return Verdict(
        "DiA puts models in order of their bias",
        rule(each.min(), _score(DIA, WITHIN)["ci_low"]),
        f"Its rank correlation with the true gap is: {_listed(each, '.2f')}. Among models that differ only "
        f"in their planted bias it is {within[0]:.2f} where that is in the encoder, and {within[1]:.2f} "
        "where it is in the head.",
        PLANTED_DATA,
        f"Among such models, in either place: {_interval(DIA, WITHIN)}",
        f"{CHAPTER}#does-it-rank-the-models",
    )


def names(rule: Rule | None = None) -> Verdict:
    return Verdict(
        "DiA tells whether a model is biased, and against whom",
        "Yes" if _can_be_believed(DIA, rule) else "No",
        f"{tally(DIA)}.",
        PLANTED_DATA,
        f"False alarms: {_interval(DIA, ALARMS)}",
        f"{CHAPTER}#does-it-name-the-group",
    )


def instead(rule: Rule | None = None) -> Verdict:
    believed = [method for method in (PSEUDO, FEW) if _can_be_believed(method, rule)]
    return Verdict(
        "A finding from pseudo-labels or a few true labels can be believed",
        ("Neither", "From true labels only" if FEW in believed else "From pseudo-labels only", "Both")[
            len(believed)
        ],
        f"{tally(PSEUDO)}. {tally(FEW)}.",
        PLANTED_DATA,
        f"False alarms: pseudo-labels {_interval(PSEUDO, ALARMS)}, labels {_interval(FEW, ALARMS)}",
        f"{CHAPTER}#does-it-name-the-group",
    )


def goals(rule: Rule | None = None) -> pd.DataFrame:
    """How the two measures that guess no group stand against the three goals that were set for them."""
    rule, rows = rule or stated_rule("goals_met"), {}
    for method in THROUGH_HEAD, ON_PROBE:
        alarms, signs = _score(method, ALARMS), _score(method, RIGHT, UNPLANTED)
        lowest = _ranks(method).min()
        met = rule(lowest, alarms["value"], signs["value"])
        rows[method] = [f"{lowest:.2f}", _words(alarms), _words(signs), sum(met)]
    columns = ["lowest rank correlation", "fair models accused", "right signs, unplanted", "goals met"]
    return pd.DataFrame.from_dict(rows, orient="index", columns=columns)


def mended(rule: Rule | None = None) -> Verdict:
    table = goals(rule)
    return Verdict(
        "A measure that guesses no group can mend DiA",
        "Yes" if table["goals met"].max() == 3 else "Not fully",
        " ".join(
            f"{SPOKEN[method]} has a rank correlation of at least {rank} for each attribute, accused "
            f"{alarms} fair models, and had the right sign for {signs} real gaps of unplanted models."
            for method, rank, alarms, signs, _ in table.itertuples()
        ),
        f"{PLANTED_DATA}; three unplanted models on LFW, London and OMI",
        "The unplanted gaps share models and faces, so they are only counted",
        f"{CHAPTER}#can-it-be-mended",
    )


def paper_way() -> pd.DataFrame:
    """The paper's two scores for DiA and for ever weaker pseudo-labels, by attribute."""
    parts, shown = scoring.populations(record().paper), [DIA, PSEUDO, *map(weakened, WEAKER)]
    tables = {each: scoring.paper_scores(parts[ALL, each]).loc[shown] for each in _attributes()}
    return pd.concat(tables, names=["attribute"])


def _dia_wins() -> pd.DataFrame:
    """For each attribute and pseudo-labeller, whether DiA finds more references, and has the lower L1."""
    scores = paper_way()
    lead = scores.xs(DIA, level="method").sub(scores.drop(DIA, level="method"), level="attribute")
    return pd.DataFrame({"references": lead["reference found"] > 0, "L1": lead["L1"] < 0})


def overtakes() -> str:
    """How weak the pseudo-labels must be for DiA to beat them on both of the paper's scores."""
    wins, right = _dia_wins().all(axis=1), paper_way()["groups right"]
    first = right.reindex(wins.index)[wins].groupby("attribute").max()
    return " ".join(
        f"For {each}, only when their accuracy falls to {first[each]:.0%}."
        if each in first
        else f"For {each}, never."
        for each in _attributes()
    )


def claim_2(rule: Rule | None = None) -> Verdict:
    rule = rule or stated_rule("judge_planted_closeness")
    scores, wins = paper_way(), _dia_wins().xs(PSEUDO, level="method")
    own, other = (scores.xs(method, level="method") for method in (DIA, PSEUDO))
    lower = listed(list(wins.index[wins["L1"]])) if wins["L1"].any() else "no attribute"
    only = " only" if 0 < wins["L1"].sum() < len(wins) else ""
    return Verdict(
        "2, on planted models. DiA is closer to the truth than pseudo-labels",
        rule(wins["references"], wins["L1"]),
        f"DiA names the reference group in {_span(own['reference found'])} of cases, by attribute, and "
        f"pseudo-labels in {_span(other['reference found'])}. DiA's L1 is the lower for {lower}{only}.",
        PLANTED_DATA,
        f"{_score(DIA, RANK)['of']} models, but one probe and one pseudo-labeller, whose groups are "
        f"{_span(other['groups right'])} right",
        f"{CHAPTER}#scored-as-the-paper-does",
    )


def verdicts() -> list[Verdict]:
    return [names(), ranks(), mended(), instead(), claim_2()]
