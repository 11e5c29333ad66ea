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
# # Is L1 the right yardstick?
#
# The paper ranks methods by the {term}`L1 distance` between {term}`validated values <Validated value>`. That
# subtracts cosines from rates, and validated values are often zero. A method could score well by saying very
# little.
#
# **You will learn** to test a metric with a baseline that knows nothing, and to score a method without a
# unit. **You need** L1 and the methods of [chapter 5](05_validation.ipynb).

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
from fairfer_lib.companion.page import charts, check

run = page.open_study(globals())
lead = "The test set has no group labels, so there is nothing to score."

# %% [markdown]
# ## A case small enough to check
#
# The truth has one gap. A "perfect" method finds exactly that gap, in a unit that happens to be three times
# as large. A "silent" method always answers "no bias".

# %%
true_gaps = np.array([0.1, 0, 0, 0])
perfect, silent = 3 * true_gaps, 0 * true_gaps

print(f"L1 of the perfect method: {np.abs(perfect - true_gaps).mean():.3f}")
print(f"L1 of the silent method:  {np.abs(silent - true_gaps).mean():.3f}")

# %% [markdown]
# Silence wins. So an L1 means little until we know what silence would have scored.
#
# ## Against silence

# %%
page.needs(run, "labels")

# %% [markdown]
# We use **raw** values, before any is set to zero. And we ask each method about the ground truth's own pairs
# of groups, so that no case is skipped, and a gap that points the wrong way is negative.

# %%
audit, CASE = run.audit(), ["attribute", "expression"]
pairs = audit.deo().dropna(subset="estimate")


def signed_gaps(rows):
    tops = rows.drop_duplicates(CASE).assign(estimate=0.0)
    tops["group"] = tops["reference"]
    below = pd.concat([tops, rows]).set_index([*CASE, "group"])["estimate"]
    sides = pairs[[*CASE, "group"]], pairs[[*CASE, "reference"]]
    k, j = (below.reindex(pd.MultiIndex.from_frame(s)).to_numpy() for s in sides)
    return pd.Series(k - j, pairs.index)


# %% [markdown]
# A cosine is not a rate, and nothing fixes the exchange between them. So multiply DiA by other units, which
# tells us nothing new about the model, and watch its L1.

# %%
names = {"dia": "DiA", "pseudo_deo": "pseudo-labels", "guessed_deo": "guessed groups"}
gaps = pd.DataFrame({"silence": 0.0}, pairs.index)
for measure in filter(lambda name: not audit.why_not(name), names):
    rows = audit.measure(measure)
    gaps[names[measure]] = signed_gaps(rows[rows["probe"] == run.probes[0]])

distances = {}
for unit in 0.1, 0.3, 1, 3, 10:
    scaled = gaps.assign(DiA=unit * gaps["DiA"])
    distances[unit] = scaled.sub(pairs["estimate"], axis=0).abs().mean()
distances = pd.DataFrame(distances).T

# %%
rows = distances.reset_index(names="DiA's unit")
rows = rows.melt("DiA's unit", var_name="method", value_name="L1")
chart = charts.lines(rows, "DiA's unit", "L1", series="method", log_x=True)
page.show(chart, f"Raw L1 as DiA's unit changes, with the {run.probes[0]} probe")

# %% tags=["hide-input"]
lead = f"As it is, DiA has a raw L1 of {distances.loc[1, 'DiA']:.3f} and silence {distances.loc[1, 'silence']:.3f}. The unit alone moves DiA's from {distances['DiA'].min():.3f} to {distances['DiA'].max():.3f}."
page.say(lead)

# %% [markdown]
# ## Without a common unit
#
# Two scores need no unit. **Sign** agreement is the share of the truth's significant gaps that a method points
# the right way. **Rank** agreement is Spearman's correlation, with every gap counted in both directions. Guessing
# scores 0.5 and 0.

# %%
both = gaps.drop(columns="silence").assign(truth=pairs["estimate"])
free = pd.DataFrame({"sign": (both[pairs["significant"]] > 0).mean()})
free["rank"] = pd.concat([both, -both]).corr("spearman")["truth"]
free.drop("truth").round(2)

