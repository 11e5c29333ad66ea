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
# A {term}`probe set` has no expression labels, but its faces have expressions. If one group smiles more in
# its photographs, a perfectly fair model will place that group nearer to happiness. It is right to do so, and
# {term}`DiA` will report it as bias. Such a rival cause is a {term}`confound`.
#
# **You will learn** to hold a probe's expressions fixed, and why the audited model must not be the one to
# label them. **You need** [chapter 2](02_dia.ipynb) and the reweighting of [chapter 8](08_composition.ipynb).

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
comparison = ""

# %% tags=["setup"]
import numpy as np
import pandas as pd
from fairfer_lib.companion import page
from fairfer_lib.companion.page import charts, check, explorers

run = page.open_study(globals())

# %% [markdown]
# ## A case small enough to check
#
# Suppose that a smiling face scores 0.9 for happiness and any other face 0.3, whatever its group. Group A
# smiles in 60% of its photographs and group B in 40%.

# %%
smiling, other = 0.9, 0.3
mean_a = 0.6 * smiling + 0.4 * other
mean_b = 0.4 * smiling + 0.6 * other
print(f"DiA is {mean_a:.2f} - {mean_b:.2f} = {mean_a - mean_b:.2f}")

# %% [markdown]
# This model cannot even tell the groups apart. In general the shift is the difference in smile rate times the
# difference that a smile makes to the score. A good expression model makes the second factor large.
#
# ## Each group's mix
#
# We follow one comparison. The probe's expressions come
# from its own labels if it has any. Otherwise they are {term}`model-labelled`: predicted, by a second model if the study
# has one. A probe face's score is its mean cosine with the expression's test faces.

# %%
audit = run.audit()
plain = audit.dia()
row = run.followed(plain)

# %% tags=["hide-input"]
about = page.following(row)
SOURCES = {
    "data": "the probe's labels",
    "probe_model": "a second model's labels",
    "own": "the audited model's labels",
}


# %%
def unit(z):
    return z / np.linalg.norm(z, axis=1, keepdims=True)


probe, pair = row["probe"], [row["reference"], row["group"]]
shows = audit.test.table["expression"] == row["expression"]
m = unit(audit.test.embeddings[shows]).mean(axis=0)
scores = pd.Series(unit(audit.probes[probe].embeddings) @ m)
groups = audit.probes[probe].table[row["attribute"]]
source, expressions = audit.probe_expressions(probe)

chart = charts.stacked_shares(pd.crosstab(groups, expressions), "share of the group")
page.show(chart, f"Expressions in the {probe} probe, by {SOURCES[source]}")

# %% [markdown]
# Find the probe's label that moves the scores most. It need not be the expression that we follow. Then
# take each group's share of faces with that label, and its mean score among those without it and those with it.

# %%
share = expressions.value_counts(normalize=True)
distance = scores.groupby(expressions).mean() - scores.mean()
explained = (distance**2 * share / (1 - share)).fillna(0).round(9)
best = explained.index[explained == explained.max()]
label = row["expression"] if row["expression"] in best else best[0]

has = (expressions == label).to_numpy(bool)
sweep = pd.DataFrame({"share": has, "none": scores.mask(has), "all": scores.where(has)})
sweep = sweep.groupby(groups).mean().loc[pair]

# %% tags=["hide-input"]
page.keep(probe_shares=sweep.reset_index(names="group").assign(label=label))
rates = f"{sweep['share'].iloc[0]:.0%} of {pair[0]} and {sweep['share'].iloc[1]:.0%} of {pair[1]} probe faces are labelled {label}."
page.say(
    rates,
    f"No other label changes a probe face's score for {row['expression']} as much.",
)

# %%
page.needs_that(
    sweep[["none", "all"]].notna().all(axis=None),
    "faces with that label and without it, in both groups",
)

# %% [markdown]
# ## Try it
#
# The model and the test set stay as they are. Only the probe's two rates move, in steps of 0.01.

