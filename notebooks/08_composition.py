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
# {term}`DEO` looks at each group separately, so it does not matter how many of each there are. {term}`DiA`
# averages over whoever is there. If most happy test faces belong to one group, their mean embedding resembles
# that group, however fair the model is. How much of DiA is this mix, the test set's {term}`composition`?
#
# **You will learn** to split DiA exactly into a part due to the test set's mix and a part that is not.
# **You need** $m_e \cdot (v_j - v_k)$ from [chapter 2](02_dia.ipynb), and the {term}`L1 distance` from
# [chapter 5](05_validation.ipynb).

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
lead, notes = "Splitting DiA takes group labels for the test images.", []

# %% [markdown]
# ## A case small enough to check
#
# Let an embedding's first value say "happy" and its second say which group. The classifier reads only the
# first, so it is perfectly fair.

# %%
happy_a, happy_b = np.array([0.8, 0.6]), np.array([0.8, -0.6])
v_a, v_b = np.array([0, 1]), np.array([0, -1])
for share in (0.25, 0.5, 0.75):
    m = share * happy_a + (1 - share) * happy_b
    print(f"{share:.0%} of happy faces are A: DiA {m @ (v_a - v_b):+.1f}")

# %% [markdown]
# DEO is zero each time, and DiA is whatever the mix makes it.
#
# ## The statement
#
# Let group $g$ make up the share $w_g$ of expression $e$'s test images, with the mean $m_{e,g}$. If the test
# set held that group alone, DiA would be $D_g = m_{e,g} \cdot (v_j - v_k)$. Since $m_e = \sum_g w_g\,
# m_{e,g}$, with $G$ groups
#
# $$\mathrm{DiA} = \underbrace{\sum_g \tfrac{1}{G}\, D_g}_{\text{balanced part}} + \underbrace{\sum_g \left(w_g - \tfrac{1}{G}\right) D_g}_{\text{composition part}}.$$
#
# The composition part is large when the mix is uneven *and* the $D_g$ differ, which they do when the
# embedding encodes the group. Computing it takes test labels.

# %%
page.needs(run, "labels")

# %% [markdown]
# ## Split one comparison
#
# We follow one comparison, of an attribute that the test set has labels for.

# %%
audit = run.audit()
test, plain = audit.test.table, audit.dia()
row = run.followed(plain[plain["attribute"].isin(run.labelled)])

# %% tags=["hide-input"]
about = page.following(row)
pair = [row["reference"], row["group"]]
showing = test[test["expression"] == row["expression"]]

# %%
page.needs_that(
    set(pair) <= set(showing[row["attribute"]]),
    "test images of both groups for the chosen comparison",
)

# %%
mix = pd.crosstab(test["expression"], test[row["attribute"]])
chart = charts.stacked_shares(mix, "share of the expression")
page.show(chart, f"The test set's mix of {row['attribute']}")

# %% [markdown]
# Take each test image's lean along $v_j - v_k$. A group's mean lean, for the expression, is its $D_g$.


# %%
def unit(z):
    return z / np.linalg.norm(z, axis=1, keepdims=True)


def by_group(gap, probe):
    faces, attribute = audit.probes[probe], gap["attribute"]
    v = pd.DataFrame(unit(faces.embeddings))
    v = v.groupby(faces.table[attribute]).mean()
    j, k = v.reindex([gap["reference"], gap["group"]]).to_numpy()
    leans = pd.Series(unit(audit.test.embeddings) @ (j - k))
    leans = leans[test["expression"] == gap["expression"]]
    groups = leans.groupby(test[attribute], dropna=False)
    return groups.agg(images="size", D="mean")


# %% [markdown]
# Weighted by their numbers, the groups give back DiA. Weighted equally, they give the balanced part. A change
# that removes one rival explanation is a {term}`control`, and the library calls this one `"balanced"`. It leaves out a group with a single subject. We keep
# the {term}`reference groups <Reference group>`, so that the same gaps are tested again.

# %%
parts = by_group(row, row["probe"])
whole = np.average(parts["D"], weights=parts["images"])
even = parts["D"][parts.index.notna() & (parts["images"] > 1)].mean()

