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
# # Which method can be believed on real faces?
#
# The paper claims its advantage for age and race, where pseudo-labels are poor. So we test it there, on
# photographs, with gaps that we know exactly. The photographs cannot be shipped with the book,
# so **these results are recorded**, whichever study this copy was built with.
#
# **You will learn** which methods can be believed, and how far the evidence reaches. **You need** the scores
# and the two new measures of [chapter 13](13_benchmark.ipynb).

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
from fairfer_lib.companion import page
from fairfer_lib.companion.page import charts, check, planted

about = "Real faces", "Recorded, not computed by this build."
run = page.open_study(globals(), about=about)

# %% [markdown]
# ## The benchmark
#
# We take three models of [the recorded runs](../book/manual/recorded.md#design), ResNet-18, Swin-T and ViT-S, and steer
# each as [chapter 13](13_benchmark.ipynb#a-truth-that-is-exact) does. A gap is in the {term}`recall` of happiness:
# female minus male, Black minus White, or aged 40+ minus 20 to 39. The populations are LFW, whose smiles and genders people
# labelled, and UTKFace, whose groups are published and whose expressions are {term}`model-labelled`. **The probe is
# FairFace**, with expressions that SigLIP labelled.
#
# There are two more methods here. *Strong pseudo-labels* are groups guessed from SigLIP's embeddings; plain ones
# come from a ViT-S that learnt from the probe. *100 labels, with guesses* lets SigLIP's guesses
# [help the labels](16_labels.ipynb#let-guesses-help-and-check-them).
#
# The [design](../book/manual/planted.md#design) was committed before any of these models was scored, but it was not
# blind. Two earlier benchmarks, of 35 and 140 smaller models, had shown that DiA accuses fair models, and that
# pseudo-labels and both repairs do better.
#
# Each model is audited many times. These are the numbers of audits, of fair models and of biased ones.

# %%
answers, scores = page.recorded_benchmark()
audits = answers[answers["method"] == "the truth"]
audits = audits.assign(fair=audits["true gap"] == 0, biased=audits["true gap"] != 0)
audits.groupby(["data", "attribute"])[["fair", "biased"]].sum()

# %% [markdown]
# First check the benchmark itself. With all labels, about 5% of fair models should raise an alarm, and the truth should
# score perfectly. The labels with random errors have a fifth of the groups wrong. Such errors cancel only in a large
# population, so their false alarms above 5% show what a small population costs a guesser that is wrong so often.

# %%
overall = scores[scores["attribute"] == "all"]
checks = overall[overall["method"].isin(planted.CHECKS)]
page.table(planted.with_intervals(checks, ["method", "bias in"]), index=True)

# %% [markdown]
# ## Does it follow the gap?

# %%
page.show(planted.against_truth(answers), f"Real faces (recorded). {planted.CAPTION}")

# %% [markdown]
# A bias in the head leaves every embedding where it was, so DiA cannot see it ([chapter 15](15_heads.ipynb)). And each
# encoder's cosines have a scale and a zero of their own. To be fair to DiA, we ask whether it puts the versions of *one*
# model in order. The rules in this chapter are ours, and each stands above its verdict.


# %% tags=["rule"]
def judge_order(low_ends):
    places = [place for place, low_end in low_ends.items() if low_end > 0]
    return ["No", f"In the {' '.join(places)} only", "Yes"][len(places)]


# %%
page.claim("ranks", judge_order)

# %% [markdown]
# ## One rule for all
#
# An auditor has one model, and needs to know whether it has a gap, and which way. Here is each method's own test, and
# its {term}`power`, for gaps of 10 points.

# %%
methods = overall[~overall["method"].isin(planted.CHECKS)]
for place, rows in methods.groupby("bias in"):
    rows = rows[rows["points"].isin([0, 10]) & (rows["score"] != "wrong way")]
    chart = charts.dots(rows, "value", "method", panel="score", title="share")
    page.show(chart, f"With the bias in the {place}, and 95% intervals")

# %% [markdown]
# Any bar trades detection against false alarms. A better method's curve lies higher.

# %%
rivals = ["DiA", "through the head", "pseudo-labels", "strong pseudo-labels"]
chart = planted.detection_curves(answers, [*rivals, "100 labels", "all labels"])
page.show(chart, "Detection against the false alarms that are allowed")

# %% [markdown]
# The paper's advantage should be greatest for age and race, so take each attribute apart. An interval here rests on
# three or six families of models, and is wide.

# %%
each = scores[(scores["attribute"] != "all") & scores["method"].isin(rivals)]
for name, points in ("false alarms", 0), ("power", 10):
    rows = each[(each["score"] == name) & (each["points"] == points)]
    layout = {"series": "attribute", "panel": "bias in", "title": name}
    chart = charts.dots(rows, "value", "method", **layout)
    page.show(chart, f"{name.capitalize()} by attribute, and by where the bias lies")