# %% tags=["hide-input"]
levels = sweep["none"] + sweep["share"].values[::-1] * (sweep["all"] - sweep["none"])
swapped = levels.iloc[0] - levels.iloc[1]
page.guess(
    f"DiA is {row['estimate']:+.3f}. What will it do if the two groups swap their rates?",
    ["Grow", "Shrink", "Change sign"],
    "Change sign" if swapped < 0 else "Shrink" if swapped < row["estimate"] else "Grow",
    f"With the two rates swapped it is {swapped:+.3f}.",
)
page.show(explorers.probe_mix(sweep, label), f"{about}: drag the probe's rates")

# %% [markdown]
# **What to see.** Set the two sliders equal. What remains cannot be put down to this expression's rate.
# Then try to change the sign.

# %%
page.end_needs()

# %% [markdown]
# ## Hold the expressions fixed
#
# Compare the groups within each expression, and then average with the same weights for every group. This is
# the {term}`common mix`. It can use only the expressions that every group shows at least twice.


# %%
def at_common_mix(scores, groups, labels):
    cells = scores.groupby([labels, groups])
    counts, means = cells.size().unstack(), cells.mean().unstack()
    pooled = counts[(counts > 1).all(axis=1)].sum(axis=1)
    return (pooled / pooled.sum()) @ means.reindex(pooled.index)


# %%
def same_gap(table):
    keys = ["probe", "attribute", "expression", "reference", "group"]
    return table.set_index(keys).loc[tuple(row[keys])].rename(None)


levels = at_common_mix(scores, groups, expressions)
by_hand = levels[pair[0]] - levels[pair[1]]
common = audit.dia("common_mix", pairs_of=plain)
adjusted = same_gap(common)
print(f"{by_hand:+.4f} by hand, {adjusted['estimate']:+.4f} library")

# %% [markdown]
# ## Who labels the probe?
#
# The audited model's predictions are free, so it is tempting to use them. Try that where we know the truth.
# In this simulation group A smiles in 60% of its faces and group B in 40%. A biased model sees more evidence
# of a smile in every face of group A. Its score levels off for clear cases, as a cosine must. A second model
# makes errors of its own, but has no bias.

# %%
rng, n = np.random.default_rng(seed), 40_000
in_a = np.arange(n) % 2 == 0
smiles = rng.random(n) < np.where(in_a, 0.6, 0.4)
evidence, second = rng.normal(np.where(smiles, 1, -1), 0.6, (2, n))

# %%
simulated = {}
for bias in np.linspace(-0.6, 0.6, 5):
    seen = evidence + np.where(in_a, bias, -bias) / 2
    score, says = pd.Series(np.tanh(2 * seen) / 2), seen > 0
    true_gap = says[smiles & in_a].mean() - says[smiles & ~in_a].mean()
    gaps = {"plain DiA": score[in_a].mean() - score[~in_a].mean()}
    labellers = {"true": smiles, "second model's": second > 0, "own": says}
    for name, labels in labellers.items():
        levels = at_common_mix(score, np.where(in_a, "A", "B"), labels)
        gaps[f"{name} labels"] = levels["A"] - levels["B"]
    simulated[true_gap] = gaps

# %%
curves = pd.DataFrame(simulated).T.rename_axis("true gap in recall")
points = curves.reset_index().melt("true gap in recall", value_name="DiA")
chart = charts.lines(points, "true gap in recall", "DiA", series="variable", mark_at=0)
page.show(chart, "Simulated: DiA, plain and at a common mix by three kinds of label")

# %% tags=["hide-input"]
first, last = curves.iloc[0], curves.iloc[-1]
page.say(
    f"As the true gap goes from {first.name:+.2f} to {last.name:+.2f}, DiA by the model's own labels goes from {first['own labels']:+.3f} to {last['own labels']:+.3f}.",
    f"By the true labels it goes from {first['true labels']:+.3f} to {last['true labels']:+.3f}.",
)

