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
# # On real faces
#
# Drawn faces show what *can* happen. This chapter shows what did happen on three sets of photographs, with
# two models. The photographs cannot be shipped with the book, so **these results are recorded**, and are
# the same whichever study this copy was built with.
#
# **You will learn** how much of the argument holds on real data, and how far that evidence reaches. **You
# need** chapters 5 and 8 to 10.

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
from fairfer_lib.study import experiments
from fairfer_lib.study.experiments import stack
from fairfer_lib.study.recorded import MAIN_RUN, recorded_provenance, recorded_runs

run = page.open_study(globals())

# %% [markdown]
# ## What was run
#
# There are three test sets. LFW has news photographs, labelled smiling or not. The London set has studio
# portraits of each person, neutral and smiling. FER2013 has small web images of seven expressions, and no
# group labels. The probes are UTKFace and FairFace. "Checkpoint" is a ResNet-18 that was fine-tuned on
# FER2013 outside this project, and "own recipe" is one trained by `fairfer train`. [The data
# page](../book/manual/data.md) credits each set.

# %%
runs, provenance = recorded_runs(), recorded_provenance()
page.say(
    "Recorded, not computed by this build.",
    f"Command: {provenance['command']}. Commit {provenance['commit']}, on {provenance['date']}.",
)
page.table(
    stack({name: evidence["summary"] for name, evidence in runs.items()}, "run")[
        ["run", "test images", "accuracy"]
    ]
)
page.table(
    stack(
        {
            name: pd.DataFrame(about["data"])
            for name, about in provenance["runs"].items()
        },
        "run",
    ),
    folded="Data counts and fingerprints",
)
page.table(
    pd.DataFrame(provenance["versions"].items(), columns=["package", "version"]),
    folded="Versions",
)
comparisons = stack(
    {name: evidence["comparisons"] for name, evidence in runs.items()}, "run"
)

# %% [markdown]
# ## Does DiA agree with the truth?
#
# Two of the test sets have gender labels. We show every gap as female minus male.

# %%
gender = agreement.towards(comparisons[comparisons["attribute"] == "gender"], "female")
labelled = gender.loc[gender["method"] == "ground truth", "run"].unique()
plain = gender[gender["run"].isin(labelled) & (gender["control"] == "none")].assign(
    case=lambda rows: rows["run"] + ": " + rows["expression"]
)
page.show(
    charts.dots(
        plain.sort_values("case", kind="stable"),
        "gap",
        "case",
        series="method",
        title="female minus male",
    ),
    "Each method's gap, with 95% intervals (recorded)",
)

scores = {}
for name in labelled:
    methods = dict(
        list(comparisons.query("run == @name and control == 'none'").groupby("method"))
    )
    truth = methods.pop("ground truth")
    scores[name] = pd.concat(
        experiments.l1_scores(methods, truth, each, 0.05)
        for each in ("corrected", "paper")
    )
page.table(stack(scores, "run"), digits=4, folded="The L1 table, at alpha 0.05")

true_gaps = plain.query("method == 'ground truth' and significant")[["case", "gap"]]
matched = plain[plain["method"].str.startswith("DiA")].merge(
    true_gaps, on="case", suffixes=("", "_true")
)
page.say(
    f"The ground truth has {len(true_gaps)} significant gaps.",
    f"Over both probes, DiA points the same way in {(matched['gap'] * matched['gap_true'] > 0).sum()} of {len(matched)} comparisons with them.",
)
elsewhere = plain[
    plain["method"].str.startswith("DiA") & ~plain["case"].isin(true_gaps["case"])
]
page.say(
    f"Where the ground truth has no significant gap, DiA reports one in {elsewhere['significant'].sum()} of {len(elsewhere)} comparisons."
)

# %% [markdown]
# **What to see.** Look at signs first, since DiA is not in the unit of the others. Then compare the widths
# of the intervals: a narrow interval for DiA beside a wide one for the truth is confidence that the labels
# cannot confirm. The counts are not independent evidence: they repeat a few gaps over two similar models
# and two probes.
#
# ## Do the mixes of the two sets matter here?
#
# Chapter 10 showed that DiA moves when the probe's groups show different expressions. Do they, in the real
# probes?

# %%
mixes = (
    runs[MAIN_RUN]["probe_mix"]
    .pivot(index=["probe", "group"], columns="shown", values="images")
    .fillna(0)
)
page.show(
    charts.stacked_shares(
        mixes.set_axis([": ".join(key) for key in mixes.index]), "share of the group"
    ),
    "Each probe's expressions, model-labelled by the checkpoint (recorded)",
)
happy = (mixes["happiness"] / mixes.sum(axis=1)).unstack()
page.say(
    "The share of faces labelled happy:",
    "; ".join(
        f"{row.female:.0%} of women and {row.male:.0%} of men in {row.Index}"
        for row in happy.itertuples()
    )
    + ".",
)

