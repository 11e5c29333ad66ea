"""The recorded evidence on the paper's six claims, in the words that a chapter and the verdict both quote.

The ``rule`` that turns it into a verdict is stated in the claim's chapter.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from fairfer_lib._utils.wording import listed
from fairfer_lib.companion.rules import Rule, stated_rule
from fairfer_lib.companion.study.recorded import recorded_table

MAIN, WIDENED = "FER2013", "FER2013, widened"
PEOPLE = "LFW, London and OMI"
KINDS_OF_TRUTH = dict.fromkeys(("LFW", "London", "OMI (generated)"), PEOPLE)
INTERVAL = ["estimate", "ci_low", "ci_high"]
FEWEST_CASES = 5

BOTH_PROBES = "The probes are FairFace and UTKFace, with their makers’ labels."
TEST_SET = (
    "FER2013’s test set, with its makers’ seven expressions. Its groups are model-labelled, by a classifier "
    "on SigLIP’s embeddings that learnt from the FairFace probe."
)
LIMITS = "These are not AffectNet’s results, and only each network’s last stage was trained."
ALLOWING = (
    "Intervals are 95%, and widened by how far SigLIP’s groups move the result where the groups are known."
)


class Verdict(NamedTuple):
    """``link`` leads to a place that shows ``found`` word for word, above the table of ``evidence``."""

    claim: str
    verdict: str
    found: str
    data: str
    sure: str
    link: str
    evidence: pd.DataFrame | None = None


def worded(row: pd.Series, style: str = "+.1f") -> str:
    if pd.isna(row["estimate"]):
        return "no case"
    value, low, high = (format(row[name], style).replace("-", "−") for name in INTERVAL)
    return f"{value} ({'too few cases for an interval' if pd.isna(row['ci_low']) else f'{low} to {high}'})"


def on_each_truth(rows: pd.DataFrame, measure: Callable[[pd.DataFrame], pd.DataFrame]) -> pd.DataFrame:
    """``measure`` gives an interval for each quantity. This is it for each ``data``, relabelled and not.

    FER2013's groups are the labeller's, so its intervals come again, widened to each side by the mean
    distance that the labeller's groups move the estimate on the other sets.
    """
    parts = {key: measure(own) for key, own in rows.groupby(["data", "relabelled"], sort=False)}
    table = pd.concat(parts, names=["data", "relabelled", "quantity"])
    estimates = table["estimate"].unstack("relabelled")
    moved = (estimates[True] - estimates[False]).abs().groupby("quantity").mean()
    main = parts[MAIN, False]
    margin = moved.reindex(main.index)
    widened = main.assign(ci_low=main["ci_low"] - margin, ci_high=main["ci_high"] + margin)
    return pd.concat({(WIDENED, False): widened} | parts, names=table.index.names)


def _judged(table: pd.DataFrame, rule: Rule, style: str = "+.1f") -> tuple[str, pd.Series, pd.DataFrame]:
    """FER2013's verdict and figures, and a table of every set's."""
    parts = {key: rows.droplevel([0, 1]) for key, rows in table.groupby(["data", "relabelled"], sort=False)}
    shown = {
        f"{data}{', with SigLIP’s groups' * relabelled}": {"verdict": rule(rows)}
        | {quantity: worded(row, style) for quantity, row in rows.iterrows()}
        for (data, relabelled), rows in parts.items()
    }
    evidence = pd.DataFrame.from_dict(shown, orient="index").reindex(list(shown))
    return evidence.loc[WIDENED, "verdict"], evidence.loc[WIDENED], evidence


def _pooled(name: str) -> pd.DataFrame:
    """The small sets that people labelled are counted together. Their cases stay apart, by ``set``."""
    rows = recorded_table(name)
    return rows.assign(set=rows["data"], data=rows["data"].replace(KINDS_OF_TRUTH))


def _mean(cases: pd.Series) -> list[float]:
    """With Student's interval, if there are enough cases and they vary."""
    cases = 100 * cases.dropna()
    if len(cases) < FEWEST_CASES or cases.nunique() < 2:
        return [cases.mean(), np.nan, np.nan]
    return [cases.mean(), *stats.t.interval(0.95, len(cases) - 1, cases.mean(), cases.sem())]


def _share(count: float, of: int) -> pd.Series:
    """With Wilson's interval."""
    low, high = stats.binomtest(round(count), int(of)).proportion_ci(method="wilson")
    return pd.Series([count / of, low, high], INTERVAL)


def encodes(rule: Rule | None = None) -> Verdict:
    rule = rule or stated_rule("judge_encoding")
    rows = recorded_table("encoding").set_index(["network", "probe", "attribute"])
    own, untrained = (rows.xs(name) for name in ("audited model", "untrained"))
    above, ahead = own["ci_low"] > own["chance"], own["ci_low"] > untrained["ci_high"].reindex(own.index)
    first = own.xs("fairface").rename(columns={"accuracy": "estimate"})
    read = [f"{name} in {worded(row, '.0%')}" for name, row in first.iterrows()]
    return Verdict(
        "1. Expression models encode demographic attributes.",
        rule(above),
        f"From Swin-T’s embeddings of FairFace, a linear classifier reads {listed(read)}. "
        f"Of {len(own)} cases over both probes, it beats chance in {above.sum()}, "
        f"and beats an untrained network in {ahead.sum()}.",
        f"No test set is needed. {BOTH_PROBES} {LIMITS}",
        "Intervals are 95%, over faces. To encode an attribute is not yet a bias.",
        "04_pilot.ipynb#claim-1",
    )


