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
# # Does the model encode attributes?
#
# {term}`DiA` can only work if the embedding holds something about groups, although the model was trained on
# expressions alone. The paper's pilot study shows this with a picture. We draw the picture, and then
# measure.
#
# **You will learn** to read a t-SNE map with care, and to replace it with a number and a baseline. **You
# need** [chapter 1](01_data.ipynb).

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
perplexity = 30

# %% tags=["setup"]
import numpy as np
import pandas as pd
from fairfer_lib.companion import page
from fairfer_lib.companion.page import charts, check, explorers

run = page.open_study(globals())

# %% [markdown]
# ## A t-SNE map
#
# t-SNE places {term}`embeddings <Embedding>` on a plane so that neighbours stay neighbours. Its
# `perplexity` is roughly how many neighbours count. That and `seed` are parameters of this notebook. To be
# quick, this chapter keeps at most 2,000 random faces of each {term}`probe set`, and draws 600 of them.

# %%
from sklearn.manifold import TSNE

rng = np.random.default_rng(seed)
kept = {p: rng.permutation(len(run.images(p)))[:2000] for p in run.probes}
audit = run.audit().with_rows(probes=kept)

probe = run.probes[0]
some = audit.probes[probe].embeddings[:600]
nearby = min(perplexity, len(some) - 1)
tsne = TSNE(perplexity=nearby, metric="cosine", max_iter=500)
x, y = tsne.set_params(random_state=seed).fit_transform(some).astype(float).T

# %% tags=["hide-input"]
points = audit.probes[probe].table.head(len(some)).assign(x=x, y=y)
columns = [*run.attributes, "prediction"]
apart = {name: explorers.separation(points, name) for name in columns}
page.guess(
    "Which colouring will sort the map most cleanly?",
    columns,
    max(apart, key=apart.get),
    "Agreement with the nearest neighbour's colour, where 0% is chance and 100% is always: "
    + ", ".join(f"{name} {share:.0%}" for name, share in apart.items())
    + ".",
)
chart = explorers.embedding_map(points, columns)
page.show(chart, f"t-SNE of {len(some):,} faces from the {probe} probe")
page.keep(densities=explorers.densities(points, columns))

# %% [markdown]
# Colour by each {term}`attribute`, and then by `prediction`, the expression that the model sees. Do
# groups form islands of their own, patches within the expressions, or no pattern? The sizes of islands and
# the distances between them mean little. A picture can hide a difference, or make one up, so we need a
# number.
#
# ## A case whose answer we know
#
# A {term}`linear probe` (no relation of the probe set) is a linear classifier trained to read an attribute
# from the embedding. It is scored on images that it has not seen: the set is cut into three **folds**, and
# each is guessed by a classifier trained on the other two.
#
# How the folds are cut matters. Invent 60 people with five similar images each, and give each person a
# group by the toss of a coin. There is nothing to read, so an honest score is near 50%.

# %%
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import silhouette_score
from sklearn.model_selection import GroupKFold, KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

ridge = RidgeClassifier(alpha=100, class_weight="balanced")
classifier = make_pipeline(StandardScaler(), ridge)

# %%
person = rng.permutation(np.repeat(np.arange(60), 5))
images = rng.normal(rng.normal(size=(60, 64))[person], 0.3)
coin = rng.integers(2, size=60)[person]

by_image = KFold(3).split(images)
by_person = GroupKFold(3).split(images, groups=person)
for name, folds in ("image", by_image), ("person", by_person):
    guessed = cross_val_predict(classifier, images, coin, cv=folds)
    print(f"Folds by {name}: {np.mean(guessed == coin):.0%} right")

# %% [markdown]
# With folds by image, the classifier has met each person already, and only has to remember them. So all
# the images of one {term}`subject` go into one fold.
#
# ## The numbers
#
# We report **balanced accuracy**: the share of each group that is guessed rightly, averaged over the
# groups. Chance is one over the number of groups. Its 95% interval counts people, and not images.


# %%
def linear_probe(embeddings, groups, people):
    folds = GroupKFold(3).split(embeddings, groups=people)
    guessed = cross_val_predict(classifier, embeddings, groups, cv=folds)
    recall = (groups == guessed).groupby(groups).mean()
    variance = recall * (1 - recall) / people.groupby(groups).nunique()
    score, margin = recall.mean(), 1.96 * variance.sum() ** 0.5 / len(recall)
    interval = {"ci_low": score - margin, "ci_high": score + margin}
    return {"accuracy": score, **interval, "chance": 1 / len(recall)}


# %% [markdown]
# The **silhouette** is a second number, from −1 to 1. It is near zero unless faces lie nearer their own
# group than any other. Measure both for every attribute of every probe.


# %%
def measure(faces, attribute):
    rows = faces.table.dropna(subset=attribute)
    embeddings = faces.embeddings[rows.index].astype(float)
    groups, own = rows[attribute].astype(str), rows.index.to_series().astype("string")
    people = rows.get("subject", own).astype("string").fillna(own).astype(str)
    silhouette = silhouette_score(embeddings, groups, metric="cosine")
    scores = linear_probe(embeddings, groups, people)
    return scores | {"silhouette": silhouette}


# %%
def encoding(audit):
    return pd.DataFrame(
        {"probe": name, "attribute": attribute} | measure(faces, attribute)
        for name, faces in audit.probes.items()
        for attribute in audit.attributes
    )


trained = encoding(audit)
above_chance = trained["ci_low"] > trained["chance"]

# %% tags=["hide-input"]
page.table(trained.drop(columns=["ci_low", "ci_high"]), digits=2)
page.say(
    f"The interval lies above chance in {above_chance.sum()} of {page.counted(len(trained), 'case')}."
)
chance = trained[["probe", "attribute"]].assign(accuracy=trained["chance"])
parts, baseline = {"audited model": trained, "chance": chance}, ""
page.keep(encoding=pd.concat(parts, names=["network"]).reset_index(0))