# %% tags=["hide-input"]
page.keep(units=rows, unit_free=free.drop("truth").reset_index(names="method"))
page.say(
    f"These rest on {page.counted(len(pairs), 'gap')} of one model, {pairs['significant'].sum()} of them significant.",
    "Chapter 14 scores the methods over many models, with intervals.",
)

# %%
page.end_needs()

# %% [markdown]
# ## On real faces
#
# The same curves, in the [recorded runs](01_data.ipynb#the-recorded-runs). FER2013's groups are model-labelled, and
# so are UTKFace's expressions.

# %% recorded=["FER2013", "LFW", "UTKFace"]
layout = {"series": "method", "panel": "data", "log_x": True}
chart = charts.lines(page.recorded("units"), "DiA's unit", "L1", **layout)
page.show(chart, "Raw L1 as DiA's unit changes (recorded)")

# %% [markdown]
# And the two scores that need no unit. LFW has only two gaps to put in order.

# %%
page.table(page.recorded("unit_free")[["data", "method", "sign", "rank"]], digits=2)

# %% [markdown]
# ## What we found

# %% [markdown] tags=["finding"]
# **On real faces (recorded), L1 is not enough: DiA's depends on an arbitrary unit.** On FER2013, LFW and UTKFace,
# saying nothing beats DiA in some units and loses in others. On LFW the two scales happen to match, which flatters
# DiA. Rank agreement needs no unit. DiA's is 0.15 on FER2013 and 0.70 on UTKFace, where pseudo-labels have 0.70 and
# 0.86.

# %% tags=["hide-input"]
page.answer(lead)

# %% [markdown]
# ## Exercises

# %% [markdown] tags=["exercise"]
# ### By hand: the score of silence
# The ground truth has 21 comparisons. Two are significant, at 0.12 and 0.09. On validated values, as the paper
# uses, what is the mean L1 of a method that always answers zero?

# %% tags=["answer"]
silence = (0.12 + 0.09) / 21
check("metric-silence", silence)

# %% [markdown] tags=["solution"]
# The fairer the model, the better silence scores. A small L1 means nothing without this number beside it.

# %% [markdown] tags=["exercise"]
# ### In code: sign agreement
# Given signed gaps from a method and from the truth, and which true gaps are significant, return the share
# of the significant ones whose signs match.


# %% tags=["answer"]
def sign_agreement(method, truth, significant):
    return np.mean(np.sign(method[significant]) == np.sign(truth[significant]))


check("metric-sign", sign_agreement)

# %% [markdown] tags=["solution"]
# The sign of a gap that is not significant is close to a coin toss, and would pull every method towards
# 0.5.

# %% [markdown] tags=["exercise"]
# ### Judgement: a change of unit
# You multiply every DiA by ten. Which score changes? (a) Sign agreement. (b) Rank agreement. (c) L1.

# %% tags=["answer"]
choice = "c"
check("metric-unit", choice)

# %% [markdown] tags=["solution"]
# The method knows exactly what it knew before. A ranking by L1 can therefore turn on how widely a network
# happens to spread its embeddings.

# %% [raw] tags=["answer-key"]
# metric-silence:
#   answer: 0.01
#   hint: Silence is wrong only where the truth is not zero.
#   mistakes: {0.21: Average over the comparisons., 0.105: Average over all 21.}
# metric-sign:
#   hint: Keep the significant gaps, then compare signs.
#   cases:
#     - arguments: [[1, -2, 3, 4], [5, 6, -7, 8], [true, true, true, false]]
#       answer: 0.3333
#       mistakes: {0.5: Leave out the gaps that are not significant., 0.25: Divide by the number of significant gaps.}
#     - {arguments: [[-1, 2], [-3, 9], [true, true]], answer: 1}
# metric-unit:
#   answer: c
#   hint: Answer with a letter, and ask which score subtracts one value from another.
#   mistakes: {a: Ten times a number has the same sign., b: The order stays the same.}
