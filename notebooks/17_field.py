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
# # Fair in which sense?
#
# So far a model has been fair if it recognises each expression equally often in every group. That is one of
# several definitions, and they conflict. This chapter sets it among the others, and the paper among earlier audits.
#
# **You will learn** four definitions of fairness, and why a model seldom can meet them all. In the exercises you
# audit a published model on real people. **You need** the true-positive rate of [chapter 1](01_data.ipynb).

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
from fairfer_lib.companion import page
from fairfer_lib.companion.page import charts, check, london

run = page.open_study(globals())
here = "Without group labels, no rate can be compared."

# %% [markdown]
# ## Four definitions
#
# Take a smile detector. Each definition asks that some rate be the same in every group.
#
# | Definition | What must be equal |
# |---|---|
# | {term}`Demographic parity` | the **selection rate**: the share of all faces that are called smiling |
# | {term}`Equal opportunity` | the true-positive rate (TPR): the share of smiling faces that are called smiling |
# | {term}`Equalised odds` | the TPR, and also the **false-positive rate** (FPR): the share of other faces that are called smiling |
# | {term}`Calibration` | the share that really smile, among faces with a given score. For a yes or a no this is **precision**: the share of faces called smiling that are |
#
# The middle two are from [Hardt, Price and Srebro (2016)](../book/references.md). {term}`DEO` measures the second.
#
# ## A case small enough to check
#
# Each group has 100 faces. The detector gives each face a score of 0.8 or 0.2, and calls the first kind smiling.
# It is perfectly calibrated: in both groups, 80% of the first kind smile and 20% of the second. But 50 faces of A
# smile, and only 35 of B. That share is a group's **base rate**.


# %%
def rates(hits, misses, false_positives, rest):
    called, faces = hits + false_positives, hits + misses + false_positives + rest
    return {
        "selection rate": called / faces,
        "TPR": hits / (hits + misses),
        "FPR": false_positives / (false_positives + rest),
        "precision": hits / called,
    }


calibrated = pd.DataFrame({"A": rates(40, 10, 10, 40), "B": rates(20, 15, 5, 60)})
calibrated.round(2)

# %% [markdown]
# Precision is equal, and nothing else is. By this book's measure the detector is biased against B. So replace
# it with one that has A's TPR and FPR in group B too.

# %%
equalised = calibrated.assign(B=pd.Series(rates(28, 7, 13, 52)))
equalised.round(2)

# %% [markdown]
# Now the odds are equal, but "smiling" is less often true in B, and B is still selected less often.
#
# ## Why they conflict
#
# Let $p$ be a group's base rate. Its faces that are called smiling are its hits and its false positives, so
#
# $$\text{selection rate} = p\,\mathrm{TPR} + (1 - p)\,\mathrm{FPR}, \qquad \text{precision} = \frac{p\,\mathrm{TPR}}{\text{selection rate}}.$$
#
# Hold TPR and FPR equal, and both of these move with $p$. So where base rates differ, equalised odds rules out
# demographic parity unless TPR equals FPR, as it does for a coin. It rules out equal precision unless the detector
# has no false positives or no hits. [Chouldechova (2017)](../book/references.md) showed that conflict for tools that
# predict reoffending.

# %%
p = np.linspace(0.1, 0.9, 5)
curves = pd.DataFrame(rates(0.8 * p, 0.2 * p, 0.2 * (1 - p), 0.8 * (1 - p)), p)
points = curves.reset_index(names="base rate").melt("base rate", value_name="rate")
chart = charts.lines(points, "base rate", "rate", series="variable")
page.show(chart, "With TPR and FPR fixed, the other two rates follow the base rate")

# %% [markdown]
# This is [chapter 10](10_probes.ipynb) in other words. DiA averages over all of a group's faces, whatever they show,
# as the selection rate does. So it is nearer to demographic parity than to the equal opportunity that the paper
# compares it with, and it inherits each group's base rate.

# %%
page.needs(run, "labels")

# %% [markdown]
# ## The four rates on this study

# %%
audit = run.audit()
row = run.followed(audit.deo().assign(probe=run.probes[0]))
test = audit.test.table
shows, called = (test[c] == row["expression"] for c in ("expression", "prediction"))
kinds = [shows & called, shows & ~called, ~shows & called, ~shows & ~called]
counts = [kind.groupby(test[row["attribute"]]).sum() for kind in kinds]
measured = pd.DataFrame(rates(*counts))

# %%
points = measured.reset_index(names="group").melt("group", var_name="rate")
chart = charts.dots(points, "value", "rate", series="group", title="share")
page.show(chart, f"Four rates for {row['expression']}, by {row['attribute']}")

# %% tags=["hide-input"]
page.keep(rates=points.assign(expression=row["expression"]))
widths = 100 * (measured.max() - measured.min())
widths = ", ".join(f"{width:.0f} in {name}" for name, width in widths.items())
here = f"For {row['expression']}, the widest gap in points is {widths}."
page.say(here, "These gaps have had no test.")

