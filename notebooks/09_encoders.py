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
# # Would any encoder do?
#
# An {term}`encoder` is the part of a model that turns a face into an {term}`embedding`. Any encoder puts
# faces that look alike near each other. If one that never saw an expression label finds the same gaps as the
# audited model, then {term}`DiA` may describe the images and not what the model learnt.
#
# **You will learn** why two networks can be compared only by direction, to use untrained networks as a
# negative {term}`control`, and what centring removes. **You need** [chapter 2](02_dia.ipynb).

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
from fairfer_lib.companion.page import charts, check

run = page.open_study(globals())

# %% [markdown]
# ## A case small enough to check
#
# Group A's probe faces are all alike and group B's are varied, but both point the same way on average. The
# mean of varied unit vectors is shorter, so A is nearer to *everything*.

# %%
m = np.array([[0.8, 0.6], [0.8, -0.6]])  # happy, sad
v_a = np.mean([[1, 0], [1, 0]], axis=0)
v_b = np.mean([[0.6, 0.8], [0.6, -0.8]], axis=0)
gaps = m @ (v_a - v_b)
print("DiA, A minus B:", gaps, " centred:", gaps - gaps.mean())

# %% [markdown]
# No learning is needed for that. {term}`Centring` subtracts from each group's associations their mean over
# expressions, much as the iEAT of [chapter 2](02_dia.ipynb) does, and removes it. It would also remove a real bias that was
# the same for every expression.
#
# ## Each network has a scale of its own
#
# Before we compare networks, we must know what can be compared. Add one constant value to the end of every
# embedding. The classifier ignores it, so no prediction changes. We follow one comparison.

# %%
audit = run.audit()
plain = audit.dia()
row = run.followed(plain)

# %% tags=["hide-input"]
about = page.following(row)


# %%
def mean_unit(images, column, label, constant):
    z = images.embeddings[images.table[column].isin([label])]
    z = np.column_stack([z, np.full(len(z), constant)])
    return (z / np.linalg.norm(z, axis=1, keepdims=True)).mean(axis=0)


# %%
probe, attribute = row["probe"], row["attribute"]
length = np.linalg.norm(audit.test.embeddings, axis=1).mean()
faces, padded = audit.probes[probe], []
for constant in (0, 3 * length):
    m = mean_unit(audit.test, "expression", row["expression"], constant)
    v_j = mean_unit(faces, attribute, row["reference"], constant)
    v_k = mean_unit(faces, attribute, row["group"], constant)
    padded.append(m @ (v_j - v_k))
assert np.isclose(padded[0], row["estimate"], atol=1e-5)

# %% tags=["hide-input"]
page.say(
    f"DiA for {about} goes from {padded[0]:+.4f} to {padded[1]:+.4f},",
    "with the same predictions.",
)
lead, notes = "No other encoder could be tried.", []

# %% [markdown]
# So a small DiA in one network and a large one in another say nothing about which is fairer. We ask only
# about **direction**. Take each {term}`finding` of the audited model, keep its pair of groups, and see on
# which side of zero the other network's interval lies.

# %%
keys = ["probe", "attribute", "expression", "reference", "group"]
findings = plain[plain["significant"] & (plain["probe"] == probe)][keys]
brief = audit.with_options(n_permutations=1)  # Intervals need no shuffles.


def directions(table):
    rows = findings.merge(table, how="left")
    same, opposite = rows["ci_low"] > 0, rows["ci_high"] < 0
    sides = {"same way": same, "unclear": ~(same | opposite)}
    return pd.DataFrame(sides | {"opposite": opposite})


# %%
counts = {}


def show_directions(sides, description):
    totals = {name: each.sum() for name, each in sides.items()}
    title = f"share of the {len(findings)} findings with the {probe} probe"
    page.show(charts.stacked_shares(pd.DataFrame(totals).T, title), description)
    counts.update(totals)
    page.keep(directions=pd.DataFrame(counts).T.reset_index(names="network"))


# %%
page.needs(run, "encoders")

# %%
page.needs_that(len(findings), "a finding of the audited model")

# %% [markdown]
# ## Networks that know no expressions
#
# The control `"untrained"` embeds a sample of the images with the same architecture under three sets of
# random weights. If the study allows a download, `"imagenet"` does so with weights trained on ImageNet alone.

# %%
untrained = brief.dia("untrained", probe=probe, pairs_of=plain)
sides = {}
for variant, table in untrained.groupby("variant"):
    sides[f"untrained, {variant}"] = directions(table)
votes = sum(each["same way"] for each in sides.values())
by_all = (votes == len(sides)).sum()

if not brief.why_not("imagenet"):
    sides["ImageNet"] = directions(brief.dia("imagenet", pairs_of=plain))
show_directions(sides, "Where networks that know no expressions point")

# %% tags=["hide-input"]
lead = f"Of the model's {page.counted(len(findings), 'finding')} with the {probe} probe, the untrained networks all share {by_all or 'none'}."
notes += [f"Between them they have {(votes > 0).sum() or 'none'}."]
if "ImageNet" in counts:
    notes += [f"The ImageNet encoder repeats {counts['ImageNet']['same way']}."]
page.say(lead, " ".join(notes))

# %% [markdown]
# **What to see.** A gap that untrained networks share needed no learning, so DiA is no evidence that it was
# learnt. The model may still have that bias. A gap that they do not share is not proof of bias either: these
# intervals rest on a sample, and a fair model that can see smiles differs from one that cannot ([chapter
# 10](10_probes.ipynb)). The intervals are not corrected for their number, so a few will exclude zero by chance.

