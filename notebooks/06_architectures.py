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
# A **backbone** is the design of a model's {term}`encoder`, and the paper compares eight. It reports that transformers are more biased than convolutional
# networks (CNNs), and that bias falls with size within a series, such as the ResNets. It also reports more bias by age and race than by gender. Such claims need a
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
import pandas as pd
from fairfer_lib.companion import page
from fairfer_lib.companion.page import charts, check

run = page.open_study(globals())
lead = "This takes group labels, and backbones that are each trained twice or more."
rest = ""

# %% [markdown]
# ## A case small enough to check
#
# To rank models we need one number for each. We define {term}`average bias` for an attribute as the mean
# {term}`validated value` over expressions and non-reference groups. A model's average bias is the mean over
# its attributes, so that an attribute with many groups does not count for more.
#
# Below, gender has one gap and age has three. Two of the four are significant.


# %%
def by_attribute(rows):
    validated = rows["estimate"] * rows["significant"]
    return validated.groupby(rows["attribute"], sort=False).mean()


small = pd.DataFrame({"attribute": ["gender", "age", "age", "age"]})
small["estimate"] = [0.04, 0.06, 0.05, 0.01]
small["significant"] = [True, True, False, False]

print(by_attribute(small).to_string(header=False))
print(f"Average bias: {by_attribute(small).mean():.2f}")

# %% [markdown]
# ## Every backbone, several times
#
# We draw a marker for each trained model, so that the spread over seeds shows.


# %%
def show_bias(biases, note=""):
    each = biases.groupby(["measure", "backbone", "kind", "seed"], sort=False)
    rows = each["average bias"].mean().reset_index()
    layout = {"series": "kind", "panel": "measure"}
    chart = charts.dots(rows, "average bias", "backbone", **layout)
    page.show(chart, f"Average bias, with one marker for each seed{note}")


# %%
page.needs(run, "architectures")

# %% [markdown]
# All backbones learn from the same images with the same recipe, apart from the learning rate, once for each
# seed. We use the paper's rule here.

# %%
audit, models, hits, biases = run.audit().with_options(rule="paper"), [], [], []
for about, weights in run.backbones():
    other = audit.with_model(weights)
    test = other.test.table
    hits.append((test["prediction"] == test["expression"]).astype(float))
    models.append(about | {"accuracy": other.accuracy.overall})
    tables = {"DiA": other.dia(probe=run.probes[0])}
    tables |= {"DEO": other.deo()} if run.labelled else {}
    for measure, rows in tables.items():
        bias = by_attribute(rows).reset_index(name="average bias")
        biases.append(bias.assign(measure=measure, **models[-1]))
models, hits, biases = pd.DataFrame(models), pd.DataFrame(hits).T, pd.concat(biases)
show_bias(biases)

# %% tags=["hide-input"]
page.keep(models=models, bias=biases)

# %%
page.needs_that(
    run.labelled and models["seed"].nunique() > 1,
    "group labels on the test set, and two seeds or more",
)

# %% [markdown]
# ## A fairer yardstick
#
# Average bias will not settle the claims. In DiA it is in cosines, whose range depends on the network. In DEO it mixes
# gaps with zeros, so it grows with the test set. And it favours an attribute with many small groups, whose best
# group leads by chance.
#
# We use the **typical gap**. Pick two faces of one expression from different groups, and square the gap between those
# groups' recalls. Average that over all such pairs, take away what sampling error adds to it, and take the root.
# Its square is an unbiased estimate, whatever the groups' number and sizes.


# %%
def squared_gap(hits, expressions, groups):
    cells = hits.groupby([expressions, groups])
    n, recall = cells.size(), cells.mean()
    error = cells.var().fillna(0.25).div(n, axis=0)  # One face shows no spread.
    share = n / n.groupby(level=0).transform("sum")
    overall = recall.mul(share, axis=0).groupby(level=0).transform("sum")
    pairs = n * (1 - share)
    between = n @ (recall - overall) ** 2
    return 2 * (between - pairs @ error) / pairs.sum()


# %% [markdown]
# Two things could make it differ by chance: the faces, and the seeds. For the faces we leave out each twentieth of the
# people in turn, which is a *jackknife*. For the seeds we take each model's distance from its backbone's mean. We add
# both kinds of error, each scaled at random, 4,000 times. The middle 95% of the results is our interval.


# %%
def plausible_squares(hits, faces, backbones, attributes, rng, draws=4000):
    def squares(rows):
        kept = hits[rows], faces["expression"][rows]
        return [squared_gap(*kept, faces[name][rows]) for name in attributes]

    block = rng.permutation(faces["person"].max() + 1)[faces["person"]] % 20
    whole = np.array(squares(block >= 0))  # attributes by models
    others = np.array([squares(block != left_out) for left_out in range(20)])
    by_faces = (others - others.mean(axis=0)) * np.sqrt(19 / 20)
    alike = pd.DataFrame(whole.T).groupby(backbones.to_numpy())
    seeds = alike.transform("size").to_numpy()
    by_seeds = (whole - alike.transform("mean").T.values) * np.sqrt(seeds / (seeds - 1))
    errors = np.tensordot(rng.normal(size=(draws, 20)), by_faces, 1)
    return whole, errors + rng.normal(size=(draws, 1, len(backbones))) * by_seeds


# %%
def contrast(whole, errors, first, second):
    def typical(side):
        square = max(whole[side].mean(), 0)
        squares = square + np.r_[0, errors[:, side].mean(axis=1)]
        return 100 * np.sqrt(squares.clip(0))

    estimate, *others = typical(first) - typical(second)
    low, high = np.quantile(others, [0.025, 0.975])
    ends = {"ci_low": min(low, estimate), "ci_high": max(high, estimate)}
    return {"estimate": estimate, **ends, "first": typical(first)[0]}


