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
# # Which method follows a planted bias?
#
# One model cannot validate a method. If that model favours group A, so may the probe, and a method that always
# says "A" looks right. We need many models whose true gap *varies* while the probe stays the same. This chapter
# sets up that test, on drawn faces, and adds two contenders that might mend DiA. [Chapter 14](14_real.ipynb)
# runs it on photographs.
#
# **You will learn** to score a method against a known truth, and two measures that guess nobody's group.
# **You need** the {term}`common mix <Common mix>` of [chapter 10](10_probes.ipynb), and the methods of
# [chapter 5](05_validation.ipynb).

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
from fairfer_lib.companion import page
from fairfer_lib.companion.page import check, planted

run = page.open_study(globals())
lead, rest = "This study plants no bias.", "Chapter 14 does so on real faces."

# %% [markdown]
# ## A case small enough to check
#
# Here are five models' true gaps, and two methods' answers. The first method has a constant offset. The second
# is in the wrong unit. **Rank correlation** asks whether a method puts the models in the right order, and
# **sign** whether it names the right group.

# %%
truth = pd.Series([-0.10, -0.04, 0.02, 0.08, 0.20])
for name, answer in ("offset", 0.05 + truth / 10), ("wrong unit", truth / 10):
    rank = answer.corr(truth, method="spearman")
    sign = np.mean(np.sign(answer) == np.sign(truth))
    print(f"{name}: rank correlation {rank:.1f}, right sign {sign:.0%}")

# %% [markdown]
# A method can rank models perfectly and still name the wrong group. An auditor has one model, and needs the
# sign.
#
# ## Two measures that guess nobody's group
#
# DiA's attraction is that it assigns no test face to a group. Its weakness is that it never sees a prediction.
# Two measures keep the first and mend the second, and both are in points of {term}`recall`. Both need the
# probe's expressions, which are {term}`model-labelled`, by another model.
#
# **Through the head.** A model's {term}`head` is its last layer. It turns an embedding $z$ into a score
# $h \cdot z + b$, and says "happy" if that is above zero. Let $d$ be probe group A's mean embedding less B's, at a
# common mix of expressions. Then $z + d/2$ is a test face made more like A, and $z - d/2$ the same face made
# more like B. The measure is the recall of the first less that of the second. Each score moves by
# $\pm\, h \cdot d / 2$, and $h \cdot d$ is just the difference of the two groups' mean scores.


# %%
def through_the_head(happy_scores, probe_scores, labelled_happy, in_a):
    means = pd.Series(probe_scores).groupby([in_a, labelled_happy]).mean()
    shift = np.average(means[True] - means[False], weights=np.bincount(labelled_happy))
    like_a, like_b = happy_scores + shift / 2, happy_scores - shift / 2
    return np.mean(like_a > 0) - np.mean(like_b > 0)


# %% [markdown]
# **On the probe.** The probe has groups, and now it has expressions. So take those as true, and measure
# {term}`DEO` there.


# %%
def on_the_probe(probe_scores, labelled_happy, in_a):
    hits = probe_scores > 0
    return hits[labelled_happy & in_a].mean() - hits[labelled_happy & ~in_a].mean()


# %% [markdown]
# What is each blind to? Simulate the scores of a fair model, of one that *shifts* all of A's faces towards
# happy, and of one that sees A's expressions, happy or not, more *clearly*. The labeller is right, or it is a
# near copy of one of these.

# %%
rng = np.random.default_rng(seed)
happy, in_a = rng.random((2, 200_000)) < 0.5
signal, (noise, own_noise) = np.where(happy, 1, -1), rng.normal(size=(2, 200_000))
fair = signal + noise
shifted = fair + np.where(in_a, 0.3, -0.3)
clearer = fair + np.where(in_a, 0.3, -0.3) * signal
copied = shifted + 0.1 * own_noise > 0

# %%
worlds = {"shifted": (shifted, happy), "clearer": (clearer, happy)}
worlds["shifted, and so is the labeller"] = shifted, copied
worlds["fair, but the labeller is shifted"] = fair, copied

gaps = pd.DataFrame(columns=["true gap", "through the head", "on the probe"])
for world, (scores, labels) in worlds.items():
    moved = through_the_head(scores[happy], scores, labels, in_a)
    true_gap = on_the_probe(scores, happy, in_a)
    gaps.loc[world] = true_gap, moved, on_the_probe(scores, labels, in_a)
gaps.round(2)

# %% [markdown]
# With a right labeller, both find the shift. Through the head misses the second bias, since clearer smiles and
# clearer frowns cancel in the mean. And both really compare the model *with the labeller*: they miss a bias
# that the two share, and blame a fair model for the labeller's, with the sign reversed.
#
# ## Planting a bias
#
# We fine-tune a model to tell happy faces from others, and draw its training faces with a **skew**. At a skew
# of 0, ears say nothing about happiness. At 1, every happy face that it sees has round ears and no other does.

# %%
happy, round_ears = rng.random((2, 10_000)) < 0.5
for skew in -1, -0.6, 0, 0.6, 1:
    chances = np.where(happy == round_ears, 1 + skew, 1 - skew)
    drawn = rng.choice(10_000, 3200, p=chances / chances.sum())
    share = round_ears[drawn][happy[drawn]].mean()
    print(f"skew {skew:+.1f}: {share:.0%} of happy faces have round ears")

# %%
page.needs(run, "dials")

