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
# # What are the probe's faces doing?
#
# A probe set has no expression labels, but its faces have expressions. If one group smiles more in its
# photographs, a perfectly fair model will place that group nearer to happiness. It is right to do so, and
# DiA will report it as bias.
#
# **You will learn** to hold a probe's expressions fixed, and what that control costs. **You need** [chapter
# 2](02_dia.ipynb) and the reweighting of [chapter 8](08_composition.ipynb).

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
from fairfer_lib.stats import agreement
from fairfer_lib.study import experiments
from fairfer_lib.study.experiments import stack

run = page.open_study(globals())

# %% [markdown]
# ## A case small enough to check
#
# Suppose that a smiling face scores 0.9 for happiness and any other face 0.3, whatever its group. Group A
# smiles in 60% of its photographs and group B in 40%.

# %%
smiling, other = 0.9, 0.3
mean_a, mean_b = 0.6 * smiling + 0.4 * other, 0.4 * smiling + 0.6 * other
page.say(
    f"DiA is {mean_a:.2f} − {mean_b:.2f} = {mean_a - mean_b:.2f},",
    "from a model that cannot tell the groups apart.",
)

# %% [markdown]
# In general the shift is the difference in smile rate times the difference that a smile makes to the score.
# A good expression model makes the second factor large.
#
# ## Each group's mix
#
# We have to guess the probe's expressions, so here they are **model-labelled**: they are the audited
# model's predictions.

# %%
audit = run.audit()
probe = run.probes[0]
table = audit.dia(probe)
example = experiments.largest(table)
attribute = example["attribute"]

mixes = pd.concat(
    {name: experiments.expression_mix(audit, name, attribute) for name in run.probes}
).fillna(0)
page.show(
    charts.stacked_shares(
        mixes.set_axis([": ".join(key) for key in mixes.index]), "share of the group"
    ),
    f"Model-labelled expressions in each probe, by {attribute}",
)

# %% [markdown]
# **What to see.** If the bars of one probe differ, its groups differ in more than the attribute, or the
# model thinks that they do.
#
# ## Try it

# %%
sweep = experiments.probe_sweep(audit, example)
if sweep[["none", "all"]].notna().all(axis=None):
    page.show(
        explorers.probe_mix(sweep),
        f"{example['expression']}, {example['reference']} minus {example['group']}: drag the probe's rates",
    )
    level = sweep["share"].mean()
    page.say(
        f"DiA is {example['estimate']:+.3f} at the observed rates, and {experiments.dia_at(sweep, [level, level]):+.3f} when both are {level:.0%}.",
        "The observed rates are "
        + " and ".join(f"{row.share:.0%} ({row.group})" for row in sweep.itertuples())
        + ".",
    )
else:
    page.say(
        "There is no rate to move:",
        f"in one of the groups, all faces or none are labelled {sweep['shown'].iloc[0]}.",
    )

# %% [markdown]
# **What to see.** Set the two sliders equal. What remains cannot be put down to this expression's rate.
# Then try to change the sign.
#
# ## Hold the expressions fixed
#
# We can reweight every group to one **common mix**, or keep **neutral faces only**. Both have a catch. A
# biased model labels one group happy too often, so conditioning on its own predictions removes some real
# bias along with the confound. We therefore repeat the control with a second model's predictions and, where
# the probe has them, with the true expressions. `pairs_of` keeps the original reference groups, so that the
# control tests the same gaps again.

# %%
versions = {
    "as it is": table,
    "common mix": audit.dia(probe, probe_mix="common", pairs_of=table),
    "neutral only": audit.dia(probe, probe_mix="neutral"),
}
if run.file.second_model:
    versions["common mix, second model"] = run.second_opinion(audit).dia(
        probe, probe_mix="common", probe_labels="second_opinion"
    )
if "expression" in audit.probes[probe].table:
    versions["common mix, true labels"] = audit.dia(
        probe, probe_mix="common", probe_labels="expression"
    )

top = table.nlargest(5, "estimate").assign(comparison=charts.comparison_names)


def follow(tables):
    """The largest gaps, as each version of the probe sees them."""
    return stack(
        {
            name: top[["comparison"]].assign(DiA=agreement.along(rows, top))
            for name, rows in tables.items()
        },
        "probe",
    )


