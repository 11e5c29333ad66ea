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
# The paper ranks methods by the L1 distance between validated values. That subtracts cosines from rates,
# and validated values are often zero. A method could score well by saying very little.
#
# **You will learn** to test a metric with a baseline that knows nothing. **You need** L1, from [chapter
# 5](05_validation.ipynb).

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
from fairfer_lib.audit.audit import gaps
from fairfer_lib.book import page
from fairfer_lib.book.checks import check
from fairfer_lib.display import charts
from fairfer_lib.stats import agreement, controls
from fairfer_lib.study import experiments

run = page.open_study(globals())

# %% [markdown]
# ## A case small enough to check
#
# The truth has one gap. A "perfect" method finds exactly that gap, in a unit that happens to be three times
# as large. A "silent" method always answers "no bias".

# %%
true_gaps = np.array([0.1, 0, 0, 0])
answers = {"perfect, in another unit": 3 * true_gaps, "silent": 0 * true_gaps}
page.table(
    pd.DataFrame(
        {"method": name, "L1": np.abs(values - true_gaps).mean()}
        for name, values in answers.items()
    )
)

# %% [markdown]
# ## Against silence
#
# So we add the silent method to the paper's comparison. We also compute L1 on **raw** values, before any is
# set to zero. For that we take each method's signed value for the ground truth's own pairs, so that no case
# is skipped. The intervals come from resampling the subjects of both sets.

# %%
if page.has(run, "labels"):
    audit = run.audit()
    truth, methods = audit.deo(), experiments.rivals(run, audit)
    methods["always no bias"] = agreement.no_bias(truth)
    pairs = truth.dropna(subset="estimate")
    guesses = {
        name: run.pseudo_labels(name)
        for name in run.probes
        if run.file.attribute_classifier
    }

    def raw_l1(test_rows, probe_rows):
        sample = audit.with_rows(test=test_rows, probes=probe_rows)
        test, errors = sample.test.table, []
        correct = (test["prediction"] == test["expression"]).astype(float)
        for attribute, rows in pairs.groupby("attribute"):
            labels = {"truth": test[attribute]} | {
                f"pseudo-labels, {name}": each[attribute].to_numpy()[test_rows]
                for name, each in guesses.items()
            }
            levels = {
                name: correct.groupby([test["expression"], groups]).mean().unstack()
                for name, groups in labels.items()
            }
            levels |= {
                f"DiA, {name}": sample.associations(name, attribute)
                for name in run.probes
            }
            values = pd.DataFrame(
                {name: gaps(table, rows) for name, table in levels.items()}
                | {"always no bias": 0}
            )
            errors.append(values.sub(values.pop("truth"), axis=0).abs())
        return pd.concat(errors).mean()

    rng = np.random.default_rng(seed)
    raw = raw_l1(np.arange(len(audit.test)), {})
    resampled = pd.DataFrame(
        raw_l1(
            controls.bootstrap_rows(audit.test.table, rng),
            {
                name: controls.bootstrap_rows(images.table, rng)
                for name, images in audit.probes.items()
            },
        )
        for _ in range(40)
    )
    margin = 1.96 * resampled.std()
    validated = (
        experiments.l1_scores(methods, truth, rule, alpha)
        .set_index("method")
        .drop("always no bias")
    )
    both = (
        validated.rename(columns={"L1": "the method"})
        .reset_index()
        .melt(
            "method",
            ["the method", "silence, same cases"],
            var_name="who",
            value_name="L1",
        )
    )
    page.show(
        charts.dots(both, "L1", "method", series="who"),
        "L1 on validated values, beside silence on the cases that each method is scored on",
    )
    better = validated.index[validated["L1"] < validated["silence, same cases"]]
    page.say(
        f"On validated values, {len(better)} of {len(validated)} methods beat silence.",
        "; ".join(better),
    )

    intervals = pd.DataFrame(
        {"L1": raw, "ci_low": (raw - margin).clip(lower=0), "ci_high": raw + margin}
    ).reset_index(names="method")
    page.show(
        charts.dots(intervals, "L1", "method"),
        "L1 on raw values, over all cases, with 95% intervals",
    )
    noise = 1.96 * resampled.sub(resampled["always no bias"], axis=0).std()
    better = raw.index[raw["always no bias"] - raw > noise]
    page.say(
        f"On raw values, {len(better)} of {len(validated)} methods beat silence by more than the noise.",
        "; ".join(better),
    )

# %% [markdown]
# **What to see.** Only a method to the left of silence has earned its score. That baseline names no
# reference group, so it is granted the true one. Pseudo-labels have an advantage on raw values: they use
# the same test images as the ground truth, and share its sampling noise.
#
# ## Without a common unit
#
# L1 is also unfair to DiA, which never claimed to be a rate. Two measures need no unit. **Sign** agreement
# is the share of the truth's significant gaps that a method points the right way. **Rank** agreement is
# Spearman's correlation over all pairs of groups.

# %%
if page.has(run, "labels"):
    free = pd.DataFrame(
        {"method": name, **agreement.scale_free(table, truth)}
        for name, table in methods.items()
        if name != "always no bias"
    )
    page.show(
        charts.dots(
            free.melt(
                "method", ["sign", "rank"], var_name="measure", value_name="agreement"
            ),
            "agreement",
            "method",
            series="measure",
        ),
        "Agreement with the ground truth, where 1 is perfect",
    )
    page.table(free, digits=2)

# %% [markdown]
# **What to see.** Guessing gives a sign agreement of 0.5 and a rank agreement of 0. Check the number of
# significant gaps: with only a few, a perfect sign score is weak evidence.

# %% [markdown]
# ## Exercises

# %% [markdown] tags=["exercise"]
# ### By hand: the score of silence
# The ground truth has 21 comparisons. Two are significant, at 0.12 and 0.09. What is the mean L1 of a
# method that always answers zero?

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