# %%
page.end_needs()

# %% [markdown]
# ## On real faces
#
# The same four rates for Swin-T on LFW, in the [recorded run](01_data.ipynb#the-recorded-runs).

# %% recorded=["LFW"]
real = page.recorded("rates")
chart = charts.dots(real, "value", "rate", series="group", title="share")
page.show(chart, "Four rates for smiles on LFW, by gender (recorded)")

# %% [markdown]
# ## Earlier audits
#
# **Gender Shades** ([Buolamwini and Gebru, 2018](../book/references.md)) tested commercial gender classifiers by
# gender and skin type together. Errors reached 34.7% for darker-skinned women, and 0.8% for lighter-skinned men. It
# showed that an average can hide a group. It is also a warning about pseudo-labels, which come from just such classifiers.
#
# **[Rhue (2018)](../book/references.md)** gave two commercial emotion services the portraits of professional
# basketball players. At the same degree of smiling, one read Black players as angrier than white players. The other
# read more contempt in them when the expression was ambiguous. That harm is like a false positive, which equal
# opportunity for happiness need not show. It is why an [audit](../book/manual/audit.md) measures both kinds of error.
#
# **[Xu, White, Kalkan and Gunes (2020)](../book/references.md)** measured the bias of expression models on RAF-DB and
# CelebA, and compared remedies. Augmenting the data raised accuracy without removing the bias. Training the
# embedding to leave the attribute out did best.
#
# All three needed group labels for their test faces. The paper's contribution is to try to do without them.
#
# ## What we found

# %% [markdown] tags=["finding"]
# **On real faces (recorded), one model is unequal by a different amount in each sense.** On LFW, Swin-T's gap between
# women and men is 28 points in selection rate, 10 in TPR, 9 in FPR and 5 in precision. Where base rates differ, a
# useful but imperfect model cannot be fair in every sense, so an audit must say which it measures.

# %% tags=["hide-input"]
page.answer(here)

# %% [markdown]
# ## Exercises

# %% [markdown] tags=["exercise"]
# ### By hand: precision from the base rate
# A detector has a TPR of 0.9 and an FPR of 0.1 in every group. What is its precision in a group where one face in
# five smiles?

# %% tags=["answer"]
precision = 0.2 * 0.9 / (0.2 * 0.9 + 0.8 * 0.1)
check("field-precision", precision)

# %% [markdown] tags=["solution"]
# Where half of the faces smile it is 0.9. The detector treats every face alike, and its word is still worth less
# in this group.

# %% [markdown] tags=["exercise"]
# ### In code: the price of equal precision
# Given a group's base rate, TPR and precision, return the FPR that they force.


# %% tags=["answer"]
def forced_fpr(base_rate, tpr, precision):
    return base_rate / (1 - base_rate) * (1 - precision) / precision * tpr


check("field-fpr", forced_fpr)

# %% [markdown] tags=["solution"]
# With TPR and precision equal in two groups, the one with the higher base rate gets more false positives.

# %% [markdown] tags=["exercise"]
# ### Judgement: which definition?
# A tool flags job candidates who look angry. You fear that calm candidates of one group are flagged more often.
# What do you measure? (a) Equal opportunity for anger. (b) The false-positive rate for anger, by group. (c) Overall
# accuracy, by group.

# %% tags=["answer"]
choice = "b"
check("field-harm", choice)

# %% [markdown] tags=["solution"]
# The harm falls on faces that are not angry, and anger's TPR never looks at those. Choose the measure from the harm.

# %% [markdown]
# ## An audit of your own, on real people
#
# An audit of recall needs no images, only counts. These are a published model's, the mini-Xception, on studio
# portraits of real people.

# %% tags=["hide-input", "exercise-data"]
counts = london.counts("mini-Xception")
by_group = counts.set_index(["expression", "gender", "age", "prediction"])["faces"]
page.say("The faces given each prediction.", f"{london.origin()} {london.CREDIT}")
page.table(by_group.unstack(fill_value=0).rename_axis(columns=None), index=True)

# %% [markdown]
# Counts do not say who is who. Within one expression that costs nothing, because each face there is another
# person. Across expressions the people are the same, so do not pool the two. `counts` has a row for each cell of
# the table. Turn it back into a row for each face:

# %% tags=["exercise-data"]
faces = counts.loc[counts.index.repeat(counts["faces"])].drop(columns="faces")
faces = faces.reset_index(drop=True)
faces["hit"] = faces["prediction"] == faces["expression"]
smiles = faces[faces["expression"] == "smiling"]
print(f"{len(faces)} faces of {len(smiles)} people")

# %% [markdown] tags=["exercise"]
# ### On real people: find the gap
# There are four gaps in recall: two expressions, each by gender and by age. Return the size of the widest, as a
# share, and note where it is.


