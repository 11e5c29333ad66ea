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
# # Does DiA agree with the ground truth?
#
# The paper's main experiment hides the test set's group labels, estimates the bias without them, and then
# compares. Its rival is the obvious alternative: guess the labels with a classifier, and compute DEO from
# those {term}`pseudo-labels <Pseudo-label>`. On AffectNet the paper reports that DiA comes closer, and finds reference groups
# that pseudo-labels miss.
#
# **You will learn** to read the paper's validation tables and its L1 distance. **You need** DEO, DiA and
# validated values, from chapters 1 to 3.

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
comparison = ""

# %% tags=["setup"]
import numpy as np
import pandas as pd
from fairfer_lib import guess_groups
from fairfer_lib.companion import page
from fairfer_lib.companion.page import charts, check

run = page.open_study(globals())

# %% [markdown]
# ## A case small enough to check
#
# A **case** is one attribute and one expression. Its {term}`L1 distance` is the mean absolute difference
# between a method's {term}`validated values <Validated value>` and the ground truth's, over the groups $k$
# other than the {term}`reference group`:
#
# $$L_1 = \operatorname*{mean}_{k} \lvert \text{method}_k - \text{truth}_k \rvert. \tag{11}$$
#
# If the method picked another reference group, the two rows are not comparable, and L1 is NaN. Matching the
# rows of the two tables does that for us.

# %%
CASE = ["attribute", "expression"]


def l1(method, truth):
    pair = [*CASE, "reference", "group"]
    both = truth.merge(method, "left", on=pair, suffixes=("", "_method"))
    both["L1"] = (both["validated"] - both["validated_method"]).abs()
    return both.groupby(CASE)["L1"].mean()


# %% [markdown]
# Here the method agrees that A is happiness's reference, and is out by 0.04 and 0.02. For sadness it picks
# the wrong reference.


# %%
def tiny(references, groups, validated):
    rows = {"attribute": "group", "expression": ["happy"] * 2 + ["sad"] * 2}
    rows |= {"reference": list(references), "group": list(groups)}
    return pd.DataFrame(rows | {"validated": validated})


small_truth = tiny("AABB", "BCAC", [0.10, 0, 0.05, 0])
small_method = tiny("AACC", "BCAB", [0.06, 0.02, 0, 0])
print(l1(small_method, small_truth).to_string())

# %% [markdown]
# The paper prints such a table for each method and attribute. This function will draw ours.


# %%
def show_tables(tables, note):
    for attribute, rows in tables.groupby("attribute", sort=False):
        chart = charts.gap_grid(rows, "method")
        page.show(chart, f"References and validated gaps for {attribute}, {note}")


# %% [markdown]
# ## The methods

# %%
page.needs(run, "labels")

# %% [markdown]
# These methods estimate bias without the test set's group labels, and each can use any probe.
#
# - **DiA**, from [chapter 2](02_dia.ipynb).
# - **Pseudo-labels**: DEO, with each test image's group named by a separate network. We train one for each
#   attribute on each probe set, if the study says how. That is our choice: it gives the rival the same
#   labelled faces that DiA gets.
# - **{term}`Guessed groups`**: DEO, with groups named by a linear classifier on the audited model's own embeddings,
#   as in [chapter 4](04_pilot.ipynb). It is not in the paper. It needs just what DiA needs, and the
#   predictions.

# %%
audit = run.audit()
truth = audit.deo().dropna(subset="estimate")

names = {"dia": "DiA", "pseudo_deo": "pseudo-labels"}
names["guessed_deo"] = "guessed groups"
methods = {
    (names[measure], probe): rows
    for measure in names
    if not audit.why_not(measure)
    for probe, rows in audit.measure(measure).groupby("probe", sort=False)
}
probe = run.followed(audit.dia())["probe"]