# %%
page.end_needs()

# %% [markdown]
# ## Centre the associations
#
# Sizes *can* be compared within one network, so we can ask what centring does to the audited model's DiA.

# %%
levels = audit.associations(probe, attribute)
centred_levels = (levels - levels.mean()).loc[row["expression"]]
by_hand = centred_levels[row["reference"]] - centred_levels[row["group"]]

after = audit.dia("centred", pairs_of=plain)
theirs = after.set_index(keys).loc[tuple(row[keys]), "estimate"]
print(f"centred DiA: {by_hand:+.4f} by hand, {theirs:+.4f} library")

top = plain[plain["probe"] == probe].nlargest(6, "estimate")
both = pd.concat({"as it is": top, "centred": top[keys].merge(after)})
page.show(charts.versions(both), f"The largest gaps with the {probe} probe")

# %% tags=["hide-input"]
centred = findings.merge(after)
page.keep(centred=centred[[*keys, "estimate", "significant"]])
kept = f"{centred['significant'].sum()} of {page.counted(len(findings), 'finding')}"
notes += [f"Centring keeps {kept} significant."]
page.say(f"Centring takes DiA for {about} from {row.estimate:+.3f} to {theirs:+.3f}.")

# %% [markdown]
# **What to see.** Where the two markers are close, the gap belongs to that expression, and is not one group's
# nearness to everything. Centred values add up to zero, so with two expressions they are mirror images.

# %%
page.needs(run, "seeds")

# %%
page.needs_that(len(findings), "a finding of the audited model")

# %% [markdown]
# ## One training run is one sample
#
# Training is random too. We run the study's recipe again with other seeds. These are other networks, so
# again we compare only directions.

# %%
again = {}
for name, weights in run.retrained().items():
    table = brief.with_model(weights).dia(probe=probe, pairs_of=plain)
    again[name] = directions(table)
votes = sum(each["same way"] for each in again.values())
show_directions(again, "Where the same recipe points, trained with other seeds")

# %% tags=["hide-input"]
notes += [f"The retrained models all share {(votes == len(again)).sum()}."]
page.say(notes[-1])

# %% [markdown]
# **What to see.** A gap that every run shares comes from the data or the recipe. One that moves is a
# property of this set of weights, which still matters if these are the weights that you deploy.

# %%
page.end_needs()

# %% [markdown]
# ## On real faces
#
# The same controls for Swin-T's findings on FER2013, in the [recorded run](01_data.ipynb#the-recorded-runs).

# %% recorded=["FER2013"]
real = page.recorded("directions").set_index("network").drop(columns="data")
chart = charts.stacked_shares(real, "share of the findings")
page.show(chart, "Where other networks point, on FER2013 (recorded)")

# %% [markdown]
# ## What we found

# %% [markdown] tags=["finding"]
# **On real faces (recorded), no: untrained networks repeat none of the model's findings.** Of Swin-T's 14 findings on
# FER2013 with the FairFace probe, an encoder trained on ImageNet alone repeats only 3. The same recipe with other
# seeds repeats at least 13, and centring the embeddings removes none. So what DiA sees here was learnt, which does
# not make it a gap in recall.

# %% tags=["hide-input"]
page.answer(lead, " ".join(notes))

# %% [markdown]
# ## Exercises

# %% [markdown] tags=["exercise"]
# ### By hand: centring
# DiA, A minus B, is 0.05 for happiness, 0.02 for sadness and 0.02 for anger. What is the centred DiA for
# happiness?

# %% tags=["answer"]
centred = 0.05 - (0.05 + 0.02 + 0.02) / 3
check("encoders-centred", centred)

# %% [markdown] tags=["solution"]
# The other two become −0.01. Centred values add up to zero, so one real gap creates small opposite ones
# elsewhere.

# %% [markdown] tags=["exercise"]
# ### In code: centre a table
# `levels` has a row for each expression and a column for each group. Return it centred.


# %% tags=["answer"]
def centre(levels):
    return levels - levels.mean(axis=0)


check("encoders-table", centre)

# %% [markdown] tags=["solution"]
# Subtracting each *row's* mean would change nothing, since DiA is a difference within a row.

# %% [markdown] tags=["exercise"]
# ### Judgement: a significant random network
# An untrained network gives a highly significant DiA in favour of one group, for all seven expressions.
# What is the likeliest cause? (a) That group's embeddings lie nearer the overall mean. (b) A fault in the
# permutation test. (c) Bias learnt from the training data.

# %% tags=["answer"]
choice = "a"
check("encoders-random", choice)

# %% [markdown] tags=["solution"]
# The test is right that the groups' images differ, in lighting or framing perhaps. That is just not the
# question we meant to ask.

# %% [raw] tags=["answer-key"]
# encoders-centred:
#   answer: 0.02
#   hint: Subtract the mean over all three expressions.
#   mistakes: {0.03: Happiness is part of the mean that is subtracted.}
# encoders-table:
#   hint: Take each column's own mean off that column.
#   cases:
#     - {arguments: [[[1, 2], [3, 8]]], answer: [[-1, -3], [1, 3]]}
#     - {arguments: [[[1, 0], [2, 0], [6, 3]]], answer: [[-2, -1], [-1, -1], [3, 2]]}
# encoders-random:
#   answer: a
#   hint: Answer with a letter, and note that the same group wins every time.
#   mistakes: {b: The images of the groups can really differ., c: This network has had no training.}