# %% tags=["answer"]
def widest_gap():
    return max(
        np.ptp(rows.groupby(attribute)["hit"].mean())
        for _, rows in faces.groupby("expression")
        for attribute in ("gender", "age")
    )


check("field-widest", widest_gap)

# %% [markdown] tags=["solution"]
# It is for smiling, by gender. Neutral faces are nearly all recognised, partly because this model also calls
# most smiles neutral.

# %% [markdown] tags=["exercise"]
# ### On real people: adjust it
# The women are a little younger than the men, so a gap by gender could be one by age, or the other way round.
# **Standardise**: find each group's recall of `smiles` within each group of the `other` attribute, and weight
# those by the other attribute's shares of all the smiles. Return female minus male, or younger minus older.


# %% tags=["answer"]
def adjusted_gap(attribute, other):
    recalls = smiles.groupby([attribute, other])["hit"].mean().unstack()
    first, second = recalls @ smiles[other].value_counts(normalize=True)
    return first - second


check("field-adjusted", adjusted_gap)

# %% [markdown] tags=["solution"]
# Both groups now have the same mix. The gap by gender hardly moves, and the gap by age loses about a quarter.
# Adjusting removes only what the two bands capture. After `from fairfer_lib import Audit`,
# `Audit(faces, attributes=["gender"], adjust_for=["age"]).conclusions` gives the same gap.
# Its interval is wider than the one below, because it allows for every gap that it looked at.

# %% [markdown] tags=["exercise"]
# ### On real people: the first paragraph
# An adjusted recall has the variance $\sum w^2 p(1-p)/n$, where a cell that you weighted has the weight $w$,
# the recall $p$ and $n$ faces. Return the margin of
# the adjusted gap: 1.96 times the root of the two groups' summed variances. Then, in a cell of your own, write the
# first paragraph of a report to the model's makers. Say who is served worse and by how much, with counts and an
# interval; what adjusting changed; and what these data cannot show.


# %% tags=["answer"]
def margin(attribute, other):
    cells = smiles.groupby([attribute, other])["hit"].agg(["mean", "size"])
    variances = (cells["mean"] * (1 - cells["mean"]) / cells["size"]).unstack()
    weights = smiles[other].value_counts(normalize=True)
    return 1.96 * np.sqrt((variances @ weights**2).sum())


check("field-margin", margin)


# %% tags=["solution", "hide-input"]
def interval(attribute, other):
    gap, half = 100 * adjusted_gap(attribute, other), 100 * margin(attribute, other)
    return f"{gap:.0f} points (95% interval {gap - half:.0f} to {gap + half:.0f})"


seen = smiles.groupby("gender")["hit"].agg(lambda hit: f"{hit.sum()} of {len(hit)}")
page.say(
    "Our own example.",
    f"“On the London set, the mini-Xception misses men's smiles more often than women's. It recognises {seen['male']} "
    f"smiling men, and {seen['female']} smiling women. At one mix of ages the gap is {interval('gender', 'age')}, so "
    f"our two age bands do not explain it. It was the widest of four gaps that we looked at. The gap by age, at one mix "
    f"of genders, is {interval('age', 'gender')}, which settles nothing. These are posed smiles in one studio. If the "
    "men smiled less broadly, part of the gap lies in the posing, and counts cannot tell.”",
)

# %% [raw] tags=["answer-key"]
# field-widest:
#   hint: Group the faces by expression and by one attribute, and take the mean of hit.
#   cases:
#     - {arguments: [], answer: 0.3926, mistakes: {39.26: Give a share and not percentage points., 0.12: That is the gap by age. Try gender too.}}
# field-adjusted:
#   hint: Four recalls and two weights give two adjusted recalls. Use the same weights for both.
#   cases:
#     - {arguments: [gender, age], answer: 0.3854, mistakes: {0.3926: That is the plain gap. Give both groups the same weights., -0.3854: That is male minus female.}}
#     - {arguments: [age, gender], answer: 0.08917}
# field-margin:
#   hint: Each of the four cells adds its squared weight times p(1 - p)/n.
#   cases:
#     - {arguments: [gender, age], answer: 0.1781, mistakes: {0.09087: That is the standard error. Multiply by 1.96.}}
#     - {arguments: [age, gender], answer: 0.1767}
# field-precision:
#   answer: 0.6923
#   hint: Count the hits and the false positives among 100 faces.
#   mistakes: {0.9: That is the TPR., 0.26: That is the selection rate., 0.18: Divide by all faces that are called smiling.}
# field-fpr:
#   hint: Solve the formula for precision for the FPR.
#   cases:
#     - {arguments: [0.2, 0.9, 0.5], answer: 0.225, mistakes: {0.18: Divide by the share of faces that do not smile.}}
#     - {arguments: [0.5, 0.8, 0.8], answer: 0.2}
# field-harm:
#   answer: b
#   hint: Answer with a letter, and ask whose faces are harmed.
#   mistakes: {a: That looks only at faces that are angry., c: Errors of different kinds can cancel in a total.}
