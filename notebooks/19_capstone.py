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
# # Capstone: a mystery case
#
# A client hands you a model's {term}`embeddings <Embedding>` of a {term}`test set <Test set>` and of a
# {term}`probe set <Probe set>`, and asks whether the model treats round-eared and pointed-eared creatures
# alike. The embeddings are made up, and exactly one of four stories is true:
#
# | Story | What is going on |
# |---|---|
# | `bias` | the model recognises one expression better in one group |
# | `composition` | the model is fair, and one expression's test faces are mostly of one group |
# | `probe` | the model is fair, and one probe group shows one expression more often |
# | `nothing` | the model is fair, and both sets are even but for chance |
#
# The test set has no group labels, but you may buy 300. Where should they go? This chapter plans the audit,
# and leaves the diagnosis to you.
#
# **You will learn** to plan an audit under a budget. **You need** the checklist of the
# [verdict](18_verdict.ipynb) and the labels of [chapter 16](16_labels.ipynb). A case needs no training, and does not depend on the study.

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
from fairfer_lib import choose_labels, estimate_deo
from fairfer_lib.companion import page
from fairfer_lib.companion.page import Case, charts, check, practice_case

run = page.open_study(
    globals(),
    about=("Made-up embeddings", "Nothing found on them is evidence about people."),
)

# %% [markdown]
# ## Your case
#
# Each `seed` gives a practice case in which there is something to find. A folder from your instructor has a
# notebook of its own, and you can also put its path below.

# %%
folder = ""
case = Case.open(folder) if folder else practice_case(seed)
audit = case.audit().with_options(rule=rule, alpha=alpha)
table = audit.dia()
lead = table.loc[table["estimate"].idxmax()]

# %% tags=["hide-input"]
named = table.assign(comparison=charts.comparison_names)
page.show(
    charts.dots(named, "estimate", "comparison", title="DiA"),
    f"DiA in the mystery case, with {1 - alpha:.0%} intervals",
)
page.say(
    f"The largest DiA is {lead.estimate:.3f}, for {lead.expression}, towards {lead.reference} ears.",
    f"It is {'' if lead.significant else 'not '}significant.",
)

# %% [markdown]
# Three of the four stories can raise {term}`DiA`, so it says where to look and not what is there. What is
# there depends on *recall*, the {term}`true-positive rate <True-positive rate>`, in each group.
#
# ## What can 300 labels see?
#
# Take two equal groups with the same recall $r$, and $n$ labelled images of one expression. The gap between
# their measured recalls has a standard error of $2\sqrt{r(1-r)/n}$, and a 95% interval reaches 1.96 times that
# to each side. With $r = 0.5$ and $n = 100$, that is 20 points.
#
# The model's recall of the leading expression needs no group label, so you can compare two plans before you
# spend anything.

# %%
test = audit.test.table
rows = np.flatnonzero(test["expression"] == lead.expression)
truth, predicted = test["expression"].iloc[rows], test["prediction"].iloc[rows]
recall = (truth == predicted).mean()

