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
# says "A" looks right. We need many models whose true gap is known and *varies*. This chapter builds that benchmark
# on drawn faces, and adds two contenders that might mend DiA. Then you can enter a method of your own.
# [Chapter 14](14_real.ipynb) runs it on photographs.
#
# **You will learn** to score a method against a known truth, and to write a new one.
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
lead, rest = "No bias is planted here: that takes drawn faces, or chapter 14.", ""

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
# $h \cdot z + b$, and says "happy" if that is above zero. Let $d$ be probe group A's mean embedding minus B's, at a
# common mix of expressions. Then $z + d/2$ is a test face made more like A, and $z - d/2$ the same face made
# more like B. The measure is the recall of the first minus that of the second. Each score moves by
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
# happy, and of one that sees A's expressions, happy or not, more *clearly*. The probe's expressions come from
# a *labeller*, which is right, or is shifted in the same way.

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
# ## A truth that is exact
#
# Take a large labelled set of faces as the whole **population**, and **steer** a model until its gap there is the one
# we want: none, or some points either way. There are two places to do it.
#
# - **In the head.** Add to the score for happiness a multiple of a cue to the group. No embedding moves.
# - **In the encoder.** Make two versions, by training the last stages further with opposite {term}`skews <Skew>`. Move
#   each face's embedding along the difference between them. The head stays as it is.
#
# Here is the first, on made-up scores. Some multiple of the cue gives each gap, and one of them gives none.

# %%
cue = np.where(in_a, 1, -1) + rng.normal(size=200_000)
for multiple in -0.6, -0.3, 0, 0.3:
    gap = on_the_probe(shifted + multiple * cue, happy, in_a)
    print(f"{multiple:+.1f} of the cue: a gap of {100 * gap:+.0f} points")

# %%
page.needs(run, "dials")

# %% [markdown]
# ## Every method against the truth
#
# We steer each of the study's trained models, for happiness, round minus pointed ears. A model and its steered versions
# are a {term}`family of models`. Each **audit** then draws a test set and a probe of its own, so no method shares its
# noise with the truth. Every method answers with a gap and its standard error.

# %%
benchmark = planted.on_drawn_faces(run)
answers = benchmark.answers()
page.show(planted.against_truth(answers), f"Drawn faces. {planted.CAPTION}")

# %% [markdown]
# One rule judges all: a method raises an alarm if its gap is over 1.96 standard errors. For a fair model that is a
# {term}`false alarm`. For a gap of 10 points, an alarm in the right direction is a **detection**.
#
# A method can detect more just by accusing everyone. So we also give its {term}`power`: what it would detect if its
# bar were set so that only 5% of fair models passed it.


# %%
def scores_of(rows):
    strength = (rows["gap"].abs() / rows["error"]).fillna(0)
    fair, biased = strength[rows["true gap"] == 0], rows["true gap"].abs() == 0.1
    right_way = (strength * (rows["gap"] * rows["true gap"] > 0))[biased]
    bar = np.quantile(fair, 0.95, method="higher")
    scores = {"false alarms": fair > 1.96, "detection": right_way > 1.96}
    return pd.Series(scores | {"power": right_way > bar}).map(np.mean)


scores = answers.groupby(["method", "bias in"], sort=False).apply(scores_of)
by_place = {place: scores.xs(place, level=1) for place in ("encoder", "head")}
page.table(pd.concat(by_place, axis=1).rename_axis(None), digits=2, index=True)

# %% [markdown]
# The last four rows check the benchmark itself. All labels should raise about 5% false alarms, and the truth should
# score perfectly. Always answering "A" detects half of all gaps, and has no power. *100 labels* buys true groups for a
# few faces, as [chapter 16](16_labels.ipynb) explains.
#
# ## Score a method of your own
#
# A method is a function. It gets embeddings, predictions, the head and the probe, and never a test face's group. This
# one finds the direction from the probe's group B to its group A, and calls the half of the happy faces that lie
# furthest that way A.


