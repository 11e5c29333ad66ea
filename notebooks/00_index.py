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
# # Can you see a model's bias without knowing who is in the test set?
#
# To learn whether an expression recogniser works better for one group than for another, you normally need
# demographic labels on its test set. [Lian and Celiktutan](../book/references.md) propose to do without
# them. Their statistic, **differential association** (DiA), asks whether the model's embeddings place an
# expression nearer to one group's faces in a separate *probe* set.
#
# Reviewers doubt that this measures the model. This book runs the paper's experiments and the reviewers'
# controls, and reports what comes out.
#
# ## The main finding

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

# %% tags=["hide-input"]
from fairfer_lib.book import page
from fairfer_lib.stats import agreement
from fairfer_lib.study.recorded import (
    MAIN_CHART,
    MAIN_RUN,
    main_chart,
    recorded_provenance,
    recorded_runs,
)

lfw = recorded_runs()[MAIN_RUN]
sweep = lfw["probe_sweep"].query("probe == 'utkface'")
first, second = sweep["group"]
by_method = lfw["comparisons"].groupby(["method", "control"])


def gap(method, control="none", expression="smile"):
    return agreement.all_pairs(by_method.get_group((method, control)))[
        "gender", expression, first, second
    ]


gone = {
    probe: 1 - gap(f"DiA, {probe}", "common mix") / gap(f"DiA, {probe}")
    for probe in ("utkface", "fairface")
}
agrees = all(gap("ground truth") * gap(f"DiA, {probe}") > 0 for probe in gone)
page.say(
    f"For smiles in real photographs, DiA {'points' if agrees else 'does not always point'} the same way as the true bias, and "
    f"{min(gone.values()):.0%} to {max(gone.values()):.0%} of it goes when the probe's groups are given the same expressions.",
    f"That is for a ResNet-18 trained on FER2013 and tested on LFW, with two probes. For smiling, {first} minus {second}, "
    f"the gap in recognition rate is {gap('ground truth'):+.3f}. DiA, of which only the sign is comparable, is "
    f"{gap('DiA, utkface'):+.3f} with the UTKFace probe, and {gap('DiA, utkface', 'common mix'):+.3f} with one mix of model-labelled "
    f"expressions. These results are recorded, by “{recorded_provenance()['command']}”.",
)
left = [
    gap(f"DiA, {probe}", "common mix", "no_smile")
    / gap(f"DiA, {probe}", "none", "no_smile")
    for probe in gone
]
page.say(
    f"For faces that are not smiling, {min(left):.0%} to {max(left):.0%} of DiA is left."
)
page.show(main_chart(lfw), MAIN_CHART)

# %% [markdown]
# **What to see.** The model is identical at every point on the line, and so is its true bias. Whatever
# slope the line has comes from the probe. That does not settle the matter against DiA: a biased model also
# labels one group's faces as happy more often, so this control can remove real bias too. The
# [verdict](15_verdict.ipynb) weighs both sides.
#
# ## How to read this book
#
# | If you want | Read |
# |---|---|
# | the answer, and a checklist | the [verdict](15_verdict.ipynb) |
# | to understand the method | chapters [1](01_data.ipynb) to [3](03_permutation.ipynb) |
# | the paper's experiments | chapters [4](04_pilot.ipynb) to [7](07_sensitivity.ipynb) |
# | the doubts, each with its control | chapters [8](08_composition.ipynb) to [12](12_alarms.ipynb) |
# | known truth, and real faces | chapters [13](13_benchmark.ipynb) and [14](14_real.ipynb) |
# | to audit your own model | the [manual](../book/manual/commands.md) |
#
# **We have not reproduced the paper's AffectNet results.** AffectNet and Hu et al.'s labels need signed
# agreements, and we have neither them nor the paper's tables. Those who hold the data can build this book
# with the study `affectnet`. We are not the paper's authors.
#
# Every chapter is a notebook that runs on a **study**: a test set, its probes and a model. Apart from
# results marked as recorded, every number was computed when this copy was built, from this study:

# %% tags=["setup"]
run = page.open_study(globals())

# %% [markdown]
# Before you use any of it on people, read [limits and ethics](../book/ethics.md).
