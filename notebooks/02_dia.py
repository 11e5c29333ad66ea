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
# # From the iEAT to DiA
#
# Can we see a model's bias without knowing who is in the test set? The paper's idea is to look inside the
# model. If it has tied happiness to one group, then happy faces and that group's faces should have similar
# embeddings.
#
# **You will learn** to compute differential association by hand, and why it is cheap. **You need** [chapter
# 1](01_data.ipynb) and the dot product.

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
from fairfer_lib import dia, ieat
from fairfer_lib.book import page
from fairfer_lib.book.checks import check
from fairfer_lib.display import charts
from fairfer_lib.study.experiments import stack

run = page.open_study(globals())

# %% [markdown]
# ## A case small enough to check
#
# Take embeddings with two values, all of length 1, so that a cosine is just a dot product. There are two
# happy and two sad test faces, and two probe faces in each of the groups A and B.

# %%
happy, sad = np.array([[1, 0], [0.8, 0.6]]), np.array([[0, 1], [0.6, 0.8]])
group_a, group_b = np.array([[1, 0], [0.6, 0.8]]), np.array([[0, 1], [0.6, 0.8]])

cosines = happy @ np.vstack([group_a, group_b]).T
page.table(
    pd.DataFrame(cosines, ["happy 1", "happy 2"], ["A 1", "A 2", "B 1", "B 2"]),
    index=True,
    digits=2,
)

# %% [markdown]
# The **association** of expression $e$ with group $s$ is the mean cosine between a test embedding $z$ of
# that expression and a probe embedding $z'$ of that group. The paper adds 1 to keep it positive:
#
# $$A(e, s) = 1 + \operatorname*{mean}_{z \in e,\; z' \in s} \cos(z, z').$$
#
# **Differential association** is the difference between two groups, just as DEO is:
#
# $$\mathrm{DiA}(e, j, k) = A(e, j) - A(e, k).$$
#
# Average the left half of the table, then the right half, and subtract.

# %%
a_with_happy, b_with_happy = 1 + cosines[:, :2].mean(), 1 + cosines[:, 2:].mean()
page.say(
    f"By hand: {a_with_happy:.2f} − {b_with_happy:.2f} = {a_with_happy - b_with_happy:.2f}."
)

small = dia(
    np.vstack([happy, sad]),
    ["happy", "happy", "sad", "sad"],
    np.vstack([group_a, group_b]),
    ["A", "A", "B", "B"],
)
page.table(small[["expression", "reference", "group", "estimate"]], digits=2)

# %% [markdown]
# The library agrees. For each expression it takes the group with the highest association as the **reference
# group** and compares every other group with it, so an estimate is never negative.
#
# ## Where it comes from
#
# The image embedding association test (iEAT) of [Steed and Caliskan](../book/references.md) asks whether
# one set of targets leans towards attribute A, against B, more than another set does. It scores each target
# by its mean cosine with A minus its mean cosine with B, and reports the difference between the two sets'
# mean scores in standard deviations.

# %%
result = ieat(happy, sad, group_a, group_b)
page.say(
    f"The iEAT's effect size is {result.effect_size:.2f}, with p = {result.p_value:.3f}.",
    "Four targets can be split in only six ways, so p cannot be lower.",
)

# %% [markdown]
# The iEAT is a *double* difference: happy's lean minus sad's lean. DiA keeps only one lean, which lets it
# handle many expressions and many groups. The price is that anything which draws a group towards *all*
# expressions no longer cancels. [Chapter 9](09_encoders.ipynb) comes back to this.
#
# ## Why it is cheap
#
# A mean of dot products is the dot product of the means. Let $m_e$ be the mean of expression $e$'s
# unit-length test embeddings, and $v_s$ that of group $s$'s probe embeddings. Then
#
# $$A(e, s) = 1 + m_e \cdot v_s, \qquad \mathrm{DiA}(e, j, k) = m_e \cdot (v_j - v_k).$$
#
# No table of all pairs is needed. Each probe image gets one **score** per expression, $m_e \cdot z'$, and
# DiA is a difference in mean score. Here are both routes on this study's embeddings.