# %% [markdown]
# Each claim compares two sets of models, or two attributes. We turn every **contrast** so that it is above zero if the
# paper is right. Here the first attribute stands for gender.

# %%
base, *others = run.labelled
names = np.array(run.labelled)[:, None]
sides = {(5, f"{name} minus {base}"): (names == name, names == base) for name in others}

is_transformer = (models["kind"] == "transformer").to_numpy()
sides[6, "transformers minus CNNs"] = is_transformer, ~is_transformer
for series, own in models.groupby("series", sort=False):
    if own["weights"].nunique() > 1:
        ends = own["weights"].min(), own["weights"].max()
        small, large = (models.index.isin(own.index[own["weights"] == w]) for w in ends)
        sides[6, f"small minus large {series}"] = small, large

# %%
ids = "image " + test.index.to_series().astype(str)
faces = test.assign(person=pd.factorize(test.get("subject", ids).fillna(ids))[0])
once = ~faces.duplicated(["person", "expression"])
sets = hits[once], faces[once], models["backbone"], run.labelled
whole, errors = plausible_squares(*sets, np.random.default_rng(seed))

contrasts = []
for (claim, name), pair in sides.items():
    first, second = (np.broadcast_to(side, whole.shape) for side in pair)
    if first.any() and second.any():
        row = contrast(whole, errors, first, second)
        contrasts.append({"claim": claim, "contrast": name} | row)
contrasts = pd.DataFrame(contrasts)

# %% tags=["hide-input"]
if len(contrasts):
    page.keep(contrasts=contrasts)
    chart = charts.dots(contrasts, "estimate", "contrast", title="points")
    page.show(chart, "Differences in the typical gap, with 95% intervals")
    clear = contrasts.query("ci_low > 0 or ci_high < 0")
    lead = f"Of {page.counted(len(contrasts), 'difference')} in the typical gap, we can tell {len(clear) or 'none'} from chance."
    named = [f"{row.contrast} is {row.estimate:+.1f}" for row in clear.itertuples()]
    rest = f"In points, {'; '.join(named)}. " if named else ""
    rest += f"Accuracy runs from {models['accuracy'].min():.0%} to {models['accuracy'].max():.0%}."

# %%
page.end_needs()

# %% [markdown]
# A less accurate model has more room for gaps. So a difference between backbones may be one of accuracy, and not of
# architecture.
#
# ## On real faces
#
# The [recorded runs](01_data.ipynb#the-recorded-runs) train eight backbones on FER2013, three times each. Here is the
# paper's comparison.

# %% recorded=["*"]
show_bias(page.recorded("bias").query("data == 'FER2013'"), ", on FER2013 (recorded)")

# %% [markdown]
# And here is each backbone's accuracy. Guessing would get one face in seven right on FER2013. The other sets ask only
# whether a face is happy, so there it would get half. A gap means little in a model that is near that, as both ViTs
# are on London.

# %%
accuracy = page.recorded("models").pivot_table(
    "accuracy", "backbone", "data", sort=False
)
page.table(accuracy.rename_axis(index=None, columns=None), digits=2, index=True)

# %% [markdown]
# A claim holds if all its contrasts are clearly above zero, and in part if some are. One that is clearly below zero
# counts against it. If none can be told from zero, the verdict is the largest
# difference that the intervals allow. As in [chapter 5](05_validation.ipynb#on-real-faces), FER2013's intervals are
# widened for its model-labelled groups.


# %% tags=["rule"]
def judge_contrasts(contrasts):
    above, below = contrasts["ci_low"] > 0, contrasts["ci_high"] < 0
    if any(above):
        return "Holds" if all(above) else "Mixed" if any(below) else "Holds in part"
    bound = max(contrasts["ci_high"].max(), -contrasts["ci_low"].min())
    unclear = f"No difference larger than {bound // 1 + 1:.0f} points"
    return "Does not hold" if any(below) else unclear


# %%
page.claim(5, judge_contrasts)

# %%
page.claim(6, judge_contrasts)

# %% [markdown]
# ## What we found

# %% [markdown] tags=["finding"]
# **On real faces (recorded), neither of the two claims is shown.** On FER2013, with model-labelled groups, the
# typical gap in recall is 7 points for gender, 9 for race and 10 for age. That is the paper's order, but chance could
# explain it. Kinds and sizes of network differ in the typical gap by at most 5 points, and all eight backbones are
# 53% to 57% accurate. By the paper's own average bias, the transformers do look worse. The other sets point both
# ways, and on one of them SigLIP's groups would have made the claim on networks hold.

# %% tags=["hide-input"]
page.answer(lead, rest)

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
    variance = sum(runs.var(ddof=1) / len(runs) for runs in (first, second))
    return (first.mean() - second.mean()) / np.sqrt(variance)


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

# %% [raw] tags=["answer-key"]
# architectures-average:
#   answer: 0.03
#   hint: Set the gaps that are not significant to zero, then average all four.
#   mistakes: {0.06: The zeros stay in the mean., 0.04: Use validated values., 0.02: Reference groups are not counted.}
# architectures-seeds:
#   hint: Use sample variances, with ddof=1.
#   cases:
#     - {arguments: [[5, 7], [1, 3]], answer: 2.828, mistakes: {4: Use ddof=1., 2: Divide each variance by its count.}}
#     - {arguments: [[1, 2, 3], [3, 5]], answer: -1.732}
# architectures-scale:
#   answer: c
#   hint: Answer with a letter, and ask whether two networks' cosines share a scale.
#   mistakes: {a: DiA is not a rate., b: DiA can change while every prediction stays the same.}
