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
# those **pseudo-labels**. On AffectNet the paper reports that DiA comes closer, and finds reference groups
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

# %% tags=["setup"]
import numpy as np
import pandas as pd
from fairfer_lib.book import page
from fairfer_lib.book.checks import check
from fairfer_lib.display import charts
from fairfer_lib.stats import agreement
from fairfer_lib.stats.table import decide
from fairfer_lib.study import experiments
from fairfer_lib.study.experiments import stack

run = page.open_study(globals())

# %% [markdown]
# ## A fair rival
#
# We train one network for each attribute on each probe set. That is our choice: it gives the rival the same
# labelled faces that DiA gets. Beating a poor classifier would prove nothing, so check it first.

# %%
if page.has(run, "labels", "classifier"):
    known, recalls = run.images("test").table, []
    for probe in run.probes:
        for attribute, guessed in run.pseudo_labels(probe).items():
            confusion = pd.crosstab(
                known[attribute], guessed.rename("guessed"), normalize="index"
            )
            right = (
                (guessed.astype(object) == known[attribute].astype(object))
                .groupby(known[attribute])
                .mean()
            )
            recalls.append(
                pd.DataFrame(
                    {
                        "trained on": probe,
                        "group": attribute + ": " + right.index,
                        "recall": right,
                    }
                )
            )
            page.table(
                confusion,
                index=True,
                digits=2,
                folded=f"Confusion for {attribute}, trained on {probe}: balanced accuracy {right.mean():.0%}",
            )
    page.show(
        charts.dots(
            pd.concat(recalls), "recall", "group", series="trained on", mark_at=1
        ),
        "How often each test group gets the right pseudo-label",
    )
    worst = pd.concat(recalls)["recall"].min()
    page.say(
        f"The worst-served group gets the right label {worst:.0%} of the time.",
        "Drawn attributes are plain to see, so this is the rival at its best."
        if run.file.test.drawn
        else "",
    )

# %% [markdown]
# **What to see.** A wrong pseudo-label moves a face into another group. If such errors are random they
# shrink a true gap; if they fall on the faces that the model also gets wrong (blurred ones, say), they can
# create one.
#
# ## The tables
#
# These are the counterparts of the paper's Tables I to VI. A star marks the reference group, a number is a
# validated gap below it, a dot is a gap that was set to zero, and n/a is not estimable.

# %%
if page.has(run, "labels"):
    audit = run.audit()
    truth, methods = audit.deo(), experiments.rivals(run, audit)
    everything = stack({"ground truth": truth, **methods}, "method")
    for attribute in run.labelled:
        rows = everything[everything["attribute"] == attribute]
        page.show(
            charts.gap_grid(rows, "method"),
            f"Reference groups and validated gaps for {attribute}, by the {rule} rule",
        )
    for each in ("corrected", "paper"):
        columns = [
            "method",
            "attribute",
            "expression",
            "reference",
            "group",
            "estimate",
            f"p_{each}",
            "validated",
        ]
        page.table(
            decide(everything, each, alpha)[columns],
            digits=4,
            folded=f"Every value under the {each} rule (each method is its own family)",
        )

# %% [markdown]
# **What to see.** Does a method put its stars and numbers where the ground truth does? Shading is scaled
# within each panel, because DiA is in cosines and the others are in rates. Where the ground truth's row has
# only dots, the test set is too small to be sure of its star. A real gap can hide there, so a method's
# number is not necessarily a false alarm.
#
# ## One number for agreement
#
# The paper's **L1 distance** for an expression is the mean absolute difference between a method's validated
# values and the ground truth's. If the method picked another reference group, the two rows are not
# comparable and L1 is NaN.
#
# An average that skips NaN flatters a method, since its worst cases drop out. So we always count them. To
# be fair, we count separately the cases in which the ground truth has a significant gap: elsewhere its
# reference group is uncertain, and a method that shares its test images has an unearned advantage in
# matching it.

# %%
if page.has(run, "labels"):
    scores = pd.concat(
        experiments.l1_scores(methods, truth, each, alpha)
        for each in ("corrected", "paper")
    )
    page.show(
        charts.dots(scores, "L1", "method", series="rule"),
        "Mean L1 distance from the ground truth, where the reference group is right",
    )
    wrong = scores[scores["rule"] == rule].melt(
        "method",
        ["wrong references", "wrong where significant"],
        var_name="which",
        value_name="count",
    )
    page.show(
        charts.dots(wrong, "count", "method", series="which"),
        f"Wrong reference groups, of {scores['cases'].max()} cases",
    )
    page.table(scores.drop(columns="silence, same cases"), digits=4)
    for each in ("corrected", "paper"):
        cases = stack(
            {
                name: agreement.l1(
                    decide(table, each, alpha), decide(truth, each, alpha)
                )
                for name, table in methods.items()
            },
            "name",
        )
        page.table(
            cases.pivot(index=agreement.CASE, columns="name", values="l1")
            .rename_axis(columns=None)
            .reset_index(),
            folded=f"L1 for each case under the {each} rule (a dash is NaN)",
        )

# %% [markdown]
# **What to see.** Left is better in both charts, and a method has to do well in both. [Chapter
# 11](11_metric.ipynb) asks whether L1 is the right yardstick at all.

# %% tags=["hide-input"]
if page.has(run, "labels"):
    each_case = pd.concat(
        {
            name: agreement.l1(table, truth).set_index(agreement.CASE)["l1"]
            for name, table in methods.items()
        },
        axis=1,
    )
    shared = each_case.dropna()
    page.say(
        f"In {len(shared)} of {len(each_case)} cases every method has the right reference, so their L1 can be compared.",
        "; ".join(
            f"{name}: {value:.3f}" for name, value in shared.mean().dropna().items()
        ),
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
