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
# # Who is in the test set?
#
# DEO looks at each group separately, so it does not matter how many of each there are. DiA averages over
# whoever is there. If most happy test faces belong to one group, their mean embedding resembles that group,
# however fair the model is.
#
# **You will learn** to split DiA exactly into a part due to the test set's mix and a part that is not.
# **You need** $m_e \cdot (v_j - v_k)$ from [chapter 2](02_dia.ipynb), and L1 from [chapter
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
from fairfer_lib.audit.audit import gaps, labels_of, sample_of
from fairfer_lib.book import page
from fairfer_lib.book.checks import check
from fairfer_lib.display import charts, explorers
from fairfer_lib.stats import agreement, controls
from fairfer_lib.stats.association import associations
from fairfer_lib.study import experiments

run = page.open_study(globals())

# %% [markdown]
# ## A case small enough to check
#
# Let an embedding's first value say "happy" and its second say which group. The classifier reads only the
# first, so it is perfectly fair.

# %%
happy_a, happy_b = np.array([0.8, 0.6]), np.array([0.8, -0.6])
probe_a, probe_b = np.array([0, 1]), np.array([0, -1])
toy = pd.DataFrame({"share of A among happy test faces": [0.25, 0.5, 0.75]})
toy["DiA, A minus B"] = [
    (w * happy_a + (1 - w) * happy_b) @ (probe_a - probe_b) for w in toy.iloc[:, 0]
]
page.table(toy, digits=2)

# %% [markdown]
# DEO is zero in every row, and DiA is whatever the mix makes it.
#
# ## The statement
#
# Let group $g$ make up the share $w_g$ of expression $e$'s test images, with the mean $m_{e,g}$. Then $m_e
# = \sum_g w_g\, m_{e,g}$, and with $G$ groups
#
# $$\mathrm{DiA} = \underbrace{\sum_g \tfrac{1}{G}\, m_{e,g} \cdot (v_j - v_k)}_{\text{balanced part}} + \underbrace{\sum_g \left(w_g - \tfrac{1}{G}\right) m_{e,g} \cdot (v_j - v_k)}_{\text{composition part}}.$$
#
# The composition part is large when the mix is uneven *and* the embedding encodes the group. Computing it
# takes test labels, the very thing that DiA was meant to do without.

# %%
if page.has(run, "labels"):
    audit = run.audit()
    probe = run.probes[0]
    test = audit.test.table
    for attribute in run.labelled:
        page.show(
            charts.stacked_shares(
                pd.crosstab(test["expression"], test[attribute]),
                "share of the expression",
            ),
            f"The test set's mix of {attribute}",
        )
    table = audit.dia(probe)
    split = (
        audit.split(table)
        .nlargest(8, "estimate")
        .assign(comparison=charts.comparison_names)
    )
    parts = split.rename(columns={"estimate": "DiA"}).melt(
        "comparison", ["DiA", "balanced", "composition"], var_name="part"
    )
    page.show(
        charts.dots(parts, "value", "comparison", series="part", title="cosine"),
        f"The largest DiA values with the {probe} probe, and their two parts",
    )

# %% [markdown]
# **What to see.** Find the expressions whose mix is uneven in the first charts, and then their composition
# part in the last. Where that part is near zero, this objection does not explain the finding.
#
# ## Try it

# %%
if page.has(run, "labels"):
    example = experiments.largest(table[table["attribute"].isin(run.labelled)])
    ends = experiments.composition_sweep(audit, example)
    if len(ends) == 2:
        page.show(
            explorers.composition(ends),
            f"{example['expression']}, {example['reference']} minus {example['group']}: drag the test set's mix",
        )
        low, high = sorted(ends["DiA"])
        page.say(
            f"The mix alone moves this DiA between {low:+.3f} and {high:+.3f}.",
            "It can reverse the finding."
            if low < 0 < high
            else "No mix of these two groups reverses it.",
        )
    else:
        page.say(
            "There is no mix to move:",
            f"only one of the two groups shows {example['expression']} in the test set.",
        )

# %% [markdown]
# **What to see.** DiA moves in a straight line. DEO stays where it is, because each group's rate is
# computed from that group alone.
#
# ## Balance the test set
#
# There are two ways. **Reweighting** gives each group the same weight and keeps every image.
# **Subsampling** cuts each group down to the smallest, and has to be repeated because it is random. We redo
# the L1 table with both, against the ground truth of the whole test set.

