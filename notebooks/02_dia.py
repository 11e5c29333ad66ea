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
comparison = ""

# %% tags=["setup"]
import numpy as np
import pandas as pd
from fairfer_lib import dia, ieat
from fairfer_lib.companion import page
from fairfer_lib.companion.page import charts, check

run = page.open_study(globals())

# %% [markdown]
# ## A case small enough to check
#
# Take {term}`embeddings <Embedding>` with two values, all of length 1, so that a cosine is just a dot
# product. There are two happy and two sad test faces, and two probe faces in each of the groups A and B.
# Each row below is a happy face, and each column is a probe face.

# %%
happy = np.array([[1, 0], [0.8, 0.6]])
sad = np.array([[0, 1], [0.6, 0.8]])
group_a = np.array([[1, 0], [0.6, 0.8]])
group_b = np.array([[0, 1], [0.28, 0.96]])

print("Cosines with A:", happy @ group_a.T, sep="\n")
print("Cosines with B:", happy @ group_b.T, sep="\n")

# %% [markdown]
# The {term}`association` of expression $e$ with group $s$ is the mean cosine between a test embedding $z$
# of that expression and a probe embedding $z'$ of that group. The paper adds 1, so that it is never
# negative:
#
# $$A(e, s) = 1 + \operatorname*{mean}_{z \in e,\; z' \in s} \cos(z, z'). \tag{4}$$
#
# **Differential association** ({term}`DiA`) is the difference between two groups, just as {term}`DEO` is:
#
# $$\mathrm{DiA}(e, j, k) = A(e, j) - A(e, k). \tag{5}$$
#
# So average each block of four cosines, add 1 to each average, and subtract. The two 1s cancel.

# %%
mean_a, mean_b = (happy @ group_a.T).mean(), (happy @ group_b.T).mean()
with_a, with_b = 1 + mean_a, 1 + mean_b

print(f"A(happy, A) = 1 + {mean_a:.2f} = {with_a:.2f}")
print(f"A(happy, B) = 1 + {mean_b:.2f} = {with_b:.2f}")
print(f"DiA = {with_a:.2f} - {with_b:.2f} = {with_a - with_b:.2f}")

# %% [markdown]
# The library's `dia` agrees. For each expression it takes the group with the highest association as the
# {term}`reference group` and compares every other group with it, so an estimate is never negative.

# %%
small = dia(
    test_embeddings=np.vstack([happy, sad]),
    expressions=["happy", "happy", "sad", "sad"],
    probe_embeddings=np.vstack([group_a, group_b]),
    groups=["A", "A", "B", "B"],
).set_index("expression")

assert np.isclose(small.loc["happy", "estimate"], with_a - with_b)
small[["reference", "group", "estimate"]]

# %% [markdown]
# ## Where it comes from
#
# The image embedding association test (iEAT) of [Steed and Caliskan](../book/references.md) asks whether
# one set of images leans towards A, against B, more than another set does. An image's **lean** is its mean
# cosine with A minus its mean cosine with B. The effect size is the difference between the two sets' mean
# leans, in standard deviations.

# %%
faces = np.vstack([happy, sad])
lean = (faces @ group_a.T).mean(axis=1) - (faces @ group_b.T).mean(axis=1)
effect = (lean[:2].mean() - lean[2:].mean()) / lean.std(ddof=1)

assert np.isclose(effect, ieat(happy, sad, group_a, group_b).effect_size)
print(f"Happy leans {lean[:2].mean():+.2f}, sad {lean[2:].mean():+.2f}")
print(f"Effect size: {effect:.2f}")

# %% [markdown]
# Happy's lean is its DiA. The iEAT is a *double* difference: happy's lean minus sad's. DiA keeps only one
# lean, which lets it handle many expressions and many groups.
#
# ## Why it is cheap
#
# A mean of dot products is the dot product of the means. Let $m_e$ be the mean of expression $e$'s
# unit-length test embeddings, and $v_s$ that of group $s$'s probe embeddings. Then
#
# $$A(e, s) = 1 + m_e \cdot v_s, \qquad \mathrm{DiA}(e, j, k) = m_e \cdot (v_j - v_k).$$
#
# No table of all pairs is needed. Try it on this study's embeddings.

# %%
audit = run.audit()
table = audit.dia()
row = run.followed(table)
probe, attribute, expression = row[["probe", "attribute", "expression"]]
j, k = row[["reference", "group"]]

# %% tags=["hide-input"]
about = page.following(row)

# %% [markdown]
# Scale every embedding to length 1. Then take up to a thousand faces from each side, and go both ways.


# %%
def unit(rows):
    return rows / np.linalg.norm(rows.astype(float), axis=1, keepdims=True)


test, faces = audit.test, audit.probes[probe]
z, z_probe = unit(test.embeddings), unit(faces.embeddings)
expressions, groups = test.table["expression"], faces.table[attribute]

