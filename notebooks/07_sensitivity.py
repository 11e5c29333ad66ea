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
# A validated value jumps from zero to its full size as the p-value crosses $\alpha$. If a conclusion holds
# at one $\alpha$ only, it is a fact about the threshold. The paper checks this in its Figure 4.
#
# **You will learn** to test a conclusion against its threshold. **You need** both rules ([chapter
# 3](03_permutation.ipynb)) and L1 ([chapter 5](05_validation.ipynb)).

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
import pandas as pd
from fairfer_lib.book import page
from fairfer_lib.book.checks import check
from fairfer_lib.display import charts, explorers
from fairfer_lib.stats.table import decide
from fairfer_lib.study import experiments

run = page.open_study(globals())

# %% [markdown]
# ## Try it
#
# P-values do not depend on $\alpha$, so nothing is shuffled again. Only the line moves.

# %%
audit = run.audit()
methods = experiments.rivals(run, audit)
first = next(iter(methods))
page.show(
    explorers.significance(methods[first], alpha, rule),
    f"Every comparison of {first}: move alpha and switch the rule",
)

# %% [markdown]
# **What to see.** Markers under the line are findings. Those far below it under both rules are safe from
# the choice of threshold. Those that change side are the ones not to build on.
#
# ## Every method

# %%
alphas = [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.2]
truth = {"ground truth": audit.deo()} if run.labelled else {}
counts = pd.DataFrame(
    {
        "method": name,
        "rule": f"{each} rule",
        "alpha": level,
        "findings": decide(table, each, level)["significant"].sum(),
    }
    for name, table in (methods | truth).items()
    for each in ("paper", "corrected")
    for level in alphas
)
page.show(
    charts.lines(
        counts, "alpha", "findings", series="method", panel="rule", log_x=True
    ),
    "The number of significant gaps as alpha grows",
)

# %% [markdown]
# **What to see.** A flat line means that few p-values lie in this range: the gaps are either clear-cut or
# beyond the test's reach. A line that climbs is collecting borderline gaps, which is also what pure noise
# would do.

# %%
if page.has(run, "labels"):
    distances = pd.concat(
        experiments.l1_scores(methods, truth["ground truth"], each, level).assign(
            alpha=level, rule=f"{each} rule"
        )
        for each in ("paper", "corrected")
        for level in alphas
    )
    page.show(
        charts.lines(
            distances, "alpha", "L1", series="method", panel="rule", log_x=True
        ),
        "Mean L1 distance from the ground truth as alpha grows",
    )

# %% [markdown]
# **What to see.** Where lines cross, the ranking of methods depends on $\alpha$. At a very small $\alpha$
# most values are zero on both sides, so L1 can fall without any method being right, or rise if one side
# loses its findings first. Each line averages only the cases in which its method has the right reference,
# so read its shape more than its height.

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
