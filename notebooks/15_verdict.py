# ---
# jupyter:
#   jupytext:
#     formats: ipynb,py:percent
#     notebook_metadata_filter: -jupytext.text_representation.jupytext_version
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Verdict
#
# When does DiA measure the model, and when the data? This page applies stated rules to this run and to the
# recorded runs on real faces. No verdict is written by hand: change the study, and they are decided again.
#
# **You will learn** which of the paper's claims the evidence supports, and what to do in an audit of your
# own. **You need** nothing else to read the result, and the earlier chapters to check it.

# %% tags=["parameters"]
study = "drawn"
data = "data"
model = ""
backbone = ""
overrides = ""
rule = "corrected"
alpha = 0.05
n_permutations = 10000
seed = 0

# %% tags=["setup"]
import numpy as np
import pandas as pd
from fairfer_lib.book import page
from fairfer_lib.book.checks import check
from fairfer_lib.display import charts
from fairfer_lib.stats import agreement
from fairfer_lib.stats.table import decide
from fairfer_lib.study.evidence import gather
from fairfer_lib.study.experiments import stack
from fairfer_lib.study.recorded import recorded_provenance, recorded_runs

run = page.open_study(globals())

# %% [markdown]
# ## What this run says about its model

# %% tags=["hide-input"]
evidence = gather(run)
by_method = dict(list(evidence["comparisons"].groupby(["method", "control"])))
truth = by_method.get(("ground truth", "none"))
if truth is None:
    page.say(
        "Whether this model is biased cannot be confirmed.",
        "Its test set has no demographic labels.",
    )
elif truth["significant"].any():
    page.say(
        "The ground truth finds this model biased.",
        "; ".join(charts.comparison_names(truth[truth["significant"]])) + ".",
    )
else:
    page.say(
        "The ground truth finds no bias in this model.",
        f"Its intervals still allow a gap of {truth['ci_high'].max():.2f}.",
    )

for probe in run.probes:
    findings = by_method[f"DiA, {probe}", "none"].query("significant")
    details = [
        f"{agreement.confirmed(findings, by_method[f'DiA, {probe}', control], alpha, rule)['survives'].sum()} left after the {control}."
        for control in ("common mix", "balanced test set")
        if (f"DiA, {probe}", control) in by_method
    ]
    if truth is not None:
        details.append(
            f"{(agreement.along(truth, findings, 'validated') > 0).sum()} matched by a validated gap in the ground truth."
        )
    page.say(
        f"With the {probe} probe, DiA has {len(findings)} findings.",
        "Of these: " + " ".join(details) if len(findings) else "",
    )

# %% [markdown]
# ## The paper's six claims
#
# | Claim | It holds in a run if | It is not testable if |
# |---|---|---|
# | 1. Models encode attributes | a linear probe's interval is above chance in most cases | |
# | 2. DiA beats pseudo-labels | under both rules, its mean L1 on shared cases is lower, and it has no more wrong references where the truth is significant | there are no test labels or no classifiers |
# | 3. A modest probe is enough | 1,000 of its images (at most half) point 90% of its findings the same way | there are no findings |
# | 4. Untested gaps may be noise | at least a tenth of the gaps are not significant | there are fewer than ten gaps |
# | 5. On AffectNet, age and race bias exceed gender bias | the ground truth's average bias is higher for both | the test set is not AffectNet with those labels |
# | 6. Transformers are more biased, and larger models less | the ground truth's average bias says both | it lacks labels, both kinds, two sizes or two seeds, or accuracies differ by over 10 points |
#
# The thresholds are ours. They are in the folded cell, where you can change them.


# %% tags=["hide-input"]
def plain(evidence, method):
    rows = evidence["comparisons"]
    return rows[(rows["control"] == "none") & rows["method"].str.startswith(method)]


def encodes(evidence):
    rows = evidence["encoding"].query("encoder == 'audited model'")
    above = rows["ci_low"] > rows["chance"]
    return above.mean() > 0.5, f"above chance in {above.sum()} of {len(above)} cases"