# %% [markdown]
# Chapter 8 showed that DiA also moves with the test set's mix of groups. We take the gap of the largest size
# for each run and probe, and compute it twice: from the women of the *test set* alone, and from its men. The
# gap itself always compares the *probe's* women with the probe's men.

# %%
ends = stack({name: runs[name]["test_sweep"] for name in labelled}, "run")
ends["case"] = ends["run"] + ": " + ends["expression"]
reference = ends.groupby(["run", "probe"])["group"].transform("first")
ends["DiA"] *= np.where(reference == "female", 1, -1)
page.show(
    charts.dots(
        ends.assign(faces=ends["group"] + " test faces only"),
        "DiA",
        "case",
        series="faces",
        panel="probe",
        title="DiA, probe's female minus male",
    ),
    "One gap for each run and probe, from one group of the test set at a time (recorded)",
)
span = ends.groupby(["case", "probe"])["DiA"].agg(["min", "max"])
span = span.join(
    plain[plain["method"].str.startswith("DiA")].set_index(["case", "probe"])["gap"]
)
swing = (span["max"] - span["min"]) / span["gap"].abs()
page.say(
    f"From one extreme of the test set's mix to the other, these gaps move by {swing.min():.0%} to {swing.max():.0%} of their size.",
    f"{((span['min'] < 0) & (span['max'] > 0)).sum()} of the {len(span)} change sign.",
)

# %% [markdown]
# **What to see.** Any mix of the test set gives a DiA between the two markers of a row. Smaller gaps were not
# swept, and may be easier to reverse.
#
# ## What survives the controls?

# %%
lfw = gender[
    gender["run"].str.startswith("lfw")
    & gender["method"].str.startswith("DiA")
    & ~gender["control"].str.endswith(", centred")
]
for expression in ("smile", "no_smile"):
    rows = lfw[lfw["expression"] == expression].replace(
        {"control": {"none": "no control"}}
    )
    page.show(
        charts.dots(
            rows,
            "gap",
            "control",
            series="method",
            panel="run",
            title="DiA, female minus male",
        ),
        f"DiA for {expression} in LFW under each control, with 95% intervals (recorded)",
    )
    values = rows.pivot(index=["run", "method"], columns="control", values="gap")
    left = values.div(values["no control"], axis=0)
    page.say(
        f"How much is left for {expression}, over both models and both probes:",
        "; ".join(
            f"{left[control].min():.0%} to {left[control].max():.0%} with {control}"
            for control in (
                "balanced test set",
                "common mix",
                "common mix, second model",
                "neutral only",
            )
        )
        + ".",
    )

# %% [markdown]
# **What to see.** A marker that moves towards zero shows what the finding depends on. Compare the two
# classes, and remember that the probe controls can remove real bias too. The last rows are other networks,
# on the same images.
#
# ## Without labels: the paper's use case
#
# FER2013 has no demographic labels, so there is no truth to compare with. An auditor would have only DiA,
# and the controls that need no labels.

# %%
rows = []
for (name, method), tables in comparisons[~comparisons["run"].isin(labelled)].groupby(
    ["run", "method"]
):
    by_control = dict(list(tables.groupby("control")))
    findings = by_control["none"].query("significant")
    counts = {"audited model": len(findings)}
    for control in ("common mix", "centred"):
        counts[f"survive: {control}"] = agreement.confirmed(
            findings, by_control[control], 0.05, "corrected"
        )["survives"].sum()
    for control in ("untrained 1", "untrained 1, centred", "ImageNet only"):
        counts[control] = by_control[control]["significant"].sum()
    rows += [
        {
            "run": name,
            "method": method,
            "what": what,
            "findings": count,
            "comparisons": len(by_control["none"]),
        }
        for what, count in counts.items()
    ]
counts = pd.DataFrame(rows)
page.show(
    charts.dots(counts, "findings", "what", series="method", panel="run"),
    "Significant findings in FER2013, over gender, race and age (recorded)",
)
page.table(
    counts.pivot(
        index=["run", "method", "comparisons"], columns="what", values="findings"
    )
    .rename_axis(columns=None)
    .reset_index(),
    folded="The counts",
)

# %% [markdown]
# **What to see.** Compare the audited model's count with what survives, and with what networks that never
# saw an expression label find on the same images.
#
# ## How far this reaches
#
# - The labelled sets have two expression classes and one attribute. They say nothing about the truth for
#   race or age.
# - The probes' expressions are model-labelled, and conditioning on them can remove real bias.
# - The London set has 102 people, so only a large gap could be significant there.
# - Both models are ResNet-18s trained on one sample of FER2013, at low resolution and in grey.
#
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