# %%
if page.has(run, "labels"):
    truth, rng, scores = audit.deo(), np.random.default_rng(seed), []
    quick = experiments.quick(audit)
    for name in run.probes:
        versions = [
            ("as it is", quick.dia(name)),
            ("reweighted", quick.dia(name, balanced=True)),
        ]
        for _ in range(4):
            subsets = {
                each: controls.balanced_rows(test["expression"], test[each], rng)
                for each in run.labelled
            }
            tables = [
                quick.with_rows(test=rows).dia(name).query("attribute == @each")
                for each, rows in subsets.items()
            ]
            versions.append(("subsampled", pd.concat(tables)))
        for version, rows in versions:
            scores += [
                experiments.l1_scores({version: rows}, truth, each, alpha).assign(
                    probe=name
                )
                for each in ("corrected", "paper")
            ]
    scores = pd.concat(scores).rename(columns={"method": "test set"})
    page.show(
        charts.dots(scores, "L1", "test set", series="rule", panel="probe"),
        "L1 distance from the ground truth, with one marker for each subsample",
    )
    page.table(
        scores.groupby(["probe", "rule", "test set"], sort=False).mean().reset_index()
    )

# %% [markdown]
# **What to see.** If DiA agreed with the truth only through the mix, balancing would raise L1 or the count
# of wrong references.
#
# ## A mix that opposes the bias
#
# A test set often comes from the same source as the training set, so its mix and the model's bias point the
# same way. DiA could then be right for the wrong reason. To find out, make each expression's
# worst-recognised group 90% of its test faces. This rules out only the test set's mix: the probe's
# expressions can point the same way too ([chapter 10](10_probes.ipynb)).

# %%
if page.has(run, "labels"):
    real, outcomes = truth[truth["significant"]], []
    faces = sample_of(audit.test, "expression")
    for name, rows in real.groupby("attribute"):
        groups = labels_of(test[name])
        counts = controls.cell_counts(faces, groups)
        mix = controls.shares(counts)
        worst = rows.sort_values("estimate").drop_duplicates("expression", keep="last")
        for row in worst.itertuples():
            mix.loc[row.expression] = controls.mix_with(
                counts, row.group, {row.expression: 0.9}
            ).loc[row.expression]
        opposed = associations(
            controls.reweighted(faces, groups, mix),
            sample_of(audit.probes[probe], name),
        )
        outcomes.append(
            worst.assign(
                **{
                    "DiA as it is": agreement.along(table, worst),
                    "DiA opposed": gaps(opposed, worst),
                }
            )
        )
    if outcomes:
        outcomes = pd.concat(outcomes).rename(columns={"estimate": "DEO"})
        page.table(
            outcomes[
                [
                    "expression",
                    "reference",
                    "group",
                    "DEO",
                    "DiA as it is",
                    "DiA opposed",
                ]
            ]
        )
        page.say(
            f"Against an opposing mix DiA points the right way for {(outcomes['DiA opposed'] > 0).sum()} of {len(outcomes)} significant gaps.",
            f"With the mix as it is, it does for {(outcomes['DiA as it is'] > 0).sum()}.",
        )
    else:
        page.say(
            "There is no bias to oppose:", "the ground truth has no significant gap."
        )

# %% [markdown]
# ## Exercises

# %% [markdown] tags=["exercise"]
# ### By hand: the composition part
# With only group A's happy faces in the test set, DiA is 0.10. With only B's, it is −0.06. The real test
# set is 80% A. What is the composition part?

# %% tags=["answer"]
part = (0.8 - 0.5) * 0.10 + (0.2 - 0.5) * -0.06
check("composition-part", part)

# %% [markdown] tags=["solution"]
# DiA is 0.068 and the balanced part is 0.02. Most of this finding is the mix.

# %% [markdown] tags=["exercise"]
# ### In code: balancing weights
# Given the group of each test image of one expression, return a weight for each image such that every group
# has the same total and all weights add up to 1.


# %% tags=["answer"]
def balancing_weights(groups):
    _, position, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    return 1 / (len(sizes) * sizes[position])


check("composition-weights", balancing_weights)

# %% [markdown] tags=["solution"]
# An image of a rare group gets a large weight, so the balanced estimate is noisier. An absent group cannot
# be restored by any weight.

# %% [markdown] tags=["exercise"]
# ### Judgement: balanced overall
# A data sheet says that a test set is half women and half men. Is the composition part zero? (a) Yes. (b)
# Only if the probe is balanced too. (c) Not necessarily: the mix within each expression matters.

# %% tags=["answer"]
choice = "c"
check("composition-overall", choice)

# %% [markdown] tags=["solution"]
# The happy faces may be mostly women and the angry ones mostly men. The sizes of the probe's groups do not
# matter, because each has its own mean.