# %%
def nearer_half(evidence):
    probe, in_a = evidence.probe_embeddings, evidence.probe_in_a
    towards_a = probe[in_a].mean(axis=0) - probe[~in_a].mean(axis=0)
    likeness = evidence.embeddings[evidence.shows] @ towards_a
    nearer_a = likeness > np.median(likeness)
    hits = pd.Series(evidence.says[evidence.shows], dtype=float)
    a, b = hits[nearer_a], hits[~nearer_a]
    return a.mean() - b.mean(), np.hypot(a.sem(), b.sem())


library = benchmark.score(nearer_half)
compared = planted.summary(library).loc[["DiA", "pseudo-labels", "nearer_half"]]
page.table(compared, digits=2, index=True)

# %% tags=["hide-input"]
page.keep(benchmark=library)
rivals = scores.drop([*planted.CHECKS, "100 labels"], level="method")
best = rivals["power"].groupby("method").mean().idxmax()
lead = f"Of the built-in methods that need no labels, “{best}” has the most power on average."
power, alarms = scores["power"], scores["false alarms"].groupby("method").mean()
rest = " ".join(
    f"The power of “{name}” is {power[name, 'encoder']:.0%} in the encoder and {power[name, 'head']:.0%} in the head, and its own test raises {alarms[name]:.0%} false alarms."
    for name in dict.fromkeys([best, "DiA"])
)
rest += " These are from few audits."

# %% [markdown]
# To score it on photographs, put it in `mine.py`, and run
# [`fairfer planted --method mine:nearer_half`](../book/manual/planted.md).

# %%
page.end_needs()

# %% [markdown]
# ## Where it breaks
#
# This run has only a few models and audits, so its scores are rough. And how well a creature's ears can be guessed says
# nothing of a person's age or race.
#
# ## On real faces
#
# Here are the same scores on photographs. [Chapter 14](14_real.ipynb) has them in full.

# %%
_, real = page.recorded_benchmark()
shown = ["DiA", "through the head", "on the probe", "pseudo-labels"]
page.table(planted.summary(real).loc[shown], digits=2, index=True)

# %% [markdown]
# ## What we found

# %% [markdown] tags=["finding"]
# **On real faces (recorded), pseudo-labels follow a planted bias best, of the methods that need no labels.** At 5%
# false alarms they find about 50% of 10-point gaps. “Through the head” finds 38%. DiA finds 16% when the bias is in
# the encoder, and 3% when it is in the head, which is chance.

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
# ### In code: power with no false alarm
# You have the strength of a method's evidence for some fair models, and for some biased ones. Set the bar at the
# strongest of the fair ones, and return the share of the biased ones that are above it.


# %% tags=["answer"]
def power(fair, biased):
    return np.mean(biased > fair.max())


check("benchmark-power", power)

# %% [markdown] tags=["solution"]
# A method whose zero is in the wrong place has strong evidence against fair models too, so its bar is high. And an
# auditor has no fair models to set a bar with, which is why we also report what the method's own test does.

# %% [markdown] tags=["exercise"]
# ### Judgement: two methods
# Method X detects 90% of real gaps, and raises 80% false alarms. Method Y detects 50%, and raises 5%. Which tells you
# more? (a) X, which misses fewer. (b) Y, since X says nearly the same of any model. (c) Neither, since both make errors.

# %% tags=["answer"]
choice = "b"
check("benchmark-methods", choice)

# %% [markdown] tags=["solution"]
# Y's alarm is ten times as likely for a biased model as for a fair one. X's is hardly more likely at all.

# %% [raw] tags=["answer-key"]
# benchmark-trust:
#   answer: 0.4286
#   hint: Count the true alarms and the false alarms among the 100 models.
#   mistakes: {0.9: That is the share of biased models that are caught., 0.75: There are four times as many fair models.}
# benchmark-power:
#   hint: Find the largest value among the fair models first.
#   cases:
#     - arguments: [[1, 2, 6], [3, 5, 7, 9]]
#       answer: 0.5
#       mistakes: {1: Use the strongest fair model as the bar., 2: That is the count. Return the share.}
#     - {arguments: [[0.5, 1], [1, 2, 3, 4]], answer: 0.75}
# benchmark-methods:
#   answer: b
#   hint: Answer with a letter, and compare each method's rate for biased models with its rate for fair ones.
#   mistakes: {a: X accuses most fair models too., c: Y's alarms come mostly from real gaps.}
