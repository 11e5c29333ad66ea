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
from fairfer_lib.book import page
from fairfer_lib.book.checks import check
from fairfer_lib.data.drawn_face import GROUPS
from fairfer_lib.display import charts
from fairfer_lib.study import experiments

run = page.open_study(globals())

# %% [markdown]
# ## Two kinds of set
#
# The **test set** has expression labels. In practice it seldom has demographic labels, which is the problem
# that the paper sets out to solve. A **probe set** is the other way round: it has group labels for each
# **attribute** (gender, say) and no expression labels.

# %%
sets = {name: run.images(name) for name in ["test", *run.probes]}
sizes = [
    {
        "set": name,
        "role": "test set" if name == "test" else "probe set",
        "images": len(images),
        "attributes": ", ".join(a for a in run.attributes if a in images.table)
        or "none",
    }
    for name, images in sets.items()
]
page.table(pd.DataFrame(sizes))
page.bullets(
    f"{name}: {note}" for name, images in sets.items() for note in images.notes
)

# %% tags=["hide-input"]
if run.file.test.drawn:
    page.faces(sets["test"].table, "expression")
    page.say(
        "These faces are drawn.",
        "Their attributes are invented: "
        + "; ".join(f"{name} ({', '.join(groups)})" for name, groups in GROUPS.items())
        + ".",
    )
else:
    page.say(
        "The test images are not shown.",
        "They are read from a data set, whose faces are not this book's to publish.",
    )
if dials := run.file.dials:
    page.say(
        "Three dials set the truth.",
        "Each ties happiness to round ears, anger to pointed ears and sadness to a sky coat, from -1 (never together) "
        f"through 0 (unrelated) to 1 (always). In the training set the dial is at {dials.bias:g}, in the test set at "
        f"{dials.test_mix:g}, and in the probes at {dials.probe_mix:g}. Only the first can make the model unfair.",
    )

# %%
for attribute in run.attributes:
    counts = pd.DataFrame(
        {
            name: images.table[attribute].value_counts()
            for name, images in sets.items()
            if attribute in images.table
        }
    )
    page.show(
        charts.stacked_shares(counts.sort_index().T.fillna(0), "share of the set"),
        f"Who is in each set, by {attribute}",
    )

# %% [markdown]
# **What to see.** Look for groups that are small in a probe. Every comparison with such a group will be
# uncertain.
#
# ## The model
#
# The model is frozen: an audit never changes it. For each image we keep its **prediction** and its
# **embedding**, the vector that enters its final classifier.

# %%
audit = run.audit()
test = audit.test.table
page.say(
    f"The model labels {experiments.accuracy(audit):.2%} of the test images correctly.",
    f"It is {run.model.describe()}, and its embeddings have {audit.test.embeddings.shape[1]} values.",
)
confusion = pd.crosstab(test["expression"], test["prediction"], normalize="index")
page.show(
    charts.heatmap(confusion),
    "What the model predicts for each true expression, as a share of the row",
)

# %% [markdown]
# **What to see.** The cell where prediction and expression agree is that expression's **true-positive
# rate** (TPR). The other cells in the row show what it is mistaken for.
#
# ## Bias, when there are labels
#
# A model gives **equal opportunity** if an expression is recognised as often in one group as in another.
# The **difference in equal opportunity** between groups $j$ and $k$, for expression $e$, is
#
# $$\mathrm{DEO}(e, j, k) = \mathrm{TPR}(e, j) - \mathrm{TPR}(e, k).$$
#
# The paper calls this the **ground truth**. It is still an estimate from a finite test set, and it cannot
# be computed without group labels on that set.

# %%
if page.has(run, "labels"):
    attribute = run.labelled[0]
    correct = (test["prediction"] == test["expression"]).groupby(
        [test["expression"], test[attribute]]
    )
    rates = correct.agg(correct="sum", images="size", TPR="mean").reset_index()
    page.show(
        charts.dots(rates, "TPR", "expression", series=attribute, mark_at=1),
        f"True-positive rate by {attribute}",
    )
    page.table(rates, folded="The counts behind the chart")

# %% [markdown]
# **What to see.** The distance between the markers in a row is DEO. Some distance is expected by chance
# alone; [chapter 3](03_permutation.ipynb) says how much.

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
