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
# # How much depends on alpha?
#
# A {term}`validated value` jumps from zero to its full size as the p-value crosses $\alpha$. If a conclusion holds
# at one $\alpha$ only, it is a fact about the threshold. The paper checks this in its Figure 4.
#
# **You will learn** to test a conclusion against its threshold. **You need** both rules, from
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
from fairfer_lib.companion import page
from fairfer_lib.companion.page import charts, check, explorers

run = page.open_study(globals())

# %% [markdown]
# ## A case small enough to check
#
# Three gaps have p-values of 0.004, 0.04 and 0.06. P-values do not depend on $\alpha$, so nothing is
# shuffled again. Only the line moves, and each gap is kept or set to zero.

# %%
gaps, p = np.array([0.08, 0.05, 0.05]), np.array([0.004, 0.04, 0.06])

for level in 0.01, 0.05, 0.1:
    print(f"alpha = {level}:", gaps * (p <= level))

# %% [markdown]
# The last two gaps are equal, and the evidence for them is almost the same. At 0.05 one is reported in full
# and the other as zero.
#
# ## Try it
#
# An audit's table has the p-values of both rules, so we can decide it again at any level.

# %%
audit = run.audit()
tables = {"DiA": audit.dia()} | ({"DEO": audit.deo()} if run.labelled else {})
counts = pd.DataFrame(
    {"measure": name, "rule": each, "alpha": level, "gaps": rows["estimate"].count()}
    | {"findings": (rows[f"p_{each}"] <= level).sum()}
    for name, rows in tables.items()
    for each in ("paper", "corrected")
    for level in (0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.2)
)
found = counts.set_index(["measure", "rule", "alpha"])["findings"]["DiA"]

# %% tags=["hide-input"]
paper, corrected = found["paper", 0.05], found["corrected", 0.05]
strict, lenient = found["corrected", 0.01], found["corrected", 0.1]
by_rule, by_alpha = paper - corrected, lenient - strict
page.guess(
    "Start from the corrected rule. Which adds more of DiA's findings: switching to the paper's rule at α = 0.05, or keeping the corrected rule and raising α from 0.01 to 0.1?",
    ["The rule", "α", "They tie"],
    "The rule" if by_rule > by_alpha else "α" if by_alpha > by_rule else "They tie",
    f"The paper's rule adds {by_rule}, and the higher α adds {by_alpha}.",
)
chart = explorers.significance(tables["DiA"], alpha, rule)
page.show(chart, "Every DiA comparison: move alpha and switch the rule")

# %% [markdown]
# Markers under the line are {term}`findings <Finding>`. Those that change side are the ones not to build on.
# Now count them at each level. A line that climbs is collecting borderline gaps, as pure noise would too.


# %%
def show_shares(counts, description):
    totals = counts.groupby(["rule", "measure", "alpha"], sort=False)
    rows = totals[["findings", "gaps"]].sum().reset_index()
    rows["share"], rows["rule"] = (
        rows["findings"] / rows["gaps"],
        rows["rule"] + " rule",
    )
    layout = {"series": "measure", "panel": "rule", "log_x": True}
    page.show(charts.lines(rows, "alpha", "share", **layout), description)


show_shares(counts, "The share of gaps that are significant, as alpha grows")
page.keep(thresholds=counts)

# %% [markdown]
# ## On real faces
#
# Here is the paper's figure for the [recorded run](01_data.ipynb#the-recorded-runs) on FER2013, with the corrected
# rule beside it.

# %% recorded=["*"]
real = page.recorded("thresholds").query("data == 'FER2013'")
show_shares(real, "The share of gaps that are significant, on FER2013 (recorded)")

# %% [markdown]
# The paper warns that a gap reported without a test may be noise. We say that the warning holds if clearly more than
# a tenth of the gaps in recall fail the paper's own test.


# %% tags=["rule"]
def judge_noise(not_significant):
    return "Holds" if all(not_significant["ci_low"] > 0.1) else "Not shown"


# %%
page.claim(4, judge_noise)

# %% [markdown]
# ## What we found

# %% [markdown] tags=["finding"]
# **On real faces (recorded), the rule matters more than α.** On FER2013, raising α from 0.01 to 0.1 takes DiA from 28
# findings to 34, by the corrected rule. The paper's rule has 56 at α = 0.05. The paper rightly warns that an untested
# gap may be noise: 61% of the gaps in recall there are not significant.

# %% tags=["hide-input"]
page.answer(
    f"As α goes from 0.01 to 0.1, DiA's findings go from {strict} to {lenient}, of {page.counted(tables['DiA']['estimate'].count(), 'gap')}.",
    f"That is by the corrected rule, which has {corrected} at α = 0.05. The paper's rule has {paper} there.",
)

# %% [markdown]
# ## Exercises

# %% [markdown] tags=["exercise"]
# ### By hand: moving the line
# Three gaps of 0.09, 0.06 and 0.03 have p-values of 0.004, 0.03 and 0.2. By how much does their average
# bias rise when $\alpha$ goes from 0.01 to 0.05?

# %% tags=["answer"]
rise = (0.09 + 0.06) / 3 - 0.09 / 3
check("sensitivity-rise", rise)

# %% [markdown] tags=["solution"]
# The second gap enters at its full size. Average bias rises by two thirds, while the model and the data
# stay as they were.

# %% [markdown] tags=["exercise"]
# ### In code: validate
# Return the validated values, given arrays of estimates and p-values. An estimate of NaN is not estimable,
# and must stay NaN.


# %% tags=["answer"]
def validate(estimates, p_values, level):
    return estimates * (p_values <= level)


check("sensitivity-validate", validate)

# %% [markdown] tags=["solution"]
# Multiplying keeps NaN. Choosing between the estimate and 0 with `np.where` would report an empty group as
# free of bias.

# %% [markdown] tags=["exercise"]
# ### Judgement: choosing alpha
# Your method beats its rival at $\alpha = 0.01$, and loses at the 0.05 that you planned. What do you
# report? (a) The result at 0.05, with the whole curve. (b) The result at 0.01, since it is stricter. (c)
# The average of the two.

# %% tags=["answer"]
choice = "a"
check("sensitivity-choice", choice)

# %% [markdown] tags=["solution"]
# A threshold chosen after seeing the result is one more selection. The curve lets readers see that the
# ranking is fragile.

# %% [raw] tags=["answer-key"]
# sensitivity-rise:
#   answer: 0.02
#   hint: Compute the mean validated value at each alpha.
#   mistakes: {0.06: Average over all three gaps., 0.05: That is the new average and not the rise.}
# sensitivity-validate:
#   hint: Keep an estimate whose p-value is at most the level, set the others to zero, and leave NaN alone.
#   cases:
#     - {arguments: [[0.1, 0.2, 0.3], [0.01, 0.05, 0.3], 0.05], answer: [0.1, 0.2, 0]}
#     - {arguments: [[0.1, .nan], [0.5, .nan], 0.05], answer: [0, .nan]}
# sensitivity-choice:
#   answer: a
#   hint: Answer with a letter, and ask when each threshold was chosen.
#   mistakes: {b: You would have chosen it for its result., c: An average hides that the ranking changes.}
