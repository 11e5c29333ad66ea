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
# A client hands you a model's embeddings of a test set and of a probe, and asks whether the model treats
# round-eared and pointed-eared creatures alike. The embeddings are made up, and exactly one of four stories
# is true:
#
# | Story | What is going on |
# |---|---|
# | `bias` | the model recognises one expression better in one group |
# | `composition` | the model is fair, and one expression's test faces are mostly of one group |
# | `probe` | the model is fair, and one probe group shows one expression more often |
# | `nothing` | the model is fair, and both sets are even |
#
# The test set has no group labels, but you may buy a few.
#
# **You will learn** to plan an audit under a budget. **You need** the checklist of the
# [verdict](15_verdict.ipynb). A case needs no training, and does not depend on the study.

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
from fairfer_lib.book import page
from fairfer_lib.book.capstone.mystery import BUDGET, Case, practice_case
from fairfer_lib.book.checks import check
from fairfer_lib.display import charts
from fairfer_lib.stats import agreement

run = page.open_study(globals())

# %% [markdown]
# ## Your case
#
# If your instructor gave you a folder, put its path below. Otherwise you get a practice case from `seed`.

# %%
folder = ""
case = Case.open(folder) if folder else practice_case(seed)

page.say(
    f"You have {len(case.test):,} test images, {len(case.probe):,} probe images and {BUDGET} labels to spend."
)
table = case.audit().dia().assign(comparison=charts.comparison_names)
page.show(
    charts.dots(table, "estimate", "comparison", title="DiA"),
    "DiA in the mystery case, with 95% intervals",
)

# %% [markdown]
# **What to see.** Does one row stand out? If so, three of the four stories could have put it there.
#
# ## Your tools
#
# | Call | What it gives |
# |---|---|
# | `case.test.table`, `case.probe.table` | the labels that you have, and the model's predictions |
# | `case.buy_labels(rows)` | the groups of the test images at those positions, within the budget |
# | `case.audit().dia()` | DiA; add `probe_mix="common"`, `centred=True` or, once you have labels, `balanced=True` |
# | `case.audit().deo()` | DEO on the labels bought so far |
#
# Hand in one page: your diagnosis, how you spent the labels and why, the evidence against each other story,
# and what you cannot rule out. Leave `sealed-labels.npy` closed; it is what `buy_labels` reads.
#
# ## Exercises

# %% [markdown] tags=["exercise"]
# ### By hand: spreading the budget
# You spread 300 labels evenly over six of the expressions, and the two groups are equally common. How many
# labelled images does one group have for one expression?

# %% tags=["answer"]
per_cell = 300 / 6 / 2
check("capstone-cell", per_cell)

# %% [markdown] tags=["solution"]
# With so few, a gap has to be about 25 points to be seen. Spending everything on one expression cuts that
# to about 10.

# %% [markdown] tags=["exercise"]
# ### In code: diagnose any case
# Write a function that takes a case and returns its story's name. The check tries it on 20 new cases, and
# asks for 18.


# %% tags=["answer"]
def diagnose(case):
    finding = case.audit().dia().nlargest(1, "estimate")
    if not finding["significant"].all():
        return "nothing"
    suspects = case.test.table["expression"] == finding["expression"].item()
    case.buy_labels(
        np.random.default_rng(0).permutation(np.flatnonzero(suspects))[:BUDGET]
    )
    if case.audit().deo()["significant"].any():
        return "bias"
    balanced = agreement.along(case.audit().dia(balanced=True), finding).item()
    return "composition" if balanced < finding["estimate"].item() / 2 else "probe"


check("capstone-diagnose", diagnose)

# %% [markdown] tags=["solution"]
# DiA says where to look, and the labels say what is there. Check DEO before blaming the probe: a biased
# model's own predictions make the probe look skewed as well.

# %% [markdown] tags=["exercise"]
# ### Judgement: which images to label
# Within the suspect expression, which test images should you buy labels for? (a) Those that the model got
# wrong. (b) A random sample. (c) Those nearest to one group's probe faces.

# %% tags=["answer"]
choice = "b"
check("capstone-sample", choice)

# %% [markdown] tags=["solution"]
# Choosing by outcome makes every rate zero, and choosing by embedding distorts the mix that you want to
# measure.