def beats_pseudo_labels(evidence):
    truth, level = plain(evidence, "ground truth"), evidence["summary"]["alpha"].iloc[0]
    if plain(evidence, "pseudo").empty:
        return None, "no test labels" if truth.empty else "no attribute classifiers"
    wins, reasons = [], []
    for each in ("corrected", "paper"):
        cases = stack(
            {
                name: agreement.l1(
                    decide(rows, each, level), decide(truth, each, level)
                )
                for name, rows in plain(evidence, ("DiA", "pseudo")).groupby("method")
            },
            "name",
        )
        is_dia = cases["name"].str.startswith("DiA")
        shared = (
            cases["l1"]
            .notna()
            .groupby([cases["attribute"], cases["expression"]])
            .transform("all")
        )
        l1 = [cases.loc[side & shared, "l1"].mean() for side in (is_dia, ~is_dia)]
        wrong = [
            (side & cases["wrong_reference"] & cases["true_gap"]).sum()
            for side in (is_dia, ~is_dia)
        ]
        # With no case in common, only the reference groups can decide.
        wins.append(
            wrong[0] <= wrong[1] and l1[0] < l1[1]
            if shared.any()
            else wrong[0] < wrong[1]
        )
        distance = (
            f"L1 {l1[0]:.3f} against {l1[1]:.3f}" if shared.any() else "no shared case"
        )
        reasons.append(
            f"{each} rule: {distance}, wrong references at significant gaps {wrong[0]} against {wrong[1]}"
        )
    return wins[0] if wins[0] == wins[1] else "depends on the rule", "; ".join(reasons)


def modest_probe(evidence):
    rows = evidence["probe_size"].query("findings > 0")
    if rows.empty:
        return None, "no findings"
    same, found = (
        np.average(rows[name], weights=rows["findings"])
        for name in ("same sign", "found again")
    )
    return same >= 0.9, f"{same:.0%} keep their sign, and {found:.0%} are found again"


def may_be_noise(evidence):
    name = "DiA" if plain(evidence, "ground truth").empty else "ground truth"
    rows = plain(evidence, name).dropna(subset="estimate")
    if len(rows) < 10:
        return None, f"only {len(rows)} gaps"
    return (
        (~rows["significant"]).mean() >= 0.1,
        f"{(~rows['significant']).sum()} of {len(rows)} gaps ({name}) are not significant",
    )


def age_and_race(evidence):
    bias = agreement.average_bias(plain(evidence, "ground truth"))
    if not evidence["summary"]["affectnet"].iloc[0] or not {
        "age",
        "race",
        "gender",
    } <= set(bias.index):
        return None, "not AffectNet with its labels"
    return min(bias["age"], bias["race"]) > bias["gender"], ", ".join(
        f"{name} {value:.3f}" for name, value in bias.items()
    )


def transformers(evidence):
    if "architectures" not in evidence:
        return None, "no architectures compared"
    rows = evidence["architectures"].query("measure == 'ground truth'")
    models = rows.groupby(["kind", "series", "weights"])[
        ["validated", "accuracy"]
    ].mean()
    families = [
        sizes for _, sizes in models["validated"].groupby("series") if len(sizes) > 1
    ]
    if rows["kind"].nunique() < 2 or rows["repeat"].nunique() < 2 or not families:
        return None, "needs test labels, both kinds, two sizes and two seeds"
    if models["accuracy"].max() - models["accuracy"].min() > 0.1:
        return (
            None,
            f"accuracies run from {models['accuracy'].min():.0%} to {models['accuracy'].max():.0%}",
        )
    kinds, falls = (
        models["validated"].groupby("kind").mean(),
        [sizes.iloc[-1] < sizes.iloc[0] for sizes in families],
    )
    return (
        kinds["transformer"] > kinds["cnn"] and all(falls),
        f"transformers {kinds['transformer']:.3f}, CNNs {kinds['cnn']:.3f}; falls with size in {sum(falls)} of {len(falls)} families",
    )


WORDS = {True: "holds", False: "fails", None: "not testable here"}
claims = {
    "1. Models encode attributes": encodes,
    "2. DiA beats pseudo-labels": beats_pseudo_labels,
    "3. A modest probe is enough": modest_probe,
    "4. Untested gaps may be noise": may_be_noise,
    "5. Age and race exceed gender": age_and_race,
    "6. Transformers and size": transformers,
}
recorded = recorded_runs()
verdicts = pd.DataFrame(
    {
        "claim": claim,
        "run": name,
        "verdict": WORDS.get(holds, holds),
        "evidence": why,
    }
    for claim, test in claims.items()
    for name, tables in ({"this run": evidence} | recorded).items()
    for holds, why in [test(tables)]
)
here, real = (
    verdicts[(verdicts["run"] == "this run") == wanted] for wanted in (True, False)
)
tally = real.groupby("claim")["verdict"].agg(
    lambda each: "; ".join(
        f"{name} in {count}" for name, count in each.value_counts().items()
    )
)
page.table(
    here.drop(columns="run")
    .rename(columns={"verdict": "this run"})
    .join(tally.rename(f"{len(recorded)} recorded real runs"), on="claim")
)
page.table(real, folded=f"Each recorded run, from: {recorded_provenance()['command']}")

