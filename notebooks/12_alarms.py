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
# A test at $\alpha = 0.05$ promises a false alarm one time in twenty. We can check that promise, by
# auditing made-up embeddings in which no group differs from any other.
#
# **You will learn** to measure a rule's false-alarm rate and its power. **You need** both rules, from
# [chapter 3](03_permutation.ipynb). The simulations use this run's `alpha` and `seed`, and none of its
# images.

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
from fairfer_lib.book import page
from fairfer_lib.book.checks import check
from fairfer_lib.display import charts
from fairfer_lib.stats.simulate import dia_inputs
from fairfer_lib.stats.table import decide
from fairfer_lib.study import experiments

run = page.open_study(globals())

# %% [markdown]
# ## A case small enough to check
#
# With two groups, the paper's rule takes whichever is higher as the reference, and tests that it is higher.
# A gap in either direction can raise the alarm, so the rate is $2\alpha$. With more groups, the highest is
# compared with the lowest, and the distance between those grows with their number.
#
# ## False alarms
#
# Each simulated audit has seven expressions and equal groups. We count alarms for one given expression, and
# anywhere in the table.

# %%
AUDITS = 150
rng = np.random.default_rng(seed)


def simulate(n_groups, effect=0):
    """The share of audits that raise an alarm, under each rule."""
    tables = [
        dia(
            **dia_inputs(rng, [40] * n_groups, effect=effect, n_test=10),
            n_permutations=experiments.enough_shuffles(alpha),
            seed=repeat,
        )
        for repeat in range(AUDITS)
    ]
    rows = pd.concat(tables, keys=range(AUDITS), names=["audit", None]).reset_index(
        "audit"
    )
    results = []
    for each in ("paper", "corrected"):
        alarms = rows[decide(rows, each, alpha)["significant"]]
        for scope, counted in {
            "for one expression": alarms[alarms["expression"] == 0],
            "anywhere in the table": alarms,
        }.items():
            results.append(
                {
                    "groups": n_groups,
                    "effect": effect,
                    "rule": each,
                    "scope": scope,
                    "rate": counted["audit"].nunique() / AUDITS,
                }
            )
    return pd.DataFrame(results)


null = pd.concat(simulate(n_groups) for n_groups in (2, 4, 5, 9))
page.show(
    charts.lines(
        null,
        "groups",
        "rate",
        series="rule",
        panel="scope",
        title="share of audits with an alarm",
        mark_at=alpha,
    ),
    f"False alarms in {AUDITS} simulated audits at each point; the grey line is alpha",
)
anywhere = null[null["scope"] == "anywhere in the table"].pivot(
    index="groups", columns="rule", values="rate"
)
page.say(
    f"The paper's rule, as we read it, has a false alarm somewhere in the table in {anywhere.loc[2, 'paper']:.0%} of audits with 2 groups, and {anywhere.loc[9, 'paper']:.0%} with 9.",
    f"The corrected rule has one in {anywhere['corrected'].mean():.1%} of all {4 * AUDITS}. An exact rule would usually measure within "
    f"{196 * np.sqrt(alpha * (1 - alpha) / (4 * AUDITS)):.1f} points of {alpha:.1%}.",
)

# %% [markdown]
# **What to see.** A rule keeps its promise if it stays at or under the grey line, give or take the noise of
# the simulation. The right-hand panel is the one that matters to someone who reads a whole table.
#
# ## What the correction costs
#
# A higher bar also misses more real gaps. We plant one, for one expression and one of four groups, and
# count how often that expression raises an alarm.

# %%
planted = pd.concat(
    [
        null[null["groups"] == 4],
        *(simulate(4, effect) for effect in (0.005, 0.01, 0.015, 0.02)),
    ]
)
power = planted[planted["scope"] == "for one expression"].rename(
    columns={"effect": "planted DiA"}
)
page.show(
    charts.lines(
        power,
        "planted DiA",
        "rate",
        series="rule",
        title="share of audits with an alarm",
    ),
    "Power of each rule",
)
cost = (
    power.pivot(index="planted DiA", columns="rule", values="rate")
    .drop(index=0)
    .eval("paper - corrected")
)
page.say(
    f"The correction costs most at a planted DiA of {cost.idxmax():g},",
    f"where it raises the alarm in {100 * cost.max():.0f} fewer audits of every 100.",
)

# %% [markdown]
# **What to see.** The vertical distance is the price. Part of the paper's lead is only the false alarms
# that it starts with, at zero.

# %% [markdown]
# In fairness to the paper, any test is better than reporting raw gaps. And neither rule protects against
# the confounds of chapters 8 to 10, which are real differences between images and not noise.
#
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
# Before seeing any data you wrote down one expression, one pair of groups and one direction. The gap comes
# out in that direction. Which p-value answers your question? (a) `p_paper`. (b) `p_corrected`. (c) Twice
# `p_corrected`.

# %% tags=["answer"]
choice = "a"
check("alarms-planned", choice)

# %% [markdown] tags=["solution"]
# Nothing was selected, so nothing needs correcting, provided that the images are of different people. The
# paper's test is sound; the trouble lies in choosing what to test from the same data.