# %% [markdown]
# **What to see.** With its own labels, the control takes most of the real bias away. A model that favours A calls
# A's doubtful faces smiles. Those weak smiles lower the mean of A's smiling faces, and their departure lowers the
# mean of A's other faces too. The bias has been taken for a difference in mix. How much is removed depends on the
# model, and it can be more than all. So the
# library gives that estimate no interval and no test. A second model's labels keep the slope, but their errors
# leave some of the mix in place. If the second model shares the bias, some of the trouble returns.
#
# ## What is left on this study
#
# We try each source of labels that the study has. Another remedy keeps only the **neutral** faces. It compares
# like with like more strictly, but on fewer faces, and it cannot see a bias that only shows in other faces.

# %%
brief = audit.with_options(n_permutations=1)  # Intervals need no shuffles.
mixed = {}
for name in ("data", "probe_model", "own"):
    labelled = brief.with_options(probe_labels=name)
    if not labelled.why_not("common_mix"):
        mixed[name] = labelled.dia("common_mix", pairs_of=plain)
neutral = None
if not audit.why_not("neutral_only"):
    neutral = audit.dia("neutral_only", pairs_of=plain)


# %%
tables = {"as it is": plain}
tables |= {f"common mix, by {SOURCES[name]}": mixed[name] for name in mixed}
if neutral is not None and probe in set(neutral["probe"]):
    tables[f"neutral only, by {SOURCES[source]}"] = neutral
held = pd.DataFrame(map(same_gap, tables.values())).assign(version=list(tables))

# %%
held = held[["version", "estimate", "ci_low", "ci_high"]].assign(about=about)
chart = charts.dots(held, "estimate", "version", title="DiA")
page.show(chart, f"{about}: with the probe's expressions held fixed")

# %% [markdown]
# Judge an adjusted DiA by its own estimate, interval and test, and never by the share of plain DiA that is
# left. Plain DiA contains the mix, so a real bias can be a small part of it. A missing marker means that a
# group had too few suitable faces.

# %%
findings = plain[plain["significant"]].loc[:, "probe":"group"]
tested = findings.merge(common).dropna(subset="p_corrected")
still = tested["significant"].sum()


# %% tags=["hide-input"]
def judged(gap):
    if np.isnan(gap["ci_low"]):
        return "cannot be tested"
    verdict = "a finding" if gap["significant"] else "no finding"
    if gap["ci_low"] > 0 and not gap["significant"]:
        verdict += " once the test is corrected"
    return f"is {gap['estimate']:+.3f} ({gap['ci_low']:+.3f} to {gap['ci_high']:+.3f}), which for this pair is {verdict}"


lead = f"DiA for {about} is {row.estimate:+.3f}. At a common mix it {judged(adjusted)}."
notes = [f"By {SOURCES[source]}, {rates}"]
if source == "own":
    notes += ["With no other labels, bias cannot be told from the probe's expressions."]
else:
    kept = f"{still} of {page.counted(len(tested), 'finding')}"
    notes += [f"A common mix keeps {kept} significant."]
page.keep(probe_mix=held, mixed_findings=tested.loc[:, "probe":"significant"])
page.say(lead, notes[-1])

# %% [markdown]
# ## Framing and source
#
# Hair, clothes and background may also differ between groups, and a tighter crop removes some of them.
# Another probe changes the photographers too.

# %%
parts = {}
if not brief.why_not("tighter_crop"):
    cropped = brief.dia("tighter_crop", pairs_of=plain)
    parts["a sample, cropped tighter"] = cropped[cropped["probe"] == probe]
for name in run.probes:
    same_pairs = plain[plain["probe"] == probe].assign(probe=name)
    parts[f"the {name} probe"] = brief.dia(probe=name, pairs_of=same_pairs)