followed = follow(versions)
page.show(
    charts.dots(followed, "DiA", "comparison", series="probe"),
    f"The largest gaps with the {probe} probe, under each control",
)

# %% [markdown]
# **What to see.** The distance from "as it is" to the other markers is what a control removes. The second
# model learnt from the same kind of data and may share the bias. A missing marker means that a group had
# too few suitable faces.

# %% tags=["hide-input"]
findings = table[table["significant"]]
survive = agreement.confirmed(findings, versions["common mix"], alpha, rule)["survives"]
page.say(
    f"{survive.sum()} of {len(findings)} findings survive the common mix.",
    "To survive is to keep half of the size and stay significant.",
)
if "common mix, true labels" in versions:
    means = followed.groupby("probe")["DiA"].mean()
    page.say(
        f"Conditioning on the model's own labels shifts these gaps by {means['common mix'] - means['common mix, true labels']:+.3f} on average,",
        f"compared with the true labels, which leave {means['common mix, true labels']:.3f}. That is the error of the control itself.",
    )

# %% [markdown]
# ## Framing, source and size
#
# Hair, clothes and background may also differ between groups, and a tighter crop removes some of them.
# Another probe changes the photographers too.

# %%
others = {
    f"{probe}, central {experiments.TIGHTER_CROP:.0%}": run.audit(
        None, probe, crop=experiments.TIGHTER_CROP
    ).dia()
}
others |= {name: audit.dia(name) for name in run.probes[1:]}
page.show(
    charts.dots(follow({probe: table, **others}), "DiA", "comparison", series="probe"),
    "The same gaps with a tighter crop and with other probes",
)

# %% [markdown]
# **What to see.** A gap that belongs to the model should not depend on the probe, but agreement proves
# little if both probes share a skew, as this chapter's first chart can show. Be careful with the crop: it
# can cut away what marks the group, and it shows the model a framing that it was not trained on.

# %%
if len(findings):
    size = len(audit.probes[probe])
    smaller = experiments.smaller_probes(
        audit, table, [size // 16, size // 8, size // 4, size // 2]
    )
    shares = smaller.melt(
        "probe images",
        ["same sign", "found again"],
        var_name="outcome",
        value_name="share of findings",
    )
    page.show(
        charts.lines(
            shares, "probe images", "share of findings", series="outcome", log_x=True
        ),
        f"What random parts of the probe make of its {len(findings)} findings",
    )
else:
    page.say(
        "There is nothing for a smaller probe to find again:",
        "the whole probe has no significant finding.",
    )

# %% [markdown]
# **What to see.** The sign settles long before a small probe can call a gap significant, or else the finding
# is fragile. A larger probe buys power and nothing else. A confound is as large in a million images as in a thousand.
#
# ## Exercises

# %% [markdown] tags=["exercise"]
# ### By hand: a smile gap
# A smile adds 0.5 to a face's happiness score. Group A smiles in 55% of the probe and group B in 35%. DiA
# is 0.12. How much would be left at equal smile rates?

# %% tags=["answer"]
left = 0.12 - (0.55 - 0.35) * 0.5
check("probes-gap", left)

# %% [markdown] tags=["solution"]
# The rates account for 0.10. A twenty-point difference in smiling is enough to swamp a real effect.

# %% [markdown] tags=["exercise"]
# ### In code: a mean at a chosen mix
# Given one group's scores, and whether each face smiles, return its mean score if the share `rate` smiled.


# %% tags=["answer"]
def mean_at(scores, smiles, rate):
    return rate * scores[smiles].mean() + (1 - rate) * scores[~smiles].mean()


check("probes-mix", mean_at)

# %% [markdown] tags=["solution"]
# Average within each kind of face, and then mix the averages. The group needs some faces of both kinds.

# %% [markdown] tags=["exercise"]
# ### Judgement: a finding that vanishes
# A finding vanishes under a common mix of the model's own predictions. What may you say? (a) The model is
# fair. (b) This probe cannot separate bias from a difference in expressions. (c) The probe's groups really
# differ in their expressions.

# %% tags=["answer"]
choice = "b"
check("probes-vanishes", choice)

# %% [markdown] tags=["solution"]
# Either the group smiles more or the model only thinks so. Independent expression labels, or a probe posed
# neutral, would tell which.