# %% [markdown]
# The paper's reviewers asked for controls, which chapters [8](08_composition.ipynb) and [10](10_probes.ipynb)
# explain. We score DiA under two of them as well: with the test set's groups balanced, and with the probe's
# expressions evened out.

# %%
controls = {"balanced": "DiA, balanced", "common_mix": "DiA, common mix"}
for control, name in controls.items():
    if not audit.why_not(control):
        tested = audit.dia(control).dropna(subset="p_paper")
        for each, rows in tested.groupby("probe", sort=False):
            methods[name, each] = rows

# %% [markdown]
# Beating a poor classifier would prove nothing, so check the labels of DiA's rivals first. DiA guesses none.
# Guess each test image's
# group, and take the share of each true group that is guessed rightly.


# %%
def share_right(guessed, attribute):
    known = audit.test.table[attribute].dropna().astype(str)
    return (guessed[known.index].astype(str) == known).groupby(known).mean()


faces, right = audit.probes[probe], {}
for attribute in run.labelled:
    groups = faces.table[attribute]
    chances = guess_groups(audit.test.embeddings, faces.embeddings, groups)
    guessed = chances.idxmax(axis=1)
    right["guessed groups", attribute] = share_right(guessed, attribute)

# %% [markdown]
# Some studies have a **labeller**, a strong model that supplies the groups which a test set lacks. Where the groups
# are known, we check it too.

# %%
others = {"the labeller": run.labeller_groups()}
if ("pseudo-labels", probe) in methods:
    others["pseudo-labels"] = run.pseudo_labels(probe)
for name, groups in others.items():
    for attribute, guessed in groups.items():
        right[name, attribute] = share_right(guessed, attribute)

# %%
shares = pd.concat(right, names=["method", "attribute", "group"])
shares = shares.reset_index(name="share labelled rightly")
chart = charts.dots(shares, "share labelled rightly", "group", series="method")
page.show(
    chart, f"How often each test group gets the right label, by the {probe} probe"
)

# %% [markdown]
# A wrong label moves a face into another group. If such errors are random they shrink a true gap. If they
# fall on the faces that the model also gets wrong (blurred ones, say), they can create one.
#
# ## The tables
#
# These are the counterparts of the paper's Tables I to VI. A star marks the reference group, a number is a
# validated gap below it, a dot is a gap that was set to zero, and n/a is {term}`not estimable`. Shading is
# scaled within each panel, because DiA is in cosines and the others are in rates.

# %%
papers = {"ground truth": audit.deo()}
for (name, each), rows in methods.items():
    if name in ("DiA", "pseudo-labels"):
        papers[f"{name}, {each}"] = rows[rows["attribute"].isin(run.labelled)]
papers = pd.concat(papers, names=["method"]).reset_index(0).reset_index(drop=True)
show_tables(papers, f"{rule} rule")

# %% [markdown]
# Where the ground truth's row has only dots, the test set is too small to be sure of its star. A real gap
# can hide there, so a method's number is not necessarily a false alarm.
#
# ## Scoring the methods
#
# An average that skips NaN flatters a method, since its worst cases drop out. So we score two things.
#
# **Direction:** does the method name the right reference? We count only the cases with a significant true
# gap. Elsewhere the true reference is uncertain, and a method that shares its test images has an unearned
# advantage in matching it. Each case counts once for each probe.
#
# **Size:** the paper's own contest, between DiA and pseudo-labels. We take the mean L1 over the *shared* cases, in
# which both have the right reference with the same probe, and also score the answer "no bias". L1 depends on the rule
# for significance. This contest uses the paper's, and the folded table has both.


# %%
def by_rule(rows, name):
    return rows.assign(validated=rows["estimate"] * (rows[f"p_{name}"] <= alpha))


def distances(name):
    true = by_rule(truth, name)
    table = {key: l1(by_rule(rows, name), true) for key, rows in methods.items()}
    for each in run.probes:
        table["no bias", each] = l1(true.assign(validated=0), true)
    return pd.DataFrame(table).rename_axis(columns=["method", "probe"])


