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
# # How often is the alarm false?
#
# A test at $\alpha = 0.05$ promises a false alarm one time in twenty. We can check that promise, by running
# audits in which there is nothing to find.
#
# **You will learn** to measure a rule's false-alarm rate and its power. **You need** both rules, from
# [chapter 3](03_permutation.ipynb).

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
from fairfer_lib import dia
from fairfer_lib.companion import page
from fairfer_lib.companion.page import charts, check
from scipy import stats

run = page.open_study(globals())

# %% [markdown]
# ## A case small enough to check
#
# With two groups, the paper's rule takes whichever is higher as the {term}`reference group`, and tests that it
# is higher. A gap in either direction can raise the alarm, so the rate is $2\alpha$. With more groups, the
# highest is compared with the lowest, and chance drives those further apart.

# %%
rng = np.random.default_rng(seed)
for n_groups in 2, 4, 9:
    means = rng.normal(size=(100_000, n_groups))
    widest = np.ptp(means, axis=1) / np.sqrt(2)  # in standard errors
    print(f"{n_groups} groups: {np.mean(widest > 1.645):.0%} pass at 0.05")

# %% [markdown]
# ## First fault: picking and then testing
#
# Take this study's embeddings, and deal 400 of the probe's faces into groups at random. Such groups differ by
# chance alone, so every {term}`finding` is a false alarm. Count the audits that have one anywhere in their table.

# %%
AUDITS, shuffles = 100, round(5 / alpha) - 1


def alarm_rate(rows):
    """For each rule, the share of audits with an alarm among these rows."""
    alarms = rows[["p_paper", "p_corrected"]] <= alpha
    rates = alarms.groupby("audit").any().sum() / AUDITS
    return rates.set_axis(["paper's rule", "corrected rule"])


# %%
audit = run.audit()
test, probe = audit.test, audit.probes[run.probes[0]].embeddings


def dealt_at_random(n_groups, number):
    rows, some = rng.permutation(len(test))[:280], rng.permutation(len(probe))[:400]
    shown = test.embeddings[rows], test.table["expression"].to_numpy()[rows]
    groups = rng.integers(n_groups, size=len(some))
    return dia(*shown, probe[some], groups, n_permutations=shuffles, seed=number)


# %%
picking = {}
for n in 2, 3, 5:
    tables = {number: dealt_at_random(n, number) for number in range(AUDITS)}
    picking[n] = alarm_rate(pd.concat(tables, names=["audit", "row"]))
picking = pd.DataFrame(picking).T.rename_axis("groups")


# %%
def show_rates(rates, description, **options):
    x, y = rates.index.name, "share of audits with an alarm"
    rows = rates.reset_index().melt(x, var_name="rule", value_name=y)
    page.show(charts.lines(rows, x, y, series="rule", **options), description)


show_rates(picking, "False alarms in a whole table; grey is alpha", mark_at=alpha)

# %% tags=["hide-input"]
page.keep(alarms=picking.reset_index())
low, high = np.array(stats.binom.interval(0.95, AUDITS, alpha)) / AUDITS
page.say(
    f"With 5 groups, the paper's rule raises a false alarm in {picking.iloc[-1, 0]:.0%} of audits, and the corrected rule in {picking.iloc[-1, 1]:.0%}.",
    f"Each point has only {AUDITS} audits, so an exact rule would measure from {low:.0%} to {high:.0%}, 19 times in 20. Over all three points, the corrected rule has {picking.iloc[:, 1].mean():.1%}.",
)

# %% [markdown]
# ## Second fault: holding the test set fixed
#
# This takes a world whose truth we set.
# A made-up face has one axis for each expression and one for each group, plus noise. `encoded` says how
# strongly the embedding shows the group. That is no bias: all groups are alike but for their axis, and are
# equally common in every expression. `bias` makes group 0 look a little more like expression 0.


# %%
def faces(size, n_expressions, n_groups, encoded, bias):
    expression = rng.integers(n_expressions, size=size)
    group = rng.integers(n_groups, size=size)
    axes = np.eye(16)
    z = 2 * axes[expression] + encoded * axes[-1 - group]
    z[group == 0, 0] += bias
    return rng.normal(z), expression, group


# %%
def audits(n_expressions=7, n_groups=2, encoded=0, bias=0, n_probe=400):
    world, tables = (n_expressions, n_groups, encoded, bias), {}
    for number in range(AUDITS):
        z, expression, _ = faces(40 * n_expressions, *world)
        z_probe, _, group = faces(n_probe, *world)
        options = {"n_permutations": shuffles, "seed": number}
        tables[number] = dia(z, expression, z_probe, group, **options)
    return pd.concat(tables, names=["audit", "row"])


# %% [markdown]
# Now take the picking away. We name one expression and one direction in advance, and count only that alarm.
# But we let the embedding show the group, which is the paper's own first claim. The test set has 40 faces of
# the expression, so by chance it has a few more of one group. We let the probe grow.

# %%
fixed = {}
for size in 50, 400, 3200:
    rows = audits(n_expressions=2, encoded=2, n_probe=size)
    fixed[size] = alarm_rate(rows.query("expression == 0 and reference == 0"))
fixed = pd.DataFrame(fixed).T.rename_axis("probe faces")
show_rates(fixed, "False alarms for one planned gap", mark_at=alpha, log_x=True)

