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
# # Is a gap more than noise?
#
# No two groups ever come out exactly equal. The paper's statistical module asks of each gap whether chance
# alone could have made it, and sets it to zero if so. This chapter builds that test, and a stricter one.
#
# **You will learn** how a permutation test works, and why the paper's rule needs a correction. **You need**
# scores and reference groups, from [chapter 2](02_dia.ipynb).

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
from itertools import combinations

import numpy as np
from fairfer_lib.audit.audit import sample_of
from fairfer_lib.book import page
from fairfer_lib.book.checks import check
from fairfer_lib.display import charts
from fairfer_lib.stats.permutation import Contrasts, family_null, pair_null
from fairfer_lib.stats.table import decide
from fairfer_lib.study import experiments
from scipy.special import ndtri

run = page.open_study(globals())

# %% [markdown]
# ## A case small enough to check
#
# Three probe faces of group A score 5, 7 and 8, and three of group B score 2, 4 and 6. If the group label
# meant nothing, any three of the six could have been A. So try every three.

# %%
scores = np.array([5, 7, 8, 2, 4, 6])
splits = [list(chosen) for chosen in combinations(range(6), 3)]
differences = np.array(
    [scores[chosen].mean() - np.delete(scores, chosen).mean() for chosen in splits]
)
reached = (differences >= differences[0] - 1e-9).sum()
page.say(
    f"{reached} of {len(splits)} splits give a gap of at least {differences[0]:.2f},",
    f"so p = {reached / len(splits):.2f}.",
)

# %% [markdown]
# ## The paper's rule
#
# With real sets there are too many splits, so we draw $B$ of them at random:
#
# $$p_\text{paper} = \frac{1 + \text{shuffles with a gap at least as large}}{B + 1}.$$
#
# The 1 counts the data as one of the splits, so $p$ is never zero. A gap is **significant** if $p$ is at
# most $\alpha$, the rate of false alarms that we accept. Its **validated** value is the gap itself, and
# that of any other gap is zero. Shuffling only the two groups being compared is our reading of the paper.
# For DEO the same test has an exact answer, Fisher's, and needs no shuffles.

# %%
audit = run.audit()
table = audit.dia(run.probes[0])
example = experiments.largest(table)

test, probe = (
    sample_of(audit.test, "expression"),
    sample_of(audit.probes[example["probe"]], example["attribute"]),
)
scores = probe.vectors.scores(test.means)
e = test.labels.names.get_loc(example["expression"])
j, k = probe.labels.names.get_indexer([example["reference"], example["group"]])
drawn = min(n_permutations, 10_000)

null = np.concatenate(
    list(
        pair_null(
            scores[probe.labels.codes == j][:, [e]],
            scores[probe.labels.codes == k][:, [e]],
            drawn,
            seed,
        )
    )
)
page.show(
    charts.histogram(null[:, 0], {"observed": example["estimate"]}, "DiA"),
    f"Shuffled and observed DiA for {example['expression']}, {example['reference']} minus {example['group']}",
)

# %% [markdown]
# **What to see.** The grey heap is what chance gives. The p-value is the share of it at or beyond the line.
# This is the first attribute's largest gap, so it was picked for being far to the right.
#
# ## Where it breaks
#
# That picking is the trouble. The reference group is chosen *because* it came out highest, and then a
# one-sided test asks whether it is high. The same is done for every other group and every expression, each
# with its own chance of a false alarm. And shuffling images treats ten photographs of one person as ten
# people. This describes the paper's account. Its released code counts two-sided and shuffles all groups
# together, and does not correct for the many comparisons either.
#
# ## The corrected rule
#
# The remedy, from [Westfall and Young](../book/references.md), is to let every shuffle do the same picking.
#
# 1. Divide each gap by its standard error, so that small and large groups are comparable. This is called
#    **studentising**.
# 2. Shuffle whole **subjects** among all groups. A subject is one person with all their images; without
#    ids, each image is its own.
# 3. From each shuffle keep only the largest studentised gap, over all pairs of groups and all expressions.
#    That set of comparisons is the **family**.
# 4. $p_\text{corrected}$ is the share of those maxima that reach the observed gap.

# %%
contrasts = Contrasts(scores, probe.units)
maxima = np.concatenate(list(family_null([contrasts], drawn, seed)))
marks = {
    "threshold for this attribute": np.quantile(maxima, 1 - alpha),
    "threshold for one planned test": ndtri(1 - alpha),
    "observed": contrasts.observed()[j, k, e],
}
page.show(
    charts.histogram(maxima, marks, "largest studentised gap"),
    f"The largest gap in each shuffle of {example['attribute']}",
)

# %% [markdown]
# **What to see.** Compare the two thresholds. The share of the heap beyond the one for a planned test is
# how often it would raise an alarm somewhere among this attribute's comparisons, if no groups differed.
#
# ## Both rules on this study
#
# Every result table has both p-values, and the parameter `rule` picks the one that decides. A table of
# several attributes is a larger family, so its corrected p-values are multiplied by the number of
# attributes. Both rules shuffle only the probe and hold the test set fixed, so a significant DiA can still
# have an interval that covers zero.

# %%
measures = {"DiA": table} | ({"DEO": audit.deo()} if run.labelled else {})
for name, rows in measures.items():
    found = {
        each: decide(rows, each, alpha)["significant"].sum()
        for each in ("paper", "corrected")
    }
    page.say(
        f"{name}: of {rows['estimate'].count()} gaps, {found['paper']} are significant by the paper's rule and {found['corrected']} by the corrected rule.",
        f"{rows['estimate'].isna().sum()} are not estimable. The family is {rows['family'].iloc[0]}.",
    )
    page.table(rows.drop(columns="family"), digits=4, folded=f"The {name} table")

# %% [markdown]
# A group with fewer than two subjects is **not estimable**: it gets a count and no number, because a zero
# would read as "no bias". [Chapter 12](12_alarms.ipynb) measures how often each rule raises a false alarm,
# and the [manual](../book/manual/statistics.md) has the details.
#
# ## Exercises

# %% [markdown] tags=["exercise"]
# ### By hand: the smallest p-value
# None of 999 random shuffles reaches the observed gap. What is $p$?

# %% tags=["answer"]
p_value = (1 + 0) / (999 + 1)
check("permutation-smallest", p_value)

# %% [markdown] tags=["solution"]
# The observed split always reaches itself. To show a smaller $p$, draw more shuffles.

# %% [markdown] tags=["exercise"]
# ### In code: a corrected p-value
# Each row of `null` is one shuffle, and each column is one comparison's statistic. Return the corrected
# p-value of an observed statistic.


# %% tags=["answer"]
def corrected(observed, null):
    return (1 + (null.max(axis=1) >= observed).sum()) / (len(null) + 1)


check("permutation-corrected", corrected)

# %% [markdown] tags=["solution"]
# Take the maximum within each shuffle, then count as before. Ties count against the finding.

# %% [markdown] tags=["exercise"]
# ### Judgement: a validated zero
# A gap's validated value is zero. What do we know? (a) The groups are treated equally. (b) The data did not
# show a difference. (c) The gap is too small to matter.

# %% tags=["answer"]
choice = "b"
check("permutation-zero", choice)

# %% [markdown] tags=["solution"]
# A small group can hide a large gap. The interval says how large a gap the data still allow.