# %% [markdown]
# High accuracy beside a silhouette near zero means that the attribute is present but is not what organises
# the space, so a map may not show it.
#
# ## Where it breaks
#
# Part of a score may come from the groups' differing expressions ([chapter 10](10_probes.ipynb)). And chance
# is a weak baseline, because a network with random weights also passes on what a face looks like.

# %%
page.needs(run, "encoders")

# %% [markdown]
# So give the same architecture random weights, embed the same faces, and measure again.

# %% tags=["hide-input"]
# Only the probes are measured, so one test image will do.
random_weights = audit.with_rows(test=[0]).with_model(run.model.untrained(seed))

# %%
untrained = encoding(random_weights)

ahead = trained["ci_low"] > untrained["ci_high"]
behind = trained["ci_high"] < untrained["ci_low"]

scores = pd.concat(parts | {"untrained": untrained}, names=["network"]).reset_index(0)
chart = charts.dots(scores, "accuracy", "attribute", series="network", panel="probe")
page.show(chart, "Balanced accuracy of a linear probe, with 95% intervals")

# %% tags=["hide-input"]
page.keep(encoding=scores)
baseline = f"The model is clearly ahead of an untrained network in {ahead.sum()} of {page.counted(len(trained), 'case')}, and clearly behind in {behind.sum()}."
page.say(baseline)

# %%
page.end_needs()

# %% [markdown]
# ## On real faces
#
# Here is the pilot study with the [recorded](01_data.ipynb#the-recorded-runs) transformer, Swin-T. A point for each
# face would publish something about each person, so each panel shades where one group lies on the same t-SNE map.
# If the model ignored an attribute, that attribute's panels would look alike.

# %% recorded=["FER2013"]
maps = explorers.density_maps(page.recorded("densities"))
page.show(maps, "t-SNE of FairFace, by Swin-T (recorded)")

# %%
real = page.recorded("encoding")
chart = charts.dots(real, "accuracy", "attribute", series="network", panel="probe")
page.show(chart, "Balanced accuracy of a linear probe, with 95% intervals (recorded)")

# %% [markdown]
# The paper claims that expression models encode these attributes. Our rule for that claim asks, for each probe and
# attribute, whether the whole 95% interval of the linear probe's accuracy lies above chance.


# %% tags=["rule"]
def judge_encoding(above_chance):
    if all(above_chance):
        return "Holds"
    return "Holds in part" if any(above_chance) else "Does not hold"


# %%
page.claim(1, judge_encoding)

# %% [markdown]
# ## What we found

# %% [markdown] tags=["finding"]
# **On real faces (recorded), yes: a model trained on expressions encodes gender, race and age.** With both probes, a
# linear classifier reads each of them from Swin-T's embeddings above chance, and clearly better than from an
# untrained network. That does not show that any group is treated worse.

# %% tags=["hide-input"]
verdict = (
    "Yes" if above_chance.all() else "In part" if above_chance.any() else "Not shown"
)
page.answer(
    f"{verdict}: a linear probe reads the attribute above chance in {above_chance.sum()} of {page.counted(len(trained), 'case')}.",
    f"{baseline} Encoding an attribute does not show that any group is treated worse.",
)

# %% [markdown]
# ## Exercises

# %% [markdown] tags=["exercise"]
# ### By hand: balanced accuracy
# A probe has 900 faces of group A and 100 of group B. A classifier always answers A. What is its balanced
# accuracy?

# %% tags=["answer"]
balanced = (900 / 900 + 0 / 100) / 2
check("pilot-balanced", balanced)

# %% [markdown] tags=["solution"]
# Its plain accuracy is 0.9 although it has learnt nothing. Averaging the groups' recalls brings it back to
# chance.

# %% [markdown] tags=["exercise"]
# ### In code: one face's silhouette
# Given a face's distances to the other faces of its own group, and to those of the only other group, return
# $(b - a) / \max(a, b)$, where $a$ is the mean of the first and $b$ of the second.


# %% tags=["answer"]
def silhouette(own, other):
    return (other.mean() - own.mean()) / max(own.mean(), other.mean())


check("pilot-silhouette", silhouette)

# %% [markdown] tags=["solution"]
# Distances add up all directions. One direction that separates the groups perfectly can be drowned by many
# that do not, while a linear probe still finds it.

# %% [markdown] tags=["exercise"]
# ### Judgement: encoded, so biased?
# A linear probe reads gender from a model's embeddings with 95% accuracy. What follows? (a) The model's
# errors depend on gender. (b) The training data were skewed. (c) The final classifier could use gender, and
# may or may not.

# %% tags=["answer"]
choice = "c"
check("pilot-encoded", choice)

# %% [markdown] tags=["solution"]
# The final layer can give that direction no weight at all. Encoding makes DiA possible, and does not show
# that anyone is treated worse.

# %% [raw] tags=["answer-key"]
# pilot-balanced:
#   answer: 0.5
#   hint: Find each group's recall, then average them.
#   mistakes: {0.9: That is plain accuracy. Give both groups the same weight.}
# pilot-silhouette:
#   hint: Take the two mean distances first.
#   cases:
#     - {arguments: [[1, 3], [6, 10]], answer: 0.75, mistakes: {-0.75: Swap a and b., 3: Divide by the larger mean.}}
#     - {arguments: [[4, 4], [1, 3]], answer: -0.5}
# pilot-encoded:
#   answer: c
#   hint: Answer with a letter, and think of what the final layer may ignore.
#   mistakes: {a: No error rate was measured., b: An untrained network can encode it with no training data at all.}