# %% [markdown]
# The folded cell fine-tunes the study's model three times at each of these skews, each time on a random half of
# a pool of drawn faces, and audits it on the other half. A skew is only an intention, so the **true gap** is
# measured: it is DEO for happiness, round minus pointed ears, from all the labels. In the student kit, the
# cell reads the answers that it gave when the kit was made.

# %% tags=["hide-input"]
answers, library = planted.on_drawn_faces(run)

# %%
is_truth = answers["method"] == "all labels"
truth = answers[is_truth].set_index(["skew", "split"])
rows = answers[~is_truth].join(truth, ["skew", "split"], rsuffix="_true")

truth.groupby("skew")[["accuracy", "gap"]].mean().round(3)

# %% [markdown]
# ## Every method against the truth
#
# The last panel buys true groups for 300 well-chosen test faces. [Chapter 16](16_labels.ipynb) explains how.

# %% tags=["hide-input"]
page.show(planted.against_truth(answers), f"Drawn faces. {planted.CAPTION}")

# %% [markdown]
# We also score each method's test. A model is *biased* if its true gap is significant, and *fair* if that is
# under five points and not significant. **Detection** is the share of biased models for which a method has a
# {term}`finding` in the right direction; a finding in the other goes the **wrong way**. A finding for a fair
# model is a **false alarm**. Read the three together, since a method that never speaks has no false alarms.


# %%
def scores_of(rows):
    biased = rows["significant_true"] == 1
    fair = ~biased & (rows["gap_true"].abs() < 0.05)
    signs = rows["gap"] * rows["gap_true"]
    scores = {"rank correlation": rows["gap"].corr(rows["gap_true"], "spearman")}
    scores["detection"] = (rows["significant"] * (signs > 0))[biased].mean()
    scores["wrong way"] = (rows["significant"] * (signs < 0))[biased].mean()
    scores["false alarms"] = rows["significant"][fair].mean()
    return pd.Series(scores)


# %%
estimated = rows.dropna(subset=["gap", "gap_true"])
by_method = estimated.groupby("method", sort=False)
scores = pd.DataFrame({method: scores_of(own) for method, own in by_method}).T
scores.round(2)

# %% tags=["hide-input"]
overall = library.query("models == 'all' and attribute == 'all'")
theirs = overall.pivot(index="method", columns="score", values="value")
assert np.allclose(theirs.reindex_like(scores), scores, equal_nan=True)
counts = planted.worded(library).drop(columns="rank within a family")
page.table(counts, index=True, folded="Counts and 95% intervals")
lead, *others = (f"{planted.tally(name, scores=library)}." for name in planted.PICTURED)
lead, rest = f"On drawn faces, {lead}", " ".join(others)

# %%
page.end_needs()

# %% [markdown]
# ## Where it breaks
#
# This experiment has only fifteen models, so its intervals are wide. Few of them are fair, and a score with no model
# behind it is NaN. The ears of a drawn face are far easier to see than a person's age or race, which flatters pseudo-labels.
#
# ## What we found

# %% tags=["hide-input"]
page.answer(lead, rest)

# %% [markdown]
# ## Exercises

# %% [markdown] tags=["exercise"]
# ### By hand: trusting an alarm
# Of 100 models, 20 are biased. A method detects 90% of those, and raises a false alarm for 30% of the fair
# ones. What share of its alarms are true?

# %% tags=["answer"]
share = 18 / (18 + 24)
check("benchmark-trust", share)

# %% [markdown] tags=["solution"]
# There are 18 true alarms and 24 false ones. High detection is worth little until false alarms are under
# control.

# %% [markdown] tags=["exercise"]
# ### In code: what a control removes
# Given DiA without and with a confound, and the same two values under a control, return the share of the
# confound's shift that the control removes.


# %% tags=["answer"]
def share_removed(clean, confounded, clean_controlled, confounded_controlled):
    return 1 - (confounded_controlled - clean_controlled) / (confounded - clean)


check("benchmark-removed", share_removed)

# %% [markdown] tags=["solution"]
# Compare controlled with controlled. Otherwise real bias that the control erases would be counted as a
# success.

# %% [markdown] tags=["exercise"]
# ### Judgement: from drawings to people
# Suppose that a control removes 95% of a confound on drawn faces. What carries over to real ones? (a) The
# 95%. (b) Nothing. (c) The mechanism, at a size that has to be measured again.

# %% tags=["answer"]
choice = "c"
check("benchmark-transfer", choice)

# %% [markdown] tags=["solution"]
# The algebra holds for any embeddings. The size depends on how well expressions can be labelled, and real
# smiles come in degrees that seven classes do not capture.

# %% [raw] tags=["answer-key"]
# benchmark-trust:
#   answer: 0.4286
#   hint: Count the true alarms and the false alarms among the 100 models.
#   mistakes: {0.9: That is the share of biased models that are caught., 0.75: There are four times as many fair models.}
# benchmark-removed:
#   hint: Find the shift without the control and the shift with it.
#   cases:
#     - arguments: [0.1, 0.3, 0.06, 0.11]
#       answer: 0.75
#       mistakes: {0.25: That is the share that is left., 0.95: Compare the controlled value with its own baseline.}
#     - {arguments: [0, -0.2, 0, 0], answer: 1}
# benchmark-transfer:
#   answer: c
#   hint: Answer with a letter, and separate the algebra from the data.
#   mistakes: {a: Real expressions are harder to label., b: The identities hold for any embeddings.}
