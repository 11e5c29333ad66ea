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
# # Are some architectures more biased?
#
# The paper compares eight backbones. It reports that transformers are more biased than convolutional
# networks (CNNs), and that bias falls with size within a series, such as the ResNets. Such a claim needs a
# yardstick: how much does bias change when the *same* backbone is trained again?
#
# **You will learn** to compare models against the spread over seeds. **You need** validated values, from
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
from fairfer_lib.book import page
from fairfer_lib.book.checks import check
from fairfer_lib.display import charts
from fairfer_lib.study import experiments

run = page.open_study(globals())

# %% [markdown]
# ## Average bias
#
# We define a model's **average bias** for an attribute as its mean validated value over expressions and
# non-reference groups, and then average the attributes. Every backbone learns from the same images with the
# same recipe, apart from its learning rate. Each backbone and seed is a job of its own, so a
# [cluster](../book/manual/commands.md#on-a-cluster) can run them side by side.

# %%
if page.has(run, "architectures"):
    results = experiments.architectures(run)
    page.warn_of_few_shuffles(run, len(run.jobs()) * len(run.attributes))
    keys = [
        "measure",
        "kind",
        "series",
        "weights",
        "architecture",
        "repeat",
        "accuracy",
    ]
    by_attribute = results.groupby([*keys, "attribute"])["validated"].mean()
    runs = by_attribute.groupby(keys).mean().rename("average bias").reset_index()
    runs["backbone"] = runs["architecture"] + runs["weights"].map(
        lambda count: f" ({count / 1e6:.2f} M)"
    )
    page.show(
        charts.dots(runs, "average bias", "backbone", series="kind", panel="measure"),
        "Average bias of each backbone, with one marker for each seed",
    )
    for measure, rows in runs.groupby("measure"):
        means = rows.groupby("architecture")["average bias"].mean().sort_values()
        page.say(
            f"From least to most biased, by {measure}:",
            ", ".join(f"{name} ({value:.3f})" for name, value in means.items())
            + f". Each is a mean over {run.file.architecture_seeds} seeds.",
        )
    page.say(
        "Each measure is corrected as one family,",
        f"which covers all {len(run.jobs())} trained models and all attributes.",
    )

# %% [markdown]
# **What to see.** Within a series, rows run from small to large, with the number of weights in millions. A
# difference between rows means something only if it exceeds the spread within a row. Then see whether DiA
# and the ground truth, where there is one, order the rows alike.
#
# ## Where it breaks
#
# Two things other than architecture move average bias. A less accurate model has more room for gaps in TPR.
# And DiA is in cosines, whose range depends on the network: embeddings that are never negative crowd into a
# narrow cone, where all differences are small.

# %%
if page.has(run, "architectures"):
    last = runs[runs["measure"] == runs["measure"].iloc[-1]]
    page.show(
        charts.scatter(last, "accuracy", "average bias", "architecture"),
        f"Average bias ({last['measure'].iloc[0]}) against test accuracy",
    )
    summary = runs.groupby(["measure", "backbone"], sort=False).agg(
        accuracy=("accuracy", "mean"),
        bias=("average bias", "mean"),
        lowest=("average bias", "min"),
        highest=("average bias", "max"),
    )
    page.table(summary.reset_index(), digits=4)
    page.table(
        by_attribute.groupby(["measure", "architecture", "attribute"])
        .mean()
        .unstack()
        .reset_index(),
        digits=4,
        folded="Average bias for each attribute",
    )
    low, high = summary["accuracy"].min(), summary["accuracy"].max()
    page.say(
        f"The backbones' accuracy runs from {low:.0%} to {high:.0%}.",
        "That is too wide to put a difference in bias down to architecture."
        if high - low > 0.1
        else "That may still explain part of any difference in bias.",
    )

# %% [markdown]
# **What to see.** If the markers fall along a slope, the comparison of architectures is also a comparison
# of how well each one was trained.

# %% [markdown]
# ## Exercises

# %% [markdown] tags=["exercise"]
# ### By hand: average bias
# An attribute has three groups and there are two expressions. The gaps are 0.08 and 0.04, both significant,
# and 0.03 and 0.01, neither significant. What is the average bias?

# %% tags=["answer"]
average = (0.08 + 0.04 + 0 + 0) / 4
check("architectures-average", average)

# %% [markdown] tags=["solution"]
# Zeros stay in the mean. So a larger test set (for DEO) or probe (for DiA), which makes more gaps
# significant, raises average bias without any change in the model.

# %% [markdown] tags=["exercise"]
# ### In code: beyond the seeds
# Given the average bias of two backbones over several seeds, return the difference of their means (first
# minus second) divided by its standard error, $\sqrt{s_1^2/n_1 + s_2^2/n_2}$.


# %% tags=["answer"]
def standardised_difference(first, second):
    error = np.sqrt(first.var(ddof=1) / len(first) + second.var(ddof=1) / len(second))
    return (first.mean() - second.mean()) / error


check("architectures-seeds", standardised_difference)

# %% [markdown] tags=["solution"]
# The unit here is a training run. More test images do not reduce this error, and only more seeds do.

# %% [markdown] tags=["exercise"]
# ### Judgement: DiA across models
# A transformer's DiA is three times a CNN's on the same data. What follows? (a) Its gaps in TPR are three
# times as large. (b) It is more biased, by an unknown amount. (c) Little, until we know how widely each
# spreads its embeddings.

# %% tags=["answer"]
choice = "c"
check("architectures-scale", choice)

# %% [markdown] tags=["solution"]
# Add one large constant vector to every embedding, and adjust the classifier's intercept to match. Every
# prediction stays the same, and DiA shrinks towards zero.
