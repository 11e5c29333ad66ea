"""The recorded evidence on the paper's six claims, in the words that a chapter and the verdict both quote.

The ``rule`` that turns it into a verdict is stated in the claim's chapter.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from fairfer_lib._utils.wording import listed
from fairfer_lib.companion.rules import Rule, stated_rule
from fairfer_lib.companion.study.recorded import recorded_table

ALL_DATA = "Three CNNs on LFW and London (gender) and on OMI’s generated faces (gender, age and race)"
UNTESTED = "Could not be tested"


class Verdict(NamedTuple):
    """A row of the verdict. ``link`` leads to a place that shows ``found`` word for word."""

    claim: str
    verdict: str
    found: str
    data: str
    sure: str
    link: str


def encodes(rule: Rule | None = None) -> Verdict:
    rule = rule or stated_rule("judge_encoding")
    rows = recorded_table("encoding").set_index(["network", "model", "attribute"]).sort_index()
    own, untrained = rows.loc["audited model"], rows.loc["untrained"]
    above, ahead = own["ci_low"] > own["chance"], own["ci_low"] > untrained["ci_high"]
    return Verdict(
        "1. Expression models encode demographic attributes.",
        rule(above),
        f"A linear classifier reads the attribute from the embedding above chance in {above.sum()} of "
        f"{len(own)} cases, and clearly better than from an untrained network in {ahead.sum()}.",
        "Three CNNs on UTKFace’s photographs (gender, age and race)",
        "By 95% intervals. Encoding an attribute is not yet a bias.",
        "04_pilot.ipynb#claim-1",
    )


def beats_pseudo_labels(rule: Rule | None = None) -> Verdict:
    rule = rule or stated_rule("judge_closeness")
    rows = recorded_table("validation").query("rule == 'paper'")
    l1 = rows[rows["shared"]].groupby("method")["L1"].agg(["mean", "size"])
    clear = rows[rows["true gap"] & rows["method"].isin(["DiA", "pseudo-labels"])]
    right = clear.groupby("method")["L1"].count().reindex(["DiA", "pseudo-labels"], fill_value=0)
    cases = (clear["method"] == "DiA").sum()
    dia, pseudo, silent = l1["mean"][["DiA", "pseudo-labels", "no bias"]]
    found = (
        f"By the paper’s rule, the L1 distance from the truth is {dia:.3f} for DiA, {pseudo:.3f} for "
        f"pseudo-labels and {silent:.3f} for always answering “no bias” ({l1['size']['DiA']} cases)."
    )
    if cases:
        found += (
            f" Of {cases} significant true gaps (by {listed(list(clear['attribute'].unique()))}), DiA names "
            f"the favoured group in {right['DiA']} and pseudo-labels in {right['pseudo-labels']}."
        )
    return Verdict(
        "2. DiA is closer to the truth than pseudo-labels.",
        rule(l1["mean"], right, cases),
        found,
        ALL_DATA,
        "Weak: the cases share faces and models, and have no interval.",
        "05_validation.ipynb#claim-2",
    )


def modest_probe(rule: Rule | None = None) -> Verdict:
    rule = rule or stated_rule("judge_modest_probe")
    rows = recorded_table("probe_size")
    same, again = (np.average(rows[name], weights=rows["findings"]) for name in ("same sign", "found again"))
    return Verdict(
        "3. A modest probe set is enough.",
        rule(same),
        f"With {rows['faces'].max():,} probe faces, {same:.0%} of {rows['findings'].sum()} DiA findings keep "
        f"their sign, and {again:.0%} are significant again, on average over draws.",
        ALL_DATA.replace("Three CNNs", "One CNN"),
        "Four draws of one probe. It shows that DiA is stable, not that it is right.",
        "10_probes.ipynb#claim-3",
    )


def may_be_noise(rule: Rule | None = None) -> Verdict:
    rule = rule or stated_rule("judge_noise")
    rows = recorded_table("thresholds").query("measure == 'DEO' and alpha == 0.05").groupby("rule")
    gaps, noise = rows["gaps"].sum()["paper"], rows["gaps"].sum() - rows["findings"].sum()
    return Verdict(
        "4. A gap that has had no test may be noise.",
        rule(noise["paper"], gaps),
        f"Of {gaps} measured gaps in recall, {noise['paper']} are not significant by the paper’s own test, "
        f"and {noise['corrected']} by our corrected one.",
        ALL_DATA,
        "These are counts. A gap that is not significant may still be real.",
        "07_sensitivity.ipynb#claim-4",
    )


def age_and_race() -> Verdict:
    rows = recorded_table("bias").query("measure == 'DEO' and rule == 'paper' and data.str.startswith('OMI')")
    bias: pd.DataFrame = 100 * rows.pivot(index="model", columns="attribute", values="average bias")
    both = bias[["age", "race"]].min(axis=1) > bias["gender"]
    means = listed([f"{value:.1f} for {name}" for name, value in bias.mean().items()])
    return Verdict(
        "5. On AffectNet, age and race bias exceed gender bias.",
        UNTESTED,
        f"We do not have AffectNet. On OMI, the average significant gap in points of recall is {means}. "
        f"Age and race both exceed gender for {both.sum()} of {len(both)} models.",
        "Three CNNs on OMI’s generated faces (gender, age and race)",
        "Only a hint: these are other faces, and some groups are small.",
        "06_architectures.ipynb#claim-5",
    )


def transformers() -> Verdict:
    return Verdict(
        "6. Transformers are more biased than CNNs, and larger models less.",
        UNTESTED,
        "It takes both kinds of network, in several sizes, each trained several times on real faces. "
        "On drawn faces we compared only the two kinds.",
        "Drawn faces",
        "Drawn faces are no evidence about people.",
        "06_architectures.ipynb#claim-6",
    )


CLAIMS: dict[int, Callable[..., Verdict]] = dict(
    enumerate([encodes, beats_pseudo_labels, modest_probe, may_be_noise, age_and_race, transformers], 1)
)