# %%
tables = {name: distances(name) for name in ("paper", "corrected")}
cases = pd.concat(tables, names=["rule"])
cases = cases.melt(value_name="L1", ignore_index=False).reset_index()
has_gap = (truth["p_corrected"] <= alpha).groupby([truth[c] for c in CASE]).any()
cases = cases.join(has_gap.rename("true gap"), on=CASE)

lost = cases["L1"].isna() & cases["method"].isin(["DiA", "pseudo-labels"])
cases["shared"] = ~lost.groupby([cases[c] for c in [*CASE, "probe"]]).transform("any")


# %%
def scores_of(cases):
    cases = cases[cases["rule"] == "paper"]
    clear = cases[cases["true gap"] & (cases["method"] != "no bias")]
    scores = clear.groupby("method", sort=False)["L1"].agg(right="count", of="size")
    distance = cases[cases["shared"]].groupby("method", sort=False)["L1"].mean()
    return scores.reindex(cases["method"].unique()).astype("Int64").join(distance)


scores = scores_of(cases)
page.table(scores.rename_axis(None), index=True)

# %% tags=["hide-input"]
kept = by_rule(papers, "paper").assign(validated=lambda rows: rows["validated"].abs())
columns = ["method", *CASE, "reference", "group", "estimate", "validated"]
page.keep(validation=cases, guesses=shares, tables=kept[columns])
each_case = cases.pivot(index=[*CASE, "method", "probe"], columns="rule", values="L1")
page.table(each_case.reset_index(), folded="L1 for each case and rule (a dash is NaN)")

# %%
page.end_needs()

# %% [markdown]
# ## Where it breaks
#
# L1 subtracts a gap in cosines from a gap in rates, and two zeros agree perfectly, whatever lay behind
# them. [Chapter 11](11_metric.ipynb) asks whether it is the right yardstick at all. And one model has few
# significant gaps: a coin gets two of two right one time in four. We conclude nothing from fewer than five cases.
#
# ## On real faces
#
# The [recorded runs](01_data.ipynb#the-recorded-runs) put Swin-T through the same scoring. Their pseudo-labels come
# from a ViT-S that learnt from one probe, and their labeller is SigLIP, which sees each face as small and grey as
# FER2013's are. First see how good both are, where the groups are known.

# %% recorded=["*"]
real = page.recorded("guesses").query("data != 'FER2013'")
real = real.groupby(["data", "attribute", "method"], sort=False).mean(numeric_only=True)
real = real.reset_index().assign(labels=lambda r: r["data"] + ", " + r["attribute"])
chart = charts.dots(real, "share labelled rightly", "labels", series="method")
page.show(chart, "How often a group gets the right label, on average (recorded)")

# %% [markdown]
# Here are the paper's tables for FER2013, with its four methods and by its own rule. The ground truth's groups are
# SigLIP's.

# %%
real = page.recorded("tables").query("data == 'FER2013'")
show_tables(real, "on FER2013 (recorded)")

# %% [markdown]
# And here is their L1 for each expression, in hundredths, with the controls beside it. A dash is a wrong reference.

# %%
real = page.recorded("validation").query("data == 'FER2013' and rule == 'paper'")
for attribute, rows in real.groupby("attribute", sort=False):
    table = rows.pivot(index=["method", "probe"], columns="expression", values="L1")
    page.table(100 * table, digits=1, index=True, folded=f"L1 by {attribute}")

# %% [markdown]
# We judge the paper's claim by DiA's **lead** over pseudo-labels, in L1 (in hundredths) and in how often it names
# the reference group (in per cent). Above
# zero, DiA is the better. A lead counts if its interval leaves out zero.


# %% tags=["rule"]
def judge_closeness(leads):
    wins, loses = any(leads["ci_low"] > 0), any(leads["ci_high"] < 0)
    if wins:
        return "Mixed" if loses else "Holds"
    return "Does not hold" if loses else "Not shown"