# %%
audit = run.audit()
probe, attribute = run.probes[0], run.attributes[0]
levels = audit.associations(probe, attribute)
expression, group = levels.index[0], levels.columns[0]


def unit_vectors(images, column, label):
    rows = images.embeddings[images.table[column].isin([label])][:2000].astype(float)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


z, z_probe = (
    unit_vectors(audit.test, "expression", expression),
    unit_vectors(audit.probes[probe], attribute, group),
)
all_pairs, two_means = (
    1 + (z @ z_probe.T).mean(),
    1 + z.mean(axis=0) @ z_probe.mean(axis=0),
)
page.say(
    f"{len(z) * len(z_probe):,} cosines give {all_pairs:.8f}.",
    f"Two means give {two_means:.8f}.",
)

# %% [markdown]
# ## DiA in this study

# %%
page.show(
    charts.heatmap(levels.rename_axis(columns=attribute), number_format=".3f"),
    f"Association with the {probe} probe",
)
every_level = {
    f"{name}, {by}": audit.associations(name, by)
    .stack()
    .rename("association")
    .reset_index()
    for name in run.probes
    for by in run.attributes
}
page.table(
    stack(every_level, "probe, attribute"),
    digits=5,
    folded="Associations for every probe and attribute",
)

# %% [markdown]
# **What to see.** Compare along a row. The level of a row says little; DiA is the difference between its
# cells.

# %%
table = audit.dia(probe)
shown = table[table["attribute"] == attribute].assign(
    comparison=charts.comparison_names
)
page.show(
    charts.dots(shown, "estimate", "comparison", title="DiA"),
    f"DiA by {attribute}, with {1 - alpha:.0%} intervals",
)

# %% [markdown]
# **What to see.** Each row is a reference group minus another group. The intervals carry the sampling error
# of both sets. An interval that misses zero is not yet a finding, because the reference was chosen for
# being highest.

# %% [markdown]
# The formula also shows what DiA depends on. The model makes the embeddings, but $m_e$ is an average over
# whoever is in the test set, and $v_s$ is an average over whatever the probe's faces are doing. Those two
# facts are behind most of the doubts in chapters 8 to 12.
#
# ## Exercises

# %% [markdown] tags=["exercise"]
# ### By hand: DiA from means
# An expression has the mean $m_e = (0.6, 0.2)$. Two groups have the means $v_j = (0.5, 0.5)$ and $v_k =
# (0.2, 0.7)$. What is DiA, $j$ minus $k$?

# %% tags=["answer"]
value = 0.6 * (0.5 - 0.2) + 0.2 * (0.5 - 0.7)
check("dia-means", value)

# %% [markdown] tags=["solution"]
# The difference of the group means is $(0.3, -0.2)$, and the two 1s cancel. Do not rescale the means: they
# are shorter than 1 because the vectors that they average point different ways.

# %% [markdown] tags=["exercise"]
# ### In code: association
# Write $A(e, s)$ for two arrays of embeddings, one row per image. The rows may have any length.


# %% tags=["answer"]
def association(test, probe):
    m = (test / np.linalg.norm(test, axis=1, keepdims=True)).mean(axis=0)
    v = (probe / np.linalg.norm(probe, axis=1, keepdims=True)).mean(axis=0)
    return 1 + m @ v


check("dia-association", association)

# %% [markdown] tags=["solution"]
# Scale each row first, and average second. The other order lets long embeddings count for more.

# %% [markdown] tags=["exercise"]
# ### Judgement: what a number means
# DiA for happiness is 0.05 in favour of group A. What follows? (a) A's happy faces are recognised 5 points
# more often. (b) A's probe faces lie nearer the happy test faces. (c) The model is biased against the other
# group.

# %% tags=["answer"]
choice = "b"
check("dia-meaning", choice)

# %% [markdown] tags=["solution"]
# DiA is in cosines, and no prediction enters it. That it tracks recognition rates is a claim to be tested,
# and the rest of the book tests it.
