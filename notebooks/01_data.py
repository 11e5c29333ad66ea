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
# # The data and the model
#
# An audit starts with three things: a model, faces to test it on, and faces that tell the groups apart.
# This chapter meets all three, and measures bias in the usual way, so that the paper's shortcut has
# something to be compared with.
#
# **You will learn** to tell a test set from a probe set, and to compute a gap in true-positive rate. **You
# need** to know what a classifier and a confusion matrix are.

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
from fairfer_lib import deo
from fairfer_lib.companion import page
from fairfer_lib.companion.page import charts, check

run = page.open_study(globals())

# %% [markdown]
# ## A case small enough to check
#
# Eight faces are happy, four in group A and four in group B. The share of them that a model calls happy is
# its {term}`true-positive rate` (TPR), or {term}`recall`, for happiness. Work it out for each group.

# %%
group = np.array(list("AAAABBBB"))
predicted = np.array(3 * ["happy"] + ["sad"] + 2 * ["happy"] + 2 * ["sad"])

tpr_a = np.mean(predicted[group == "A"] == "happy")
tpr_b = np.mean(predicted[group == "B"] == "happy")
print(f"{tpr_a} - {tpr_b} = {tpr_a - tpr_b}")

# %% [markdown]
# A model gives **equal opportunity** if an expression is recognised as often in one group as in another.
# The **difference in equal opportunity** ({term}`DEO`) between groups $j$ and $k$, for expression $e$, is
#
# $$\mathrm{DEO}(e, j, k) = \mathrm{TPR}(e, j) - \mathrm{TPR}(e, k). \tag{6}$$
#
# Equations carry the paper's numbers. The paper calls DEO the **ground truth**. The library's `deo` gives
# the same gap, and calls the group with the highest rate the {term}`reference group`.

# %%
small = deo(["happy"] * 8, predicted, group)
assert np.isclose(small["estimate"].item(), tpr_a - tpr_b)
small[["expression", "reference", "group", "estimate"]]

# %% [markdown]
# ## Two kinds of set
#
# An {term}`attribute`, such as perceived gender, sorts faces into groups. The {term}`test set` has
# expression labels. In practice it seldom has group labels, which is the problem that the paper sets out
# to solve. A {term}`probe set` is the other way round: it has group labels, and needs no expression labels. To
# check the method we want a test set with both. A {term}`study` is one test set with its probes and its model,
# and the box above names the one that this copy of the book was built with.

# %%
sets = {f"{name} probe": run.images(name) for name in run.probes}
sets["test set"] = run.images("test")

for name, images in sets.items():
    labels = [each for each in run.attributes if each in images.table]
    print(f"{name}: {len(images):,} images")
    print("  group labels:", ", ".join(labels) or "none")

# %% tags=["hide-input"]
page.bullets(f"{name}: {note}" for name in sets for note in sets[name].notes)
if run.file.test.drawn:
    page.faces(sets["test set"].table, "expression")
    page.say("These faces are drawn,", "and their attributes are invented.")
if dials := run.file.dials:
    page.say(
        "Three dials set the truth, one for each kind of set.",
        "Each ties happiness to round ears, anger to pointed ears and sadness to a sky coat, from -1 (never together) "
        f"through 0 (unrelated) to 1 (always). In the training set the dial is at {dials.bias:g}, in the test set at "
        f"{dials.test_mix:g}, and in the probes at {dials.probe_mix:g}. Only the training set's can make the model unfair.",
    )

# %% [markdown]
# Count who is in each set. Every comparison with a small group will be uncertain.


# %%
def group_sizes(attribute):
    sizes = {
        name: images.table[attribute].value_counts()
        for name, images in sets.items()
        if attribute in images.table
    }
    return pd.DataFrame(sizes).sort_index()


sizes = pd.concat({each: group_sizes(each) for each in run.attributes})

# %% tags=["hide-input"]
page.table(sizes.rename_axis([None, None]).astype("Int64"), index=True)
(by, rarest, where), fewest = sizes.stack().idxmin(), sizes.min().min()
page.say(
    f"The smallest group is {rarest} ({by}):", f"{fewest:,.0f} images in the {where}."
)

# %% [markdown]
# ## The model
#
# The model is frozen: an audit never changes it. For each image we keep its **prediction** and its
# {term}`embedding`, the vector that enters its final classifier. A confusion matrix sets predictions against
# true expressions. Where the two agree, the cell is that expression's TPR.

# %%
audit = run.audit()
test = audit.test.table.dropna(subset="prediction")

expression, prediction = test["expression"], test["prediction"]
confusion = pd.crosstab(expression, prediction, normalize="index")
hit = prediction == expression
recalls = hit.groupby(expression).mean()

# %% tags=["hide-input"]
page.show(charts.heatmap(confusion), "Predictions for each expression, as shares")
page.say(
    f"The TPR is lowest for {recalls.idxmin()}, at {recalls.min():.0%}.",
    f"Each embedding has {audit.test.embeddings.shape[1]} values.",
)

# %% [markdown]
# ## Bias, when there are labels

# %%
page.needs(run, "labels")

# %% [markdown]
# Split the hits by group as well as by expression, here for the first labelled attribute. Every gap in
# `audit.deo()` is the difference between two of these rates.

# %%
attribute = run.labelled[0]
cells = hit.groupby([expression, test[attribute]])
rates = cells.agg(TPR="mean", images="size")

truth = audit.deo().dropna(subset="estimate")
for row in truth[truth["attribute"] == attribute].itertuples():
    tpr = rates.loc[row.expression, "TPR"]
    assert np.isclose(tpr[row.reference] - tpr[row.group], row.estimate)

