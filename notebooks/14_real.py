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
# # What happens on real faces?
#
# The paper claims its advantage for age and race, where pseudo-labels are poor. So we test it there, on
# photographs, with gaps of the size that published models have. The photographs cannot be shipped with the book,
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
from fairfer_lib.companion.page import check, planted

about = "Real faces", "Recorded, not computed by this build."
run = page.open_study(globals(), about=about)
answers, _, scores, made = planted.record()
page.say(made["command"], f"Run at commit {made['commit']}, on {made['date']}.")


def report(row):
    page.say(f"{row.claim}? {row.verdict}.", f"{row.found} {row.sure}.")


# %% [markdown]
# ## Planted bias
#
# We tied happiness to a group in two {term}`encoders <Encoder>` that were trained on expressions: by retraining
# their last stages, or only their {term}`head`. Each gap is in the {term}`recall` of happiness: female less male,
# Black less White, or aged 40+ less 20 to 39.
#
# LFW's faces smile or do not, as people labelled them. UTKFace publishes groups but no expressions, so its three
# (happy, neutral, other) are {term}`model-labelled`. A second model labels the probe's, and neither is the one
# that is audited. A third encoder, trained on ImageNet, is scored apart, and is not among these models.
#
# The [design](../book/manual/planted.md#design) was fixed before these models were scored, but not blind. A pilot
# of 35 models, on the same test sets and pairs of groups, had already been scored by DiA, by pseudo-labels and by
# both new measures.

# %%
truth = answers.query("method == 'all labels' and `planted in` != 'nowhere'")
truth = truth[~truth["encoder"].str.contains("ImageNet")]
truth = truth.assign(size=truth["gap"].abs(), biased=truth["significant"] == 1)
truth["fair"] = ~truth["biased"] & (truth["size"] < 0.05)

counts = {
    "models": ("gap", "size"),
    "biased": ("biased", "sum"),
    "fair": ("fair", "sum"),
}
sizes = {"median gap": ("size", "median"), "accuracy": ("accuracy", "mean")}
truth.groupby(["data", "attribute"]).agg(**counts, **sizes).round(2)

# %% tags=["hide-input"]
page.show(*planted.picture())

# %% [markdown]
# ## Does it rank the models?
#
# Each encoder's cosines have a scale of their own ([chapter 9](09_encoders.ipynb)). To be fair to DiA, we also
# rank within each *family of models*: those that differ only in their skew and their half of the faces.
#
# The rules of this chapter's verdicts are ours, and each stands in a cell above its verdict. A yes here needs a
# good rank correlation for every attribute. "Partly" needs only an interval above zero within families.

# %% tags=["rule"]
GOOD_RANK = 0.85


def judge_order(lowest_rank, low_end_within_families):
    if lowest_rank >= GOOD_RANK:
        return "Yes"
    return "Partly" if low_end_within_families > 0 else "No"


# %% tags=["hide-input"]
chart = planted.by_attribute(["rank correlation", "rank within a family"])
page.show(chart, "Agreement with the order of the true gaps, with 95% intervals")
report(planted.ranks(judge_order))

# %% [markdown]
# A bias in the head leaves every embedding where it was, so DiA cannot see it. [Chapter 15](15_heads.ipynb)
# takes that up.
#
# ## Does it name the group?
#
# An auditor has one model, and needs to know whether it has a gap, and which way. We believe a method if it
# seldom reports a real gap the wrong way round, and seldom accuses a fair model.

# %% tags=["rule"]
SELDOM = 0.10


def can_be_believed(wrong_way, false_alarms):
    return wrong_way <= SELDOM and false_alarms <= SELDOM


# %% tags=["hide-input"]
TESTS = ["detection", "wrong way", "false alarms"]
page.show(planted.by_attribute(TESTS), "Each method's findings, with 95% intervals")
report(planted.names(can_be_believed))
report(planted.instead(can_be_believed))

# %% [markdown]
# A planted bias adds to whatever bias the model had, so the true gaps lean one way. A constant answer can then
# "detect" many of them, which is why detection means little without the false alarms.