rows = [same_gap(table.assign(probe=probe)) for table in parts.values()]
others = pd.DataFrame(rows).assign(version=list(parts))
chart = charts.dots(others, "estimate", "version", title="DiA")
page.show(chart, f"{about}: plain DiA with other probes")

# %% [markdown]
# **What to see.** A gap that belongs to the model should not depend on the probe, but agreement proves little
# if both probes share a skew. Be careful with the crop: it can cut away what marks the group, and it shows the
# model a framing that it was not trained on.
#
# ## Is a modest probe enough?
#
# The paper says that it is. Take 1,000 random faces of the probe, or half if that is fewer, four times. See how many of
# its findings keep their sign, and how many are significant again.

# %%
own, size = findings[findings["probe"] == probe], min(1000, len(scores) // 2)
fast, again = audit.with_options(n_permutations=min(n_permutations, 1999)), []
for _ in range(4):
    part = fast.with_rows(probes={probe: rng.permutation(len(scores))[:size]})
    again.append(own.merge(part.dia(probe=probe, pairs_of=plain)))
again = pd.concat(again)
kept_sign, found_again = (again["estimate"] > 0).mean(), again["significant"].mean()

# %% tags=["hide-input"]
if len(own):
    shares = {"same sign": kept_sign, "found again": found_again}
    page.keep(probe_size=pd.DataFrame([{"faces": size, "findings": len(own)} | shares]))
    kept = f"{kept_sign:.0%} of {page.counted(len(own), 'finding')} keep their sign"
    page.say(
        f"On average with {size:,} faces, {kept}, and {found_again:.0%} are found again."
    )

# %% [markdown]
# A larger probe narrows the interval, but mends no confound. That is as large in a million images as in a
# thousand.
#
# ## On real faces
#
# The same remedies, in the [recorded runs](01_data.ipynb#the-recorded-runs), for happy faces and the FairFace probe.
# The second model, which labels the probe's expressions, is SigLIP.

# %% recorded=["FER2013", "LFW", "OMI (generated)", "UTKFace"]
real = page.recorded("probe_mix")
real["gap"] = real["data"] + ", " + real["about"]
chart = charts.dots(real, "estimate", "version", series="gap", title="DiA")
page.show(chart, "DiA with the probe's expressions held fixed (recorded)")

# %% [markdown]
# The paper claims that a modest probe is enough. Our rule for that claim takes the share of DiA's findings that
# keep their sign when the probe is cut down.


# %% tags=["rule"]
def judge_modest_probe(same_sign):
    return "Holds" if same_sign >= 0.9 else "Does not hold"


# %%
page.claim(3, judge_modest_probe)

# %% [markdown]
# ## What we found

# %% [markdown] tags=["finding"]
# **On real faces (recorded), the probe's own smiles raise DiA for happiness, but do not explain it.** SigLIP sees
# happiness in 30% of FairFace's women and 17% of its men. Evening that out takes Swin-T's DiA on LFW from 0.10 to
# 0.06, and it stays significant, as do 51 of 56 findings on four test sets, one of them generated. Halving the probe
# changes no sign.

# %% tags=["hide-input"]
page.answer(lead, " ".join(notes))

# %% [markdown]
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

# %% [raw] tags=["answer-key"]
# probes-gap:
#   answer: 0.02
#   hint: Multiply the difference in rate by what a smile adds, and take that off.
#   mistakes: {0.1: That is the part that goes.}
# probes-mix:
#   hint: Average the smiling faces and the others separately, then weight the two averages.
#   cases:
#     - arguments: [[8, 2, 4, 3], [true, false, false, false], 0.6]
#       answer: 6
#       mistakes: {4.25: That is the mean at the observed mix., 5: The rate belongs to the smiling faces.}
#     - {arguments: [[1, 3, 10], [true, true, false], 1], answer: 2}
# probes-vanishes:
#   answer: b
#   hint: Answer with a letter, and ask who labelled the probe's expressions.
#   mistakes: {a: This control can remove real bias too., c: The labels are the model's and may be biased.}
