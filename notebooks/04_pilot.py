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
# DiA can only work if the embedding holds something about groups, although the model was trained on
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
from fairfer_lib.book import page
from fairfer_lib.book.checks import check
from fairfer_lib.display import charts, explorers
from fairfer_lib.study import experiments
from sklearn.manifold import TSNE

run = page.open_study(globals())

# %% [markdown]
# ## The picture
#
# t-SNE places embeddings on a plane so that neighbours stay neighbours. Its `perplexity` is roughly how
# many neighbours count. That and `seed` are parameters of this notebook.

# %%
probe = run.probes[0]
images = run.audit(None, probe).probes[probe]
some = images.select(np.random.default_rng(seed).permutation(len(images))[:1000])

layout = TSNE(
    perplexity=min(perplexity, len(some) - 1),
    metric="cosine",
    max_iter=500,
    random_state=seed,
).fit_transform(some.embeddings)
points = some.table.assign(x=layout[:, 0].astype(float), y=layout[:, 1].astype(float))
page.show(
    explorers.embedding_map(points, [*run.attributes, "prediction"]),
    f"t-SNE of {len(some):,} faces from the {probe} probe",
)

# %% [markdown]
# **What to see.** Colour by `prediction`, the model-labelled expression, and then by each attribute. Do
# groups form islands of their own, patches within the expressions, or no pattern? Scroll to zoom. The sizes
# of islands and the distances between them mean little.
#
# ## The numbers
#
# A picture can hide a difference, or make one up. Two numbers are safer.
#
# - A **linear probe** (no relation of the probe set) is a linear classifier
#   trained to read the attribute from the embedding. We report
#   its **balanced accuracy**, the mean recall over groups, on held-out images. Chance is one over the
#   number of groups.
# - The **silhouette** runs from −1 to 1. It is near zero unless faces lie nearer their own group than any
#   other.
#
# Both need a baseline. A network with random weights also passes on what a face looks like, so we measure
# one of those too.

# %%
scores = pd.concat(experiments.encoding(run, name) for name in run.probes)
chance = scores.drop_duplicates(["probe", "attribute"]).assign(
    encoder="chance", ci_low=np.nan, ci_high=np.nan
)
both = pd.concat([scores, chance.assign(**{"balanced accuracy": chance["chance"]})])
page.show(
    charts.dots(
        both, "balanced accuracy", "attribute", series="encoder", panel="probe"
    ),
    "How well a linear probe reads each attribute, with 95% intervals",
)
page.table(scores.drop(columns=["ci_low", "ci_high"]))

# %% [markdown]
# **What to see.** Distance from chance shows that an attribute can be read, though part of that may come
# from the groups' differing expressions ([chapter 10](10_probes.ipynb)). Distance from the untrained
# network shows what training added or removed. High accuracy beside a silhouette near zero means that the
# attribute is present but is not what organises the space, so a map may not show it.

# %% tags=["hide-input"]
by_encoder = scores.set_index(["encoder", "probe", "attribute"]).sort_index()
audited = by_encoder.loc["audited model"]
page.say(
    f"The model encodes the attribute above chance in {(audited['ci_low'] > audited['chance']).sum()} of {len(audited)} cases."
)
if run.model.can_be_untrained:
    ahead = audited["ci_low"] > by_encoder.loc["untrained 1", "ci_high"]
    behind = audited["ci_high"] < by_encoder.loc["untrained 1", "ci_low"]
    page.say(
        f"It is clearly ahead of an untrained network in {ahead.sum()}, and clearly behind in {behind.sum()}."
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