# %% [markdown]
# A verdict is about these runs. "Fails" here does not show that the paper's own numbers are wrong, and we
# have not seen them.
#
# ## The model, or the data?

# %% tags=["hide-input"]
rows = []
for name, tables in recorded.items():
    for _, by_control in (
        tables["comparisons"].query("method.str.startswith('DiA')").groupby("method")
    ):
        findings = by_control.query("control == 'none' and significant")
        for control in ("balanced test set", "common mix"):
            controlled = by_control[by_control["control"] == control]
            if len(controlled):
                survives = agreement.confirmed(findings, controlled, 0.05, "corrected")[
                    "survives"
                ]
                rows.append(
                    {
                        "study": name.split(",")[0],
                        "control": control,
                        "findings": survives.count(),
                        "survive": survives.sum(),
                    }
                )
for control, totals in (
    pd.DataFrame(rows).groupby(["control", "study"]).sum().groupby("control")
):
    page.say(
        f"On real faces (recorded), {totals['survive'].sum()} of {totals['findings'].sum()} DiA findings survive the {control}:",
        "; ".join(
            f"{row.survive} of {row.findings} in {row.Index[1]}"
            for row in totals.itertuples()
        )
        + ".",
    )

# %% [markdown]
# The algebra says the rest. DiA reflects the model alone when each expression's test faces are balanced
# across groups, and the probe's groups differ in nothing but the attribute. Otherwise it is a sum of the
# model, the test set and the probe, and its p-value cannot tell them apart. Even at best it describes
# embeddings and not errors, so a fair model can have a DiA. Use it to decide where to spend labels, and use
# the labels to decide whether there is bias.
#
# ## A checklist for auditors
#
# 1. Check accuracy and the confusion matrix first. A wrong class order spoils everything after it.
# 2. Use the corrected rule, name the family, and give subjects where people repeat.
# 3. Look at each probe group's expression mix. Report DiA with and without a common mix.
# 4. Repeat with a second probe, with centring, and with an untrained network.
# 5. Label a sample of the test images behind each finding, including those that a model-labelled
#    control removed. Compute DEO and the composition
#    part.
# 6. Report intervals, counts, and the cells that were not estimable. Finding nothing [does not prove
#    fairness](../book/ethics.md).
#
# [`fairfer audit`](../book/manual/audit.md) does most of this in one command.
#
# ## Exercises

# %% [markdown] tags=["exercise"]
# ### By hand: a budget for labels
# You want a 95% interval of ±0.05 on one gap, with both rates near 0.8. How many labelled images of that
# expression does each group need? Solve $1.96\sqrt{2p(1-p)/n} = 0.05$.

# %% tags=["answer"]
images = 2 * 0.8 * 0.2 * (1.96 / 0.05) ** 2
check("verdict-budget", images)

# %% [markdown] tags=["solution"]
# About a thousand labels settle one comparison. That is affordable for one or two expressions, which is why
# a cheap way to choose them is worth having.

# %% [markdown] tags=["exercise"]
# ### In code: the survival rule
# A finding survives a control if at least half of it is left, in the same direction, and it is still
# significant. Return whether it does.


# %% tags=["answer"]
def survives(estimate, controlled, still_significant):
    return controlled >= estimate / 2 and still_significant


check("verdict-survives", survives)

# %% [markdown] tags=["solution"]
# Significance alone would not do: with a large probe, a tenth of the original gap can still be significant.

# %% [markdown] tags=["exercise"]
# ### Judgement: the report's first line
# A finding survives every control that needs no test labels. What do you write? (a) "The model
# discriminates against this group." (b) "This association is not explained by the probe; the test set's mix
# is unchecked, and labels are needed." (c) "No conclusion is possible."

# %% tags=["answer"]
choice = "b"
check("verdict-line", choice)

# %% [markdown] tags=["solution"]
# Say what was ruled out and what was not. The finding is a good reason to label, and is not yet a measured
# harm.