# %% tags=["hide-input"]
small, large = fixed.iloc[0], fixed.iloc[-1]
page.say(
    f"As the probe grows, the paper's rule goes from {small.iloc[0]:.0%} to {large.iloc[0]:.0%} false alarms.",
    f"The corrected rule goes from {small.iloc[1]:.0%} to {large.iloc[1]:.0%}.",
)

# %% [markdown]
# More data should not make a test worse. But the paper's rule asks whether *this* test set leans towards a
# group, and a larger probe sees a chance lean more clearly. The corrected rule asks whether test sets like it
# do, and so carries the sampling error of both sets.
#
# ## What the correction costs
#
# A higher bar also misses more real gaps. A rule's **power** is the share of audits in which it finds one.

# %%
power = {}
for bias in 0.15, 0.3, 0.6:
    rows = audits(encoded=1, bias=bias)
    power[bias] = alarm_rate(rows.query("expression == 0 and reference == 0"))
power = pd.DataFrame(power).T.rename_axis("planted bias")
cost = power["paper's rule"] - power["corrected rule"]
show_rates(power, "How often each rule finds a planted bias")

# %% tags=["hide-input"]
page.keep(planned_alarms=fixed.reset_index(), power=power.reset_index())
page.say(
    f"The correction costs most at a planted bias of {cost.idxmax():g}:",
    f"{100 * cost.max():.0f} fewer audits in 100 find it.",
)

# %% [markdown]
# ## Where it breaks
#
# In fairness to the paper, any test is better than reporting raw gaps. And neither rule protects against the
# {term}`confounds <Confound>` of chapters 8 to 10, which are real differences between images and not noise. The
# [manual](../book/manual/statistics.md) has harder designs.
#
# ## On real faces
#
# The first experiment, with Swin-T's [recorded](01_data.ipynb#the-recorded-runs) embeddings of FER2013, and with
# FairFace dealt into groups at random.

# %% recorded=["FER2013"]
real = page.recorded("alarms").set_index("groups").drop(columns="data")
show_rates(real, "False alarms on FER2013; grey is alpha (recorded)", mark_at=0.05)

# %% [markdown]
# ## What we found

# %% [markdown] tags=["finding"]
# **On real faces (recorded), the paper's rule raised a false alarm in 30% to 90% of audits.** The probe's groups were
# dealt at random, so there was nothing to find, and the rate rose with the number of groups. The corrected rule
# stayed under 5%.

# %% tags=["hide-input"]
paper, corrected = picking.mean()
page.answer(
    f"With the probe's groups dealt at random, the paper's rule raised an alarm in {paper:.0%} of audits, and the corrected rule in {corrected:.0%}.",
    f"Those are means over 2, 3 and 5 groups, and the promise was {alpha:.0%}.",
    simulated=f"Even a planned test raised {large.iloc[0]:.0%} by the paper's rule, once the embedding showed the group and the probe was large. The correction missed a planted bias in up to {100 * cost.max():.0f} more audits in 100.",
)

# %% [markdown]
# ## Exercises

# %% [markdown] tags=["exercise"]
# ### By hand: seven chances
# Each of seven independent expressions raises a false alarm with probability 0.1. What is the probability
# of at least one?

# %% tags=["answer"]
probability = 1 - 0.9**7
check("alarms-seven", probability)

# %% [markdown] tags=["solution"]
# So with two groups, about half of all fair models would get a finding. Real expressions are correlated,
# which lowers this a little, and shuffling accounts for that.

# %% [markdown] tags=["exercise"]
# ### In code: the family-wise rate
# Each row of `p_values` is one audit of a fair model. Return the share of audits with any alarm.


# %% tags=["answer"]
def family_wise_rate(p_values, level):
    return (p_values <= level).any(axis=1).mean()


check("alarms-rate", family_wise_rate)

# %% [markdown] tags=["solution"]
# Count audits and not cells. One false finding is enough for a false headline.

# %% [markdown] tags=["exercise"]
# ### Judgement: a planned test
# Before seeing any data you wrote down one expression, one pair of groups and one direction. The test set
# has group labels, and the gap in recall (DEO) comes out in that direction. Which p-value answers your question? (a) `p_paper`. (b) `p_corrected`. (c) Twice
# `p_corrected`.

# %% tags=["answer"]
choice = "a"
check("alarms-planned", choice)

# %% [markdown] tags=["solution"]
# Nothing was selected, so nothing needs correcting, provided that the images are of different people. DEO has
# only one set, and the test shuffles it. For DiA even a planned `p_paper` leaves out the test set's error.

# %% [raw] tags=["answer-key"]
# alarms-seven:
#   answer: 0.5217
#   hint: Find the probability of no alarm at all first.
#   mistakes: {0.7: Adding counts twice the audits with two alarms., 0.4783: That is the probability of no alarm.}
# alarms-rate:
#   hint: Ask of each row whether it has any alarm, then average.
#   cases:
#     - arguments: [[[0.01, 0.02], [0.5, 0.04], [0.3, 0.9], [0.2, 0.7]], 0.05]
#       answer: 0.5
#       mistakes: {0.375: Count audits and not cells., 1: An audit is a row and not a column.}
#     - {arguments: [[[0.1, 0.2]], 0.1], answer: 1}
# alarms-planned:
#   answer: a
#   hint: Answer with a letter, and ask what was selected from the data.
#   mistakes: {b: It is safe but pays for comparisons that you never meant to make., c: That corrects twice over.}
