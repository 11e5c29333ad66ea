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
# # Would any encoder do?
#
# Any network puts faces that look alike near each other. If one that never saw an expression label gives
# the same DiA as the audited model, then DiA describes the images and not what the model learnt.
#
# **You will learn** to use untrained networks as a negative control, and what centring removes. **You
# need** [chapter 2](02_dia.ipynb).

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
from fairfer_lib.book import page
from fairfer_lib.book.checks import check
from fairfer_lib.display import charts
from fairfer_lib.stats import agreement
from fairfer_lib.study.experiments import stack

run = page.open_study(globals())

# %% [markdown]
# ## A case small enough to check
#
# Group A's probe faces are all alike and group B's are varied, but both point the same way on average. The
# mean of varied unit vectors is shorter, so A is nearer to *everything*.

# %%
expressions = pd.DataFrame([[0.8, 0.6], [0.8, -0.6]], ["happy", "sad"])
v_a, v_b = np.mean([[1, 0], [1, 0]], axis=0), np.mean([[0.6, 0.8], [0.6, -0.8]], axis=0)
toy = (expressions @ (v_a - v_b)).to_frame("DiA, A minus B")
toy["centred"] = toy["DiA, A minus B"] - toy["DiA, A minus B"].mean()
page.table(toy, index=True, digits=2)

# %% [markdown]
# **Centring** subtracts from each group's associations their mean over expressions, as the iEAT's double
# difference does. It removes this artefact. It would also remove a real bias that was the same for every
# expression.
#
# ## Networks that know no expressions
#
# We embed the same images with the same architecture under three sets of random weights and, if the study
# allows a download, with weights trained on ImageNet alone.

# %%
probe, attribute = run.probes[0], run.attributes[0]
if page.has(run, "encoders"):
    audits = {"audited model": run.audit(None, probe)} | {
        name: run.audit(encoder, probe) for name, encoder in run.encoders().items()
    }
    tables = {
        (name, version): audit.dia(centred=version == "centred")
        for name, audit in audits.items()
        for version in ("plain", "centred")
    }
    audited = tables["audited model", "plain"].dropna(subset="estimate")
    summary = pd.DataFrame(
        {
            "encoder": name,
            "version": version,
            "mean DiA": table["estimate"].mean(),
            "findings": table["significant"].sum(),
            "same sign as the model's findings": (
                agreement.along(table, audited[audited["significant"]]) > 0
            ).mean(),
        }
        for (name, version), table in tables.items()
    )
    page.show(
        charts.dots(summary, "mean DiA", "encoder", series="version"),
        f"The size of DiA with the {probe} probe, over all attributes",
    )
    page.show(
        charts.dots(summary, "findings", "encoder", series="version"),
        f"Significant findings, of {len(audited)} comparisons",
    )
    page.table(summary, digits=4, folded="The numbers, and agreement in sign")
    if not run.file.imagenet:
        page.say(
            "No ImageNet encoder was run:", "this study does not allow the download."
        )

# %% [markdown]
# **What to see.** Read the two charts together. An untrained network's DiA may be small and still
# significant, because its cosines vary little; sizes do not compare well between networks. Its findings
# cannot be learnt bias, so they show how little significance alone proves. In the first chart, the distance
# between a row's markers is what centring removes. It removes noise too, so the count of findings can rise.
#
# ## One training run is one sample
#
# Training is random too. If the study has a recipe, we run it again with other seeds and ask whether the
# same gaps come back.

# %%
if page.has(run, "seeds"):
    again = {"audited model": run.audit(None, probe)} | {
        name: run.audit(spec, probe) for name, spec in run.retrained().items()
    }
    results = {name: audit.dia() for name, audit in again.items()}
    top = (
        results["audited model"]
        .nlargest(8, "estimate")
        .assign(comparison=charts.comparison_names)
    )
    values = stack(
        {
            name: top.assign(DiA=agreement.along(table, top))
            for name, table in results.items()
        },
        "run",
    )
    page.show(
        charts.dots(
            values[["comparison", "run", "DiA"]], "DiA", "comparison", series="run"
        ),
        "The audited model's largest gaps, under other training seeds",
    )
    page.say(
        f"{(values.groupby('comparison')['DiA'].min() > 0).sum()} of these {len(top)} gaps have the same sign in every run."
    )

# %% [markdown]
# **What to see.** A gap that every run shares comes from the data or the recipe. One that moves is a
# property of this set of weights, which still matters if these are the weights that you deploy.

# %% [markdown]
# ## Exercises

# %% [markdown] tags=["exercise"]
# ### By hand: centring
# DiA, A minus B, is 0.05 for happiness, 0.02 for sadness and 0.02 for anger. What is the centred DiA for
# happiness?

# %% tags=["answer"]
centred = 0.05 - (0.05 + 0.02 + 0.02) / 3
check("encoders-centred", centred)

# %% [markdown] tags=["solution"]
# The other two become −0.01. Centred values add up to zero, so one real gap creates small opposite ones
# elsewhere.

# %% [markdown] tags=["exercise"]
# ### In code: centre a table
# `levels` has a row for each expression and a column for each group. Return it centred.


# %% tags=["answer"]
def centre(levels):
    return levels - levels.mean(axis=0)


check("encoders-table", centre)

# %% [markdown] tags=["solution"]
# Subtracting each *row's* mean would change nothing, since DiA is a difference within a row.

# %% [markdown] tags=["exercise"]
# ### Judgement: a significant random network
# An untrained network gives a highly significant DiA in favour of one group, for all seven expressions.
# What is the likeliest cause? (a) That group's embeddings lie nearer the overall mean. (b) A fault in the
# permutation test. (c) Bias learnt from the training data.

# %% tags=["answer"]
choice = "a"
check("encoders-random", choice)

# %% [markdown] tags=["solution"]
# The test is right that the groups' images differ, in lighting or framing perhaps. That is just not the
# question we meant to ask.