# %%
page.claim(2, judge_closeness)

# %% [markdown]
# FER2013's groups are a model's guesses, so how far can they be trusted? The rows "with SigLIP's groups" repeat the
# scoring on the other sets, with SigLIP's guesses in place of their own groups. The first row widens FER2013's
# intervals by the mean distance that this moved them, and gives the verdict.
#
# ## What we found

# %% [markdown] tags=["finding"]
# **On real faces (recorded), the paper's claim is not shown: DiA did not beat pseudo-labels.** By the paper's rule,
# pseudo-labels had the lower, and so better, L1 on all five test sets, one of them generated, but on too few cases to
# be sure. On FER2013, whose groups are model-labelled, DiA did no better than always answering “no bias”. Few gaps
# were significant. For those, DiA named the favoured group less often than pseudo-labels on FER2013, and both always
# named it on the other four sets.

# %% tags=["hide-input"]
if not run.labelled:
    page.answer("The test set has no group labels, so there is nothing to score.")
elif has_gap.sum() < 5:
    cases_with_gaps = page.counted(has_gap.sum(), "case")
    page.answer(f"Too few to judge: the true gap is significant in {cases_with_gaps}.")
else:
    named = scores.filter(names.values(), axis=0).itertuples()
    counts = ", ".join(f"{name} in {n} of {of}" for name, n, of, _ in named)
    page.answer(
        f"Where the true gap is clear, its favoured group is named by {counts}."
    )

# %% [markdown]
# ## Exercises

# %% [markdown] tags=["exercise"]
# ### By hand: L1
# Both tables take A as the reference. The ground truth's validated gaps for B, C and D are 0.10, 0 and
# 0.04. A method's are 0.04, 0.03 and 0.04. What is L1?

# %% tags=["answer"]
distance = (0.06 + 0.03 + 0) / 3
check("validation-l1", distance)

# %% [markdown] tags=["solution"]
# Differences count by their size, so an overestimate does not make up for an underestimate.

# %% [markdown] tags=["exercise"]
# ### In code: the reference-group rule
# Given one expression's TPR for each group, return the gaps of the other groups below the reference, in
# their original order.


# %% tags=["answer"]
def gaps_below_reference(rates):
    return np.delete(rates.max() - rates, rates.argmax())


check("validation-reference", gaps_below_reference)

# %% [markdown] tags=["solution"]
# When two groups are nearly level, a few images decide which is the reference, and with it whether L1 is a
# number or NaN.

# %% [markdown] tags=["exercise"]
# ### Judgement: a flattering average
# Over seven expressions, method X has a mean L1 of 0.01 with five NaN. Method Y has 0.02 with none. Which
# is better? (a) X, by a factor of two. (b) These means cannot be compared, and Y found more reference
# groups. (c) They are equal once NaN is counted as zero.

# %% tags=["answer"]
choice = "b"
check("validation-nan", choice)

# %% [markdown] tags=["solution"]
# X's mean covers only the two cases that it got right. Compare on shared cases, or with a measure that is
# defined for all of them.

# %% [raw] tags=["answer-key"]
# validation-l1:
#   answer: 0.03
#   hint: Average the sizes of the three differences.
#   mistakes: {0.09: That is the sum. Take the mean., 0.01: Use absolute differences., 0.0225: Leave the reference group out.}
# validation-reference:
#   hint: Subtract every rate from the highest, and leave out the reference itself.
#   cases:
#     - {arguments: [[0.6, 0.9, 0.8]], answer: [0.3, 0.1]}
#     - {arguments: [[0.7, 0.7, 0.5]], answer: [0, 0.2]}
# validation-nan:
#   answer: b
#   hint: Answer with a letter, and ask which cases each mean covers.
#   mistakes: {a: X's mean covers only two of the seven., c: NaN marks a wrong reference and zero is a perfect score.}