# %%
rows = rates.rename_axis(["expression", "group"]).reset_index()
chart = charts.dots(rows, "TPR", "expression", series="group", mark_at=1)
page.show(chart, f"True-positive rate by {attribute}: DEO is the distance within a row")

# %% tags=["hide-input"]
page.keep(recalls=rows, gaps=truth.loc[:, "attribute":"p_corrected"])
fewest = rates["images"].min()
page.say(
    f"The smallest of these cells has {fewest:,} test images,",
    f"so one more mistake there moves DEO by {1 / fewest:.2g}.",
)

# %%
page.end_needs()

# %% [markdown]
# ## The recorded runs
#
# People's faces cannot be shipped with a book. So most chapters end with the same experiment, **recorded** on real
# faces. It is the paper's design on open data, and only totals and averages are kept.
#
# The model is Swin-T, a transformer that sees faces in grey at 224 pixels. Only its last stage was trained, on the
# seven expressions of FER2013. The probes are FairFace and UTKFace, which are photographs. No open test set has both
# seven expressions and groups, so there are three kinds of truth, and we keep them apart. *SigLIP* is a large
# published model that matches pictures with words.
#
# | Test set | Expressions | Groups |
# |---|---|---|
# | FER2013 | seven, from its makers | gender, race and age, {term}`model-labelled` by SigLIP |
# | LFW and London (photographs), and OMI (**generated** faces) | smiling or not, from people | from people: gender, and in OMI race and age too |
# | UTKFace, but not the probe's faces | happy or not, model-labelled | gender, race and age, as published |
#
# [The recorded runs](../book/manual/recorded.md) has the whole design, and the [data page](../book/manual/data.md)
# credits each set. Here are the model's recalls.

# %% recorded=["FER2013", "LFW"]
real = page.recorded("recalls")
real["expression"] = real["data"] + ", " + real["expression"]
chart = charts.dots(real, "TPR", "expression", series="group", mark_at=1)
page.show(chart, "True-positive rate by gender, on FER2013 and LFW (recorded)")

# %% [markdown]
# ## Where it breaks
#
# The ground truth is still an estimate from a finite test set. Some gap is expected by chance alone, and
# [chapter 3](03_permutation.ipynb) says how much. Worse, DEO cannot be computed at all without group labels
# on the test set. [Chapter 2](02_dia.ipynb) is the paper's way round that.
#
# ## What we found

# %% [markdown] tags=["finding"]
# **On real faces (recorded), the model recognises women's smiles 10 points more often than men's.** That is Swin-T on
# LFW, and it recognises men's faces without a smile 9 points more often than women's. Both gaps are significant.

# %% tags=["hide-input"]
accuracy = (
    f"The model labels {audit.accuracy.overall:.1%} of the test images correctly."
)
if run.labelled and len(truth):
    top = truth.loc[truth["estimate"].idxmax()]
    page.answer(
        f"{accuracy} Its widest gap between groups is {100 * top.estimate:.1f} points of TPR.",
        f"That is for {top.expression}, by {top.attribute}: {top.reference} minus {top.group}. It is the widest "
        f"of {len(truth)} gaps, so chance may have added to it.",
    )
else:
    page.answer(
        accuracy,
        "Its gaps in TPR cannot be measured, for want of group labels on the test set.",
    )

# %% [markdown]
# ## Exercises

# %% [markdown] tags=["exercise"]
# ### By hand: a gap
# A model recognises 45 of 50 happy faces in group A, and 140 of 200 in group B. What is DEO, A minus B?

# %% tags=["answer"]
gap = 45 / 50 - 140 / 200
check("data-gap", gap)

# %% [markdown] tags=["solution"]
# The rates are 0.9 and 0.7. Each group is divided by its own count, so group size drops out.

# %% [markdown] tags=["exercise"]
# ### In code: a true-positive rate
# Write a function that takes arrays of true and predicted labels and returns one expression's TPR.


# %% tags=["answer"]
def true_positive_rate(truth, predicted, expression):
    return np.mean(predicted[truth == expression] == expression)


check("data-rate", true_positive_rate)

# %% [markdown] tags=["solution"]
# Select by the true label first. Selecting by the prediction would give precision, which changes with how
# common the expression is.

# %% [markdown] tags=["exercise"]
# ### Judgement: equal accuracy
# A model has the same overall accuracy for two groups. Does it give equal opportunity? (a) Yes. (b) Yes, if
# the groups are of equal size. (c) Not necessarily.

# %% tags=["answer"]
choice = "c"
check("data-accuracy", choice)

# %% [markdown] tags=["solution"]
# It may be better at one expression in the first group and better at another in the second. The gaps cancel
# in the total, which is why this book measures each expression.

# %% [raw] tags=["answer-key"]
# data-gap:
#   answer: 0.2
#   hint: Work out each group's rate, then subtract.
#   mistakes: {-0.2: That is B minus A., 20: Give a share and not percentage points., -95: Subtract rates and not counts.}
# data-rate:
#   hint: Of the images whose true label is the expression, what share is predicted as it?
#   cases:
#     - arguments: [[joy, joy, joy, joy, fear], [joy, fear, fear, fear, joy], joy]
#       answer: 0.25
#       mistakes: {0.5: That is precision. Select by the true label., 0.2: Divide by this expression's images only.}
#     - {arguments: [[joy, fear, fear], [fear, fear, fear], fear], answer: 1}
# data-accuracy:
#   answer: c
#   hint: Answer with a letter, and think of two expressions.
#   mistakes: {a: Gaps in opposite directions can cancel., b: Each rate is already divided by its group's size.}