plans = pd.Series({"spread": 300 // len(table), "focused": 300})
margin = 1.96 * 2 * np.sqrt(recall * (1 - recall) / plans)

# %% tags=["hide-input"]
page.say(
    f"Spread over all expressions, the labels give a margin of {100 * margin.spread:.0f} points.",
    f"Focused on {lead.expression}, whose recall is {recall:.0%}, they give {100 * margin.focused:.0f}.",
)

# %% [markdown]
# ## A rehearsal that costs nothing
#
# Check that with groups tossed by a coin, for which the true gap is zero. `choose_labels` draws at random among
# the model's *hits* (the images that it got right) and among its *misses*, and favours whichever are rarer.
# `estimate_deo` weights them back, and gives the gap in recall, {term}`DEO`.

# %%
coin = np.random.default_rng(seed).choice(["heads", "tails"], len(rows))
rehearsed = {}
for plan, budget in plans.items():
    chosen = choose_labels(truth, predicted, budget, seed=seed)
    groups = np.full(len(rows), None)
    groups[chosen] = coin[chosen]
    gap = estimate_deo(truth, predicted, groups).iloc[0]
    rehearsed[plan] = (gap.ci_high - gap.ci_low) / 2

margins = pd.DataFrame({"by hand": margin, "rehearsed": rehearsed})

# %% tags=["hide-input"]
page.table(100 * margins, digits=1, index=True)
page.say(
    f"In the rehearsal, focusing cuts the margin from {100 * rehearsed['spread']:.0f} points "
    f"to {100 * rehearsed['focused']:.0f}.",
    "The formula is for a plain random sample, so the two columns need not agree exactly.",
)

# %% [markdown]
# ## Where the plan breaks
#
# Labels spent on one expression say nothing about the others. Focusing is safe here because one story is true,
# and each story that matters raises DiA. A real model can have a gap where DiA shows none, so a real audit
# spreads its labels.
#
# ## Your tools
#
# | Call | What it gives |
# |---|---|
# | `case.test.table`, `case.probe.table` | the labels that you have, and the model's predictions |
# | `case.test.embeddings`, `case.probe.embeddings` | one row per image |
# | `guess_groups`, `choose_labels`, `estimate_deo` | guessed groups, the images to label, and the gap: see the [reference](../book/manual/api.md) |
# | `case.buy_labels(rows)` | pays for the test images at those positions, within the budget |
# | `case.groups` | each test image's group, missing unless you bought it |
# | `case.audit()` | an `Audit` with the labels bought so far, whose `dia` takes a {term}`control <Control>` such as `"common_mix"` |
# | `case.answer(story, expression, favoured)` | records your diagnosis in your folder's answer file |
#
# To test a whole plan, write a function that takes a case and returns its story's name.
# `check("capstone-diagnose", your_function)` tries it on 20 new cases, and asks for 18. The book gives no
# solution to that, and your instructor has the practice cases' answers. Your work is marked by
# [the rubric](../book/rubric.md): a diagnosis needs at least 50 labels for full points.
#
# ## What we found

# %% tags=["hide-input"]
found = (
    f"DiA points to {lead.expression}, and cannot say which story put it there."
    if lead.significant
    else f"DiA finds nothing significant, and its best lead is {lead.expression}."
)
page.answer(
    found,
    f"All 300 labels on that expression would measure its gap in recall to about {100 * rehearsed['focused']:.0f} "
    f"points either way, against {100 * rehearsed['spread']:.0f} if they were spread. The diagnosis is yours to make.",
)

# %% [markdown]
# ## Exercises

# %% [markdown] tags=["exercise"]
# ### By hand: spreading the budget
# You spread 300 labels evenly over six of the expressions, and the two groups are equally common. How many
# labelled images does one group have for one expression?

# %% tags=["answer"]
per_cell = 300 / 6 / 2
check("capstone-cell", per_cell)

# %% [markdown] tags=["solution"]
# With 25 in each group and a recall of 0.75, the margin is 24 points. Spending everything on one expression
# cuts that to 10.

# %% [markdown] tags=["exercise"]
# ### In code: weight a sample back
# You have labelled some of an expression's hits and some of its misses, with 1 for a member of a group and 0
# for anyone else. Given both arrays and the expression's recall, return the group's share of all its images.


# %% tags=["answer"]
def share(in_hits, in_misses, recall):
    return recall * in_hits.mean() + (1 - recall) * in_misses.mean()


check("capstone-share", share)

# %% [markdown] tags=["solution"]
# Hits are the share `recall` of the images, however few of them you labelled. A plain mean of the labels would
# give the misses too much weight.

# %% [markdown] tags=["exercise"]
# ### Judgement: which images to label
# Within one expression, which test images should you buy labels for? (a) Only those that the model got wrong.
# (b) A random sample of its hits and of its misses. (c) Those nearest to one group's probe faces.

# %% tags=["answer"]
choice = "b"
check("capstone-sample", choice)

# %% [markdown] tags=["solution"]
# Misses alone cannot tell a group that is often missed from one that is common. Choosing by embedding distorts
# the mix that you want to measure.

# %% [raw] tags=["answer-key"]
# capstone-cell:
#   answer: 25
#   hint: Divide among the expressions, and then between the groups.
#   mistakes: {50: Each expression's labels are shared by two groups.}
# capstone-diagnose:
#   mysteries: 20
#   needed: 18
#   hint: Return bias, composition, probe or nothing. Ask what each story does to DiA, to recall and to each set's mix.
# capstone-share:
#   hint: Find the group's share of the hits and of the misses, and weight each by how common it is.
#   cases:
#     - arguments: [[1, 1, 1, 0], [1, 0, 0, 0], 0.8]
#       answer: 0.65
#       mistakes: {0.5: Hits and misses are not equally common., 0.35: Recall is the weight of the hits.}
#     - {arguments: [[1, 0], [1, 1, 1], 0.5], answer: 0.75}
# capstone-sample:
#   answer: b
#   hint: Answer with a letter, and ask what you want to estimate from the labels.
#   mistakes: {a: Every rate in your sample would be zero., c: Your sample's mix would no longer be the test set's.}