# %%
leaning = truth[truth["biased"]].assign(sign=lambda rows: np.sign(rows["gap"]))
signs = leaning.groupby(["data", "attribute"])["sign"].value_counts().unstack()
best = signs.max(axis=1).sum()
print(f"One fixed answer for each attribute: right for {best:.0f} of {len(leaning)}")

# %% [markdown]
# Published models mostly have small gaps, which are harder to find. The 300 labels pay most for that: they are
# spread over all groups and expressions, and judged by a test that is corrected for all those comparisons.

# %% tags=["hide-input"]
small = planted.by_attribute(["rank correlation", *TESTS], "true gap under 10 points")
page.show(small, "The same for true gaps under 10 points")
parts = "Counts for each part of the population, and for an ImageNet encoder apart"
page.table(planted.every_score(), index=True, folded=parts)

# %% [markdown]
# ## Scored as the paper does
#
# The paper asks whether a method finds each expression's {term}`reference group`, and then takes the
# {term}`L1 distance` where it does. We add the L1 of answering "no bias" in those same cases. And we weaken the
# pseudo-labels, by teaching their network from fewer and fewer probe faces.
#
# The paper's claim holds for an attribute where DiA beats the full-strength pseudo-labels on both scores.


# %% tags=["rule"]
def judge_planted_closeness(more_references, lower_l1):
    wins = more_references & lower_l1  # One for each attribute.
    return "Holds" if all(wins) else "Mixed" if any(wins) else "Does not hold"


# %% tags=["hide-input"]
report(planted.claim_2(judge_planted_closeness))
page.table(planted.paper_way(), index=True)
page.say("When does DiA beat pseudo-labels on both scores?", planted.overtakes())

# %% [markdown]
# ## Models that nobody planted
#
# A planted bias is of one simple kind, which may flatter a method. So we also audit
# [three models as they are](01_data.ipynb#the-recorded-runs), on LFW, London and OMI, whose faces are generated.
# Each pair of groups and each expression is one comparison. London's ages and ethnic groups count too, and each pair is
# tested on its own, so there are more gaps than in chapter 5. Here are the significant ones, in
# points of recall. DiA is in hundredths of a cosine, so read only its sign.

# %%
CASE = ["data", "encoder", "expression", "group", "than"]
ordinary = answers[answers["planted in"] == "nowhere"]
ordinary = ordinary.pivot(index=CASE, columns="method", values=["gap", "significant"])

real = ordinary["significant", "all labels"] == 1
shown = ["all labels", "DiA", "through the head", "on the probe", "pseudo-labels"]
(100 * ordinary["gap"].loc[real, shown]).round(1).rename_axis(columns=None)

# %% tags=["hide-input"]
unplanted = planted.worded(scores, "unplanted")[["right sign", *TESTS]]
page.table(unplanted.loc[list(planted.SPOKEN)], index=True)

# %% [markdown]
# ## Can it be mended?
#
# Before the recorded run, we set three goals for a measure that guesses no group: a good rank correlation for each
# attribute, few fair models accused, and the right sign for every real gap of an unplanted model. Only one that met
# them all would enter `fairfer audit`.


# %% tags=["rule"]
def goals_met(lowest_rank, false_alarms, right_signs):
    return [lowest_rank >= GOOD_RANK, false_alarms <= SELDOM, right_signs == 1]


# %% tags=["hide-input"]
page.table(planted.goals(goals_met), index=True)
report(planted.mended(goals_met))

# %% [markdown]
# ## How far this reaches
#
# - For age and race, the planted truth rests on one model's labels, and carries that model's own bias.
# - The three expression models all learnt from FER2013, so they may share a bias that none can show in another.
# - All models share one probe. The intervals say nothing of other probes or test sets.
# - A "fair" model may have a gap of a few points, so some false alarms may be true.
# - The models are small, and see faces in grey at 64 pixels. So does the pseudo-labeller, which favours DiA.
#
# ## What we found

# %% tags=["hide-input"]
page.answer(*planted.plain_answer())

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