def dia_leads(rows: pd.DataFrame) -> pd.DataFrame:
    """How far DiA is ahead of pseudo-labels, by the paper's rule. A case counts once, for both probes."""
    case = ["set", "attribute", "expression"]
    rows = rows.query("rule == 'paper' and method in ['DiA', 'pseudo-labels']")
    l1 = rows.pivot(index=[*case, "true gap", "probe"], columns="method", values="L1")
    clear = l1[l1.index.get_level_values("true gap")].notna().astype(float)
    leads = {
        "lead in L1": (l1["pseudo-labels"] - l1["DiA"]).groupby(case).mean(),
        "lead in references": (clear["DiA"] - clear["pseudo-labels"]).groupby(case).mean(),
    }
    return pd.DataFrame([_mean(cases) for cases in leads.values()], list(leads), INTERVAL)


def beats_pseudo_labels(rule: Rule | None = None) -> Verdict:
    every_set = _pooled("validation")
    table = on_each_truth(every_set, dia_leads)
    verdict, main, evidence = _judged(table, rule or stated_rule("judge_closeness"))
    rows = every_set.query("data == @MAIN and rule == 'paper'")
    cases = len(rows[["attribute", "expression"]].drop_duplicates())
    shared = len(rows.loc[rows["shared"], ["attribute", "expression"]].drop_duplicates())
    named = rows[rows["true gap"]].groupby("method")["L1"].agg(["count", "size"])
    return Verdict(
        "2. DiA is closer to the truth than pseudo-labels.",
        verdict,
        f"In {shared} of {cases} cases, both name the right reference group with some probe. There DiA’s "
        f"lead in L1, in hundredths, is {main['lead in L1']}; below zero, DiA is the worse. "
        f"Where the true gap is significant, DiA names the favoured group in {named['count']['DiA']} "
        f"of {named['size']['DiA']} tries, and pseudo-labels in {named['count']['pseudo-labels']}.",
        f"Swin-T on {TEST_SET} So did one rival, which may gain by that. {BOTH_PROBES} {LIMITS}",
        f"{ALLOWING} They count cases, which share their faces and one model. "
        "A case has a try with each probe.",
        "05_validation.ipynb#claim-2",
        evidence,
    )


def modest_probe(rule: Rule | None = None) -> Verdict:
    rule = rule or stated_rule("judge_modest_probe")
    row = recorded_table("probe_size").query("data == @MAIN").iloc[0]
    same, again = (
        _share(row[name] * row["findings"], row["findings"]) for name in ("same sign", "found again")
    )
    return Verdict(
        "3. A modest probe set is enough.",
        rule(same["estimate"]),
        f"On average with half of the probe, {row['faces']:,} faces, {worded(same, '.0%')} of DiA’s "
        f"{row['findings']} findings keep their sign, "
        f"and {worded(again, '.0%')} are significant again.",
        "Swin-T on FER2013’s test set, with its makers’ seven expressions. The probe is FairFace, with crowd "
        f"workers’ labels. {LIMITS}",
        "Intervals are 95%, and count findings, which share one probe. DiA may be stable and still be wrong.",
        "10_probes.ipynb#claim-3",
    )


def may_be_noise(rule: Rule | None = None) -> Verdict:
    def not_significant(rows: pd.DataFrame) -> pd.DataFrame:
        gaps, findings = rows[["gaps", "findings"]].sum()
        return _share(gaps - findings, gaps).to_frame("not significant").T

    rows = _pooled("thresholds").query("measure == 'DEO' and alpha == 0.05 and rule == 'paper'")
    table = on_each_truth(rows, not_significant).clip(0, 1)
    verdict, main, evidence = _judged(table, rule or stated_rule("judge_noise"), ".0%")
    return Verdict(
        "4. A gap that has had no test may be noise.",
        verdict,
        f"Of {rows.query('data == @MAIN')['gaps'].sum()} measured gaps in recall, {main['not significant']} "
        "are not significant by the paper’s own test.",
        f"Swin-T on {TEST_SET} {LIMITS}",
        f"{ALLOWING} They count gaps. One that is not significant may still be real.",
        "07_sensitivity.ipynb#claim-4",
        evidence,
    )


def _contrasts(number: int, claim: str, rule: Rule | None) -> Verdict:
    rows, models = recorded_table("contrasts"), recorded_table("models").query("data == @MAIN")
    rows = rows[rows["claim"] == number]
    table = on_each_truth(rows, lambda own: own.set_index("contrast")[INTERVAL])
    verdict, main, evidence = _judged(table, rule or stated_rule("judge_contrasts"))
    figures = "; ".join(f"{name}, {value}" for name, value in main.drop("verdict").items())
    accuracy = models.groupby("kind")["accuracy"].mean()
    return Verdict(
        f"{number}. {claim}",
        verdict,
        f"The typical gap in recall differs, in points, by: {figures}. The transformers are "
        f"{accuracy['transformer']:.0%} accurate, and the CNNs {accuracy['cnn']:.0%}.",
        f"{len(models)} models of {models['backbone'].nunique()} backbones on {TEST_SET} {LIMITS}",
        f"{ALLOWING} They carry the spread over seeds and over faces.",
        f"06_architectures.ipynb#claim-{number}",
        evidence,
    )


def age_and_race(rule: Rule | None = None) -> Verdict:
    return _contrasts(5, "Age and race bias exceed gender bias.", rule)


def transformers(rule: Rule | None = None) -> Verdict:
    return _contrasts(6, "Transformers are more biased than CNNs, and larger models less.", rule)


CLAIMS: dict[int, Callable[..., Verdict]] = dict(
    enumerate([encodes, beats_pseudo_labels, modest_probe, may_be_noise, age_and_race, transformers], 1)
)