# %%
of_e = z[expressions.isin([expression])][:1000]
of_j = z_probe[groups.isin([j])][:1000]

all_pairs = 1 + (of_e @ of_j.T).mean()
two_means = 1 + of_e.mean(axis=0) @ of_j.mean(axis=0)

assert np.isclose(all_pairs, two_means)
print(f"{len(of_e) * len(of_j):,} cosines: {all_pairs:.8f}")
print(f"Two means: {two_means:.8f}")

# %% [markdown]
# ## DiA in this study
#
# The two ways agree, so one product of two small matrices gives every association.

# %%
m = pd.DataFrame(z).groupby(expressions).mean()
v = pd.DataFrame(z_probe).groupby(groups).mean()
A = 1 + m @ v.T

by_hand = A.loc[expression, j] - A.loc[expression, k]

library = dia(z, expressions, z_probe, groups, n_permutations=1)
its_row = library.set_index(["expression", "group"]).loc[expression, k]
assert np.isclose(by_hand, its_row["estimate"], atol=1e-6)

# %%
page.show(charts.heatmap(A, number_format=".3f"), f"Associations, in the {probe} probe")

# %% tags=["hide-input"]
page.keep(dia=table.loc[:, "probe":"validated"])
page.say(
    f"DiA for {expression} is {A.loc[expression, j]:.3f} − {A.loc[expression, k]:.3f}, about {by_hand:.3f}, as the library finds.",
    "Compare along a row: the level of a row says little.",
)

# %%
shown = table.query("probe == @probe and attribute == @attribute")
shown = shown.assign(name=charts.comparison_names)
chart = charts.dots(shown, "estimate", "name", title="DiA")
page.show(chart, f"DiA by {attribute}, with {1 - alpha:.0%} intervals")

# %% [markdown]
# Each row is a reference group minus another group. An interval that misses zero does not yet show
# a real gap, because the reference was chosen for being highest. [Chapter 3](03_permutation.ipynb)
# deals with that.
#
# ## Where it breaks
#
# The formula shows what DiA depends on. The model makes the embeddings, but $m_e$ is an average over
# whoever is in the test set, and $v_s$ is an average over whatever the probe's faces are doing. No
# prediction enters it. And with one lean in place of the iEAT's two, anything that draws a group towards
# *all* expressions does not cancel. These facts are behind most of the doubts in chapters 8 to 12.
#
# ## On real faces
#
# Here is DiA by gender in the [recorded run](01_data.ipynb#the-recorded-runs) on FER2013, with each probe.

# %% recorded=["FER2013", "LFW"]
real = page.recorded("dia").query("data == 'FER2013' and attribute == 'gender'")
real = real.assign(name=charts.comparison_names)
chart = charts.dots(real, "estimate", "name", series="probe", title="DiA")
page.show(chart, "DiA by gender on FER2013, with 95% intervals (recorded)")

# %% [markdown]
# ## What we found

# %% [markdown] tags=["finding"]
# **On real faces (recorded), DiA puts happiness nearer to women, with either probe.** On FER2013 it puts anger,
# disgust, fear, sadness and neutral faces nearer to men. No test face's group went into that, and it does not yet say
# that anyone is recognised more often.

# %% tags=["hide-input"]
page.answer(
    f"With no group label on the test set, DiA puts {expression} {by_hand:.3f} nearer to {j} than to {k} ({attribute}).",
    f"Its {1 - alpha:.0%} interval runs from {row.ci_low:.3f} to {row.ci_high:.3f}. That is a gap in mean cosine, "
    "computed from three mean vectors. It does not yet say that either group is recognised more often.",
)

# %% [markdown]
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
# Write $A(e, s)$ for two arrays of embeddings, one row per image. The rows are not yet scaled to length 1.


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

# %% [raw] tags=["answer-key"]
# dia-means:
#   answer: 0.14
#   hint: Subtract the two group means, then take the dot product with the expression's mean.
#   mistakes: {-0.14: That is k minus j., 1.14: Both associations have a 1 and they cancel., 0.22: The second difference is negative.}
# dia-association:
#   hint: Scale every row to length 1, average each set, take the dot product and add 1.
#   cases:
#     - arguments: [[[2, 0], [4, 3]], [[0, 5], [3, 4]]]
#       answer: 1.54
#       mistakes: {0.54: The paper adds 1., 12.25: Scale each row to length 1 first., 1.6: Do not rescale the means.}
#     - {arguments: [[[1, 0]], [[-3, 0], [0, 2]]], answer: 0.5}
# dia-meaning:
#   answer: b
#   hint: Answer with a letter, and ask what enters the formula.
#   mistakes: {a: DiA is in cosines and uses no predictions., c: That is the hope and not the definition.}
