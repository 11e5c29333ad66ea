"""Our own questions, as the recorded benchmark answers them. Their rules are stated in chapter 14."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from fairfer_lib._utils.wording import listed
from fairfer_lib.companion.claims import Verdict, worded
from fairfer_lib.companion.planted.family import ENCODER, HEAD
from fairfer_lib.companion.planted.methods import (
    ALL_LABELS,
    CRITICAL,
    DIA,
    FEW,
    FEW_HELPED,
    GUESSED,
    ON_PROBE,
    PSEUDO,
    RANDOM_ERRORS,
    STRONG,
    THROUGH_HEAD,
)
from fairfer_lib.companion.planted.pages import POINTS
from fairfer_lib.companion.planted.scoring import ALARMS, ALL, PLACE, POWER, RANK, WITHIN, WRONG_WAY
from fairfer_lib.companion.rules import Rule, stated_rule
from fairfer_lib.companion.study.recorded import recorded_table

DATA = (
    "ResNet-18, Swin-T and ViT-S, steered to known gaps on LFW (people’s labels) and on UTKFace (published "
    "groups, model-labelled expressions). The gaps are in the recall of happiness. The probe is FairFace."
)
SURE = "Intervals are 95%, and count families of models."
CHAPTER = "14_real.ipynb"


def _scores(method: str, score: str) -> pd.DataFrame:
    """By attribute and place. Detection is that of the main table's gap."""
    rows = recorded_table("planted/scores").rename(columns={"value": "estimate"})
    wanted = (
        (rows["method"] == method) & (rows["score"] == score) & rows["points"].fillna(0).isin([0, POINTS])
    )
    return rows[wanted].set_index(["attribute", PLACE])


def _in_both(method: str, score: str, style: str = ".0%") -> str:
    rows = _scores(method, score).xs(ALL)
    return " and ".join(f"{worded(rows.loc[place], style)} in the {place}" for place in (ENCODER, HEAD))


def _worst(method: str, score: str) -> float:
    """Of the two places."""
    return _scores(method, score).xs(ALL)["estimate"].max()


def _believed(method: str, rule: Rule | None) -> bool:
    return bool((rule or stated_rule("can_be_believed"))(_worst(method, ALARMS), _worst(method, WRONG_WAY)))


def names(rule: Rule | None = None) -> Verdict:
    return Verdict(
        "Does DiA tell whether a model is biased, and against whom?",
        "Yes" if _believed(DIA, rule) else "No",
        f"DiA’s false alarms, by the part that we steered, are {_in_both(DIA, ALARMS)}. Held to 5% "
        f"false alarms, its share of {POINTS}-point gaps found is {_in_both(DIA, POWER)}.",
        DATA,
        SURE,
        f"{CHAPTER}#claim-names",
    )


def ranks(rule: Rule | None = None) -> Verdict:
    rule = rule or stated_rule("judge_order")
    return Verdict(
        "Does DiA put a model’s variants in order of their bias?",
        rule(_scores(DIA, WITHIN).xs(ALL)["ci_low"].to_dict()),
        f"Its rank correlation with the true gap, within a family, is {_in_both(DIA, WITHIN, '.2f')}.",
        DATA,
        SURE,
        f"{CHAPTER}#claim-ranks",
    )


def right_signs(method: str) -> tuple[int, int]:
    """Of the unplanted models' significant gaps, how many the method points the right way."""
    rows = recorded_table("planted/unplanted").set_index(["method", "data", "pair", "encoder", "faces"])
    truth, gaps = rows.xs(ALL_LABELS), rows.xs(method)["gap"]
    real = truth["gap"][truth["gap"].abs() > CRITICAL * truth["error"]]
    return int((np.sign(gaps.reindex(real.index)) == np.sign(real)).sum()), len(real)


def mended(rule: Rule | None = None) -> Verdict:
    rule, rows = rule or stated_rule("goals_met"), {}
    for method in THROUGH_HEAD, ON_PROBE, ALL_LABELS:
        rank, alarms = (
            _scores(method, RANK).drop(ALL, level="attribute")["estimate"].min(),
            _worst(method, ALARMS),
        )
        right, of = right_signs(method)
        rows[method] = [
            f"{rank:.4f}",
            f"{alarms:.0%}",
            f"{right} of {of}",
            sum(rule(rank, alarms, right / of)),
        ]
    columns = ["lowest rank correlation", "false alarms", "right signs, unplanted", "goals met"]
    table = pd.DataFrame.from_dict(rows, orient="index", columns=columns)
    met = table["goals met"].drop(ALL_LABELS)
    return Verdict(
        "Can a measure that guesses nobody’s group mend DiA?",
        "Yes" if met.max() == 3 else "Not yet",
        " ".join(
            f"“{method.capitalize()}” meets {count} of our three goals, with "
            f"false alarms of {_in_both(method, ALARMS)}."
            for method, count in met.items()
        ),
        f"{DATA} The unplanted gaps are on LFW, London and OMI’s generated faces.",
        SURE,
        f"{CHAPTER}#claim-mended",
        table,
    )


def instead(rule: Rule | None = None) -> Verdict:
    rivals = GUESSED, PSEUDO, STRONG, FEW, FEW_HELPED
    believed = [f"“{method}”" for method in rivals if _believed(method, rule)]
    alarms = [f"{_worst(method, ALARMS):.1%} for “{method}”" for method in rivals]
    return Verdict(
        "Can any other method’s finding be believed?",
        f"Yes: {listed(believed)}" if believed else "No",
        f"False alarms, in the worse of the two places, are {listed(alarms)}.",
        DATA,
        "“Guessed groups” come from the audited model’s own embeddings, and pseudo-labels from another "
        "network. In populations this small, groups that are wrong at random for a fifth of the faces raise "
        f"{_worst(RANDOM_ERRORS, ALARMS):.1%}.",
        f"{CHAPTER}#claim-instead",
    )


QUESTIONS: dict[str, Callable[..., Verdict]] = {
    each.__name__: each for each in (names, ranks, mended, instead)
}
