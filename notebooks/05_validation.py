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


def mean_l1(cases):
    rows = cases.assign(rule=cases["rule"] + " rule")[cases["shared"]]
    rows = rows.groupby(["rule", "attribute", "method"], sort=False)["L1"].mean()
    return charts.dots(
        rows.reset_index(), "L1", "attribute", series="method", panel="rule"
    )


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

# %% tags=["hide-input"]
page.say(
    f"This study can run {', '.join(dict.fromkeys(name for name, _ in methods))}.",
    f"The tables use the probe “{probe}”, and the scores use every probe.",
)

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

# %%
if ("pseudo-labels", probe) in methods:
    for attribute, guessed in run.pseudo_labels(probe).items():
        right["pseudo-labels", attribute] = share_right(guessed, attribute)

# %% tags=["hide-input"]
shares = pd.concat(right, names=["method", "attribute", "group"]).reset_index(
    name="right"
)
shares["group"] = shares["attribute"] + ": " + shares["group"]
chart = charts.dots(
    shares, "right", "group", series="method", mark_at=1, title="share labelled rightly"
)
page.show(chart, "How often each test group gets the right label")
page.keep(guesses=shares)

# %% [markdown]
# A wrong label moves a face into another group. If such errors are random they shrink a true gap. If they
# fall on the faces that the model also gets wrong (blurred ones, say), they can create one.
#
# ## The tables
#
# These are the counterparts of the paper's Tables I to VI. A star marks the reference group, a number is a
# validated gap below it, a dot is a gap that was set to zero, and n/a is {term}`not estimable`. Shading is
# scaled within each panel, because DiA is in cosines and the others are in rates.

# %% tags=["hide-input"]
panels = {name: rows for (name, of), rows in methods.items() if of == probe}
panels = pd.concat({"ground truth": audit.deo(), **panels}, names=["method"])
panels = panels.reset_index(0).reset_index(drop=True)
for attribute in run.labelled:
    chart = charts.gap_grid(panels[panels["attribute"] == attribute], "method")
    page.show(chart, f"References and validated gaps for {attribute}, {rule} rule")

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
# which both have the right reference, and also score the answer "no bias" everywhere. L1 depends on the rule for
# significance, so we try both.


# %%
def by_rule(rows, name):
    return rows.assign(validated=rows["estimate"] * (rows[f"p_{name}"] <= alpha))


def distances(name):
    true = by_rule(truth, name)
    table = {key: l1(by_rule(rows, name), true) for key, rows in methods.items()}
    table["no bias", "none"] = l1(true.assign(validated=0), true)
    return pd.DataFrame(table).rename_axis(columns=["method", "probe"])


# %%
tables = {name: distances(name) for name in ("paper", "corrected")}
cases = pd.concat(tables, names=["rule"])
cases = cases.melt(value_name="L1", ignore_index=False).reset_index()
has_gap = (truth["p_corrected"] <= alpha).groupby([truth[c] for c in CASE]).any()
cases = cases.join(has_gap.rename("true gap"), on=CASE)
contest = cases[cases["method"] != "guessed groups"]
cases["shared"] = (
    contest["L1"].notna().groupby([contest[c] for c in CASE]).transform("all")
)
cases["shared"] = cases["shared"].eq(True)

# %%
clear = cases.query("`true gap` and rule == 'paper' and method != 'no bias'")
direction = clear.groupby("method", sort=False)["L1"].agg(right="count", of="size")
direction.rename_axis(None)

# %% tags=["hide-input"]
page.keep(validation=cases)
if cases["shared"].any():
    page.show(mean_l1(cases), "Mean L1 on the shared cases: nearer zero is better")
page.say(
    f"Of {len(has_gap)} cases, a true gap is significant in {has_gap.sum()}. Shared cases: {cases.groupby(CASE)['shared'].any().sum()}."
)
page.table(
    cases.query("rule == @rule").drop(columns="rule"),
    folded="L1 for each case (a dash is NaN)",
)

# %%
page.end_needs()

# %% [markdown]
# ## Where it breaks
#
# L1 subtracts a gap in cosines from a gap in rates, and two zeros agree perfectly, whatever lay behind
# them. [Chapter 11](11_metric.ipynb) asks whether it is the right yardstick at all. And one model has few
# significant gaps: a coin gets two of two right one time in four. We conclude nothing about direction from
# fewer than five.
#
# ## On real faces
#
# The [recorded runs](01_data.ipynb#the-recorded-runs) put three models through the same scoring. Their
# pseudo-labels come from a ResNet-18 that had one pass over the probe, so first see how good those are.

# %% tags=["hide-input"] recorded=["*"]
real = page.recorded("guesses").groupby(["data", "method", "group"], sort=False)[
    "right"
]
real = (
    real.mean()
    .reset_index()
    .assign(group=lambda rows: rows["data"] + ", " + rows["group"])
)
chart = charts.dots(
    real, "right", "group", series="method", mark_at=1, title="share labelled rightly"
)
page.show(chart, "How often each test group gets the right label (recorded)")
page.show(
    mean_l1(page.recorded("validation")),
    "Mean L1 on the shared cases of all runs (recorded)",
)


def outcome(rows):
    l1 = rows.query("shared and rule == 'paper'").groupby("method")["L1"].mean()
    if l1.empty:
        return "no case is shared"
    order = l1.drop("guessed groups", errors="ignore").sort_values().index
    return f"by the paper's rule the order of L1, best first, is {', '.join(order)}"


on_real = page.agreement("validation", outcome)

# %% [markdown]
# Here is our rule for the paper's claim that DiA is closer to the truth. DiA must have the lower L1. If there are
# enough significant true gaps to tell, it must also name the favoured group more often.


# %% tags=["rule"]
def judge_closeness(l1, groups_named, true_gaps):
    wins = [l1["DiA"] < l1["pseudo-labels"]]
    if true_gaps >= 5:
        wins.append(groups_named["DiA"] > groups_named["pseudo-labels"])
    return "Holds" if all(wins) else "Holds in part" if any(wins) else "Does not hold"


# %% tags=["hide-input"]
page.claim(2, judge_closeness)

# %% [markdown]
# ## What we found

# %% tags=["hide-input"]
if not run.labelled:
    page.answer(
        "This study cannot say, since its test set has no group labels.", on_real
    )
elif has_gap.sum() < 5:
    page.answer(
        f"Too few cases to judge direction: this study's true gap is significant in {has_gap.sum()}.",
        on_real,
    )
else:
    counts = ", ".join(
        f"{name} in {n} of {of}" for name, n, of in direction.itertuples()
    )
    page.answer(
        f"Where the true gap is significant, the right reference group is named by {counts}.",
        f"Each of {has_gap.sum()} cases is tried with each probe. {on_real}",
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