# %% tags=["hide-input"]
table = planted.with_intervals(scores, ["attribute", "bias in", "method"])
page.table(table, index=True, folded="Every method, by attribute and place")

# %% [markdown]
# We believe a method if, wherever the bias lies, it seldom accuses a fair model, and seldom reports a real gap the
# wrong way round.

# %% tags=["rule"]
SELDOM = 0.10


def can_be_believed(false_alarms, wrong_way):
    return false_alarms <= SELDOM and wrong_way <= SELDOM


# %%
page.claim("names", can_be_believed)
page.claim("instead", can_be_believed)

# %% [markdown]
# ## Can it be mended?
#
# We set three goals for a measure that guesses no group. It must have a good rank correlation with the true gap, for
# each attribute and place. It must seldom accuse a fair model. And it must have the right sign for every significant
# gap of the three models *as they are*, on LFW, London and OMI, since a steered bias is of one simple kind. Only a
# measure that met all three would enter `fairfer audit`. All labels stand beside them, to show what can be had.


# %% tags=["rule"]
def goals_met(lowest_rank, false_alarms, right_signs):
    return [lowest_rank >= 0.85, false_alarms <= SELDOM, right_signs == 1]


# %%
page.claim("mended", goals_met)

# %% [markdown]
# ## How far this reaches
#
# - For age and race, the truth rests on one model's labels of expression.
# - The three models learnt from the same FER2013 faces, in grey, and only in their last stages.
# - There are two populations and one probe, each of under 2,000 faces. The intervals say nothing of others.
# - A test set here has about a thousand faces. With more, every method's power would rise, and so would the false alarms
#   of any method whose zero is in the wrong place.
#
# ## What we found

# %% [markdown] tags=["finding"]
# **On real faces (recorded), only true labels can be believed by our rule, and pseudo-labels come close.**
# Pseudo-labels accuse 12% of fair models and strong ones 10%. Small populations inflate that, and it hides a split:
# pseudo-labels accuse under 10% for gender and race, but 25% for age. DiA accuses about 60%, though it does put one
# model's versions in order when the bias is in the encoder. Neither repair meets our goals, so neither is in the
# audit. Both fail on false alarms; the goal for rank is one that even all labels just miss. With 100 true labels
# false alarms stay near 5%, and adding SigLIP's guesses raises the detection of 10-point gaps from about 25% to 40%.

# %% [markdown]
# ## Exercises

# %% [markdown] tags=["exercise"]
# ### By hand: what a small set can show
# Two groups of 50 people each have a TPR near 0.8. What is the half-width of a 95% interval for their gap?
# Use $1.96\sqrt{2p(1-p)/n}$.

# %% tags=["answer"]
half_width = 1.96 * np.sqrt(2 * 0.8 * 0.2 / 50)
check("real-width", half_width)

# %% [markdown] tags=["solution"]
# A gap of fifteen points could go unnoticed. Where the ground truth is this uncertain, it cannot validate
# or refute anything finer.

# %% [markdown] tags=["exercise"]
# ### In code: effective sample size
# Given how many images each subject has, return $(\sum n)^2 / \sum n^2$: the number of independent images
# that they are worth if a subject's images are all alike.


# %% tags=["answer"]
def effective_size(images):
    return images.sum() ** 2 / (images**2).sum()


check("real-effective", effective_size)

# %% [markdown] tags=["solution"]
# A few much-photographed people can dominate a set of thousands. That is why the corrected rule and the
# intervals count subjects.

# %% [markdown] tags=["exercise"]
# ### Judgement: right for which reason?
# DiA has the same sign as the true gap, and most of it goes when the probe's smile rates are made equal.
# Does the agreement validate DiA? (a) Yes, agreement is all that matters. (b) Only weakly: the training set
# and the probe may share one skew. (c) No, and it shows that the true gap is an artefact.

# %% tags=["answer"]
choice = "b"
check("real-reason", choice)

# %% [markdown] tags=["solution"]
# If a group smiles more in photographs generally, the model can learn that and the probe can show it. Make
# the model fair, and the probe would still show it.

# %% [raw] tags=["answer-key"]
# real-width:
#   answer: 0.1568
#   hint: Put p = 0.8 and n = 50 into the formula.
#   mistakes: {0.1109: Both groups contribute error., 0.08: That is the standard error. Multiply by 1.96.}
# real-effective:
#   hint: Square the sum, and divide by the sum of the squares.
#   cases:
#     - {arguments: [[8, 1, 1]], answer: 1.515, mistakes: {3: That is the number of subjects., 10: That is the number of images.}}
#     - {arguments: [[1, 1, 1, 1]], answer: 4}
# real-reason:
#   answer: b
#   hint: Answer with a letter, and ask what DiA would show for a fair model.
#   mistakes: {a: A fair model might give the same DiA., c: The true gap does not use the probe at all.}