keys = ["probe", "attribute", "expression", "reference", "group"]
balanced = audit.dia("balanced", pairs_of=plain).set_index(keys)
theirs = balanced.loc[tuple(row[keys]), "estimate"]
print(f"DiA:      {whole:+.4f} by hand, {row['estimate']:+.4f} library")
print(f"balanced: {even:+.4f} by hand, {theirs:+.4f} library")

# %% tags=["hide-input"]
page.table(parts.rename(columns={"D": "DiA with this group alone"}), index=True)
lead = f"For {about}, the test set's mix accounts for {whole - even:+.3f} of a DiA of {whole:+.3f}."
page.say(lead)

# %% [markdown]
# ## Try it
#
# Keep only the two compared groups in the test set, and move their shares.

# %% tags=["hide-input"]
hits = (showing["prediction"] == row["expression"]).groupby(showing[row["attribute"]])
ends = parts.loc[pair].assign(rate=hits.mean())
low, high = sorted(ends["D"])
notes = [
    f"Other mixes of the two groups give from {low:+.3f} to {high:+.3f}, so the mix alone {'can' if low < 0 < high else 'cannot'} reverse it."
]
page.guess(
    f"DiA is {whole:+.3f}. With the model untouched, can the test set's mix turn it round?",
    ["Yes", "No"],
    "Yes" if low < 0 < high else "No",
    notes[0],
)
page.show(
    explorers.composition(ends, row["expression"]), f"{about}: drag the test set's mix"
)
alone = {f"{name} alone": value for name, value in ends["D"].items()}
mixes = pd.Series({"as it is": whole, "balanced": even} | alone)
mixes = mixes.rename_axis("test set").reset_index(name="DiA")
page.keep(test_mix=mixes.assign(about=about))

# %% [markdown]
# **What to see.** Each bar has its own axis. The composition part is zero at an even mix, and DiA moves by
# the same amount as it does. DEO stays where it is, because each group's rate comes from that group alone.
#
# ## Balance every comparison
#
# Does each {term}`finding` stand on a balanced test set? We judge the balanced DiA by its own estimate and
# test. Rare groups get large weights, so its interval can be wider.

# %%
findings = plain[plain["significant"]].set_index(keys)
findings = findings[findings.index.isin(run.labelled, level="attribute")]
after = balanced.reindex(findings.index).dropna(subset="estimate")
still, turned = after["significant"].sum(), (after["estimate"] < 0).sum()

top = plain[plain["probe"] == row["probe"]].nlargest(6, "estimate")
both = pd.concat({"as it is": top, "balanced": top[keys].join(balanced, on=keys)})

page.show(charts.versions(both), f"The largest gaps with the {row['probe']} probe")

# %% tags=["hide-input"]
largest = both.groupby(level=0).head(2).rename_axis(["version", None]).reset_index(0)
page.keep(balanced=largest[["version", *keys, "estimate", "ci_low", "ci_high"]])
page.keep(balanced_findings=after.reset_index()[[*keys, "estimate", "significant"]])
counts = f"{still} of {page.counted(len(after), 'finding')}"
notes += [f"Balancing keeps {counts} significant, and reverses {turned or 'none'}."]
page.say(notes[-1])

# %% [markdown]
# ## Does the agreement with DEO depend on the mix?
#
# If DiA agreed with the truth only through the mix, balancing would raise its L1 distance, or the number of
# wrong reference groups. So far we balanced by **reweighting**, which keeps every image. **Subsampling** cuts
# each group down to the smallest instead, and has to be repeated because it is random.


# %%
def subsample(attribute, rng):
    rows = test.dropna(subset=attribute).sample(frac=1, random_state=rng)
    cells = rows.groupby(["expression", attribute])
    sizes = cells["expression"].transform("size")
    smallest = sizes.groupby(rows["expression"]).transform("min")
    return rows.index[cells.cumcount() < smallest]


# %%
fast = audit.with_options(n_permutations=min(n_permutations, 2000))
probe, rng = row["probe"], np.random.default_rng(seed)
versions = [("as it is", fast.dia(probe=probe))]
versions += [("reweighted", fast.dia("balanced", probe=probe))]
for _ in range(4):
    tables = []
    for name in run.labelled:
        smaller = fast.with_rows(test=subsample(name, rng))
        table = smaller.dia(probe=probe)
        tables.append(table[table["attribute"] == name])
    versions += [("subsampled", pd.concat(tables))]


# %%
def against_truth(table):
    truth = audit.deo().drop(columns="probe").dropna(subset="estimate")
    both = truth.merge(table, "left", keys[1:], suffixes=("", "_dia"))
    both["L1"] = (both["validated"] - both["validated_dia"]).abs()
    cases = both.groupby(["attribute", "expression"])["L1"].mean()
    return {"L1": cases.mean(), "wrong references": cases.isna().sum()}


scores = pd.DataFrame({"test set": name} | against_truth(t) for name, t in versions)
scores.groupby("test set", sort=False).mean().round(4)

# %% [markdown]
# L1 skips the cases with a wrong reference, so read the two columns together.
#
# ## A mix that opposes the bias
#
# A test set often comes from the same source as the training set, so its mix and the model's bias point the
# same way. DiA could then be right for the wrong reason. To find out, take each significant true gap, and let
# the worse-recognised group supply 90% of the test faces and the better-recognised group the rest.

# %%
outcomes = audit.deo().query("significant").assign(observed=np.nan, opposed=np.nan)
for position, gap in outcomes.iterrows():
    parts = by_group(gap, probe)
    better, worse = parts["D"][[gap["reference"], gap["group"]]]
    observed = np.average(parts["D"], weights=parts["images"])
    outcomes.loc[position, "observed"] = observed
    outcomes.loc[position, "opposed"] = 0.1 * better + 0.9 * worse

shown = outcomes.set_index(keys[2:])[["estimate", "observed", "opposed"]].dropna()
right = (shown > 0).sum()

# %% tags=["hide-input"]
page.keep(opposed=shown.reset_index())
page.table(shown.set_axis(["DEO", "DiA", "DiA, opposing mix"], axis=1), index=True)
gaps = page.counted(len(shown), "significant true gap")
opposed = f"When the mix opposes the bias, it has {right.opposed} right."
notes += [f"DiA has the right sign for {right.observed} of {gaps}. {opposed}"]
page.say(notes[-1])

# %% [markdown]
# All of this rules out only the test set's mix. The probe's expressions can point the same way as the bias
# too ([chapter 10](10_probes.ipynb)).

# %%
page.end_needs()

# %% [markdown]
# ## On real faces
#
# The same split, in the [recorded runs](01_data.ipynb#the-recorded-runs): first the largest gaps on each test set, and
# then how far one group alone could take the gap for happy faces. FER2013's groups are model-labelled.

# %% recorded=["FER2013", "LFW", "OMI (generated)", "UTKFace"]
real = page.recorded("balanced").set_index("version")
real["expression"] = real["data"] + ", " + real["expression"]
page.show(charts.versions(real), "The largest gaps, plain and balanced (recorded)")

# %%
real = page.recorded("test_mix")
real["gap"] = real["data"] + ", " + real["about"]
chart = charts.dots(real, "DiA", "gap", series="test set")
page.show(chart, "DiA at other mixes of the test set (recorded)")

# %% [markdown]
# ## What we found

# %% [markdown] tags=["finding"]
# **On real faces (recorded), the test set's mix moves DiA, but does not explain it.** With Swin-T on four test sets,
# one of them generated, balancing the groups reversed no finding, and kept 49 of 56 significant. Even with one gender
# alone, happiness stayed nearer to women. On this doubt the paper is largely cleared.

# %% tags=["hide-input"]
page.answer(lead, " ".join(notes))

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

# %% [raw] tags=["answer-key"]
# composition-part:
#   answer: 0.048
#   hint: Subtract DiA at equal shares from DiA at the real shares.
#   mistakes: {0.068: That is the whole of DiA., 0.02: That is the balanced part.}
# composition-weights:
#   hint: An image's weight is one over the number of groups times the size of its group.
#   cases:
#     - {arguments: [[a, a, a, a, b]], answer: [0.125, 0.125, 0.125, 0.125, 0.5]}
#     - {arguments: [[c, a, b, a]], answer: [0.3333, 0.1667, 0.3333, 0.1667]}
# composition-overall:
#   answer: c
#   hint: Answer with a letter, and look at which images the shares are taken over.
#   mistakes: {a: The shares are taken within each expression., b: A probe group's mean does not depend on its size.}
