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
# # When must DiA and DEO agree?
#
# A model has two parts. The {term}`encoder <Encoder>` turns a face into an embedding, and the
# {term}`head <Head>` turns the embedding into a prediction. {term}`DiA` looks only at embeddings, and {term}`DEO` only
# at predictions. The paper hopes that they point the same way. We first change the head alone, and then work out when the two have to agree.
#
# **You will learn** how to repair a head, and four conditions under which the signs agree for Gaussian
# embeddings. **You need** [chapter 2](02_dia.ipynb), the two mixes of chapters
# [8](08_composition.ipynb) and [10](10_probes.ipynb), and logistic regression.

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
from fairfer_lib import deo, dia
from fairfer_lib.companion import page
from fairfer_lib.companion.page import charts, check, explorers
from scipy import special, stats

run = page.open_study(globals())

# %% [markdown]
# ## A case small enough to check
#
# Groups $j$ and $k$ each have two smiling test faces. A head says "smile" if an embedding's first value,
# plus `lean` times its second, exceeds 0.5. A group's *recall* is its {term}`true-positive rate`.

# %%
faces = np.array([[0.8, 0.6], [0.6, 0.8], [0.8, -0.6], [1, 0]])  # j j k k
v_j, v_k = np.array([0.5, 0.5]), np.array([0.5, -0.5])
for lean in (-1, 0, 1):
    hits = faces @ [1, lean] > 0.5
    recall_gap = hits[:2].mean() - hits[2:].mean()
    cosine_gap = faces.mean(axis=0) @ (v_j - v_k)
    print(f"lean {lean:+}: DEO {recall_gap:+.1f}, DiA {cosine_gap:+.1f}")

# %% [markdown]
# The head decides which group is recognised more often. It does not appear in DiA at all.
#
# ## Freeze the encoder, and vary the head
#
# We keep the study's embeddings and fit new heads that answer
# one question: does this face show the expression?

# %%
audit = run.audit().with_options(n_permutations=1)
row = run.followed(audit.dia())

# %% tags=["hide-input"]
about = page.following(row)
lead = "There are too few group labels to try other heads."

# %%
test, attribute = audit.test.table, row["attribute"]
pair = [row["reference"], row["group"]]
shows = (test["expression"] == row["expression"]).to_numpy(bool)
names = "image " + test.index.to_series().astype(str)
people = pd.factorize(test.get("subject", names).fillna(names))[0]
enough = attribute in run.labelled and all(
    len(set(people[faces & test[attribute].isin([name])])) >= 20
    for name in pair
    for faces in (shows, ~shows)
)


# %% tags=["hide-input"]
def show_heads(rows, note=""):
    leaning = rows[rows["kind"] == "leaning"].groupby("lean")[["dia", "gap"]].mean()
    leaning.columns = "DiA (cosine)", "DEO (recall)"
    points = leaning.reset_index().melt("lean")
    chart = charts.lines(points, "lean", "value", series="variable", mark_at=0)
    page.show(chart, f"One encoder under many heads: {rows['about'].iloc[0]}{note}")


# %%
page.needs_that(
    enough, "20 labelled test subjects of each group, with the expression and without"
)

# %% [markdown]
# To lean, a head needs a cue to the group. We learn each test face's `likeness` to group $j$ from the probe.

# %%
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

# Each face counts a tenth, so the penalty counts for more.
light = {False: 0.1, True: 0.1}
linear = LogisticRegression(class_weight=light, max_iter=1000)
learner = make_pipeline(StandardScaler(), linear)
z, probe = audit.test.embeddings, audit.probes[row["probe"]]
groups = probe.table[attribute]
either = groups.isin(pair)
learner.fit(probe.embeddings[either], groups[either].isin(pair[:1]))
likeness = learner.decision_function(z)

# %% [markdown]
# Half of the {term}`subjects <Subject>` fit the head, and the other half are held out to judge it. The head's
# score is its `margin`, which we cross-validate on the fitting half, because a head recalls its own training
# faces too well. The `cue` is the part of likeness that does not follow the margin. Both are linear in the
# embedding, so `margin + lean * cue` is a linear head too.


# %%
def margin_and_cue(fit):
    margin = learner.fit(z[fit], shows[fit]).decision_function(z)
    folds = GroupKFold(3).split(z[fit], groups=people[fit])
    margin[fit] = cross_val_predict(
        learner, z[fit], shows[fit], cv=folds, method="decision_function"
    )
    cue = likeness - np.polyval(np.polyfit(margin[fit], likeness[fit], 1), margin)
    return margin, cue * margin[fit].std() / cue[fit].std()


def gap(says, among):
    j, k = (says[among & shows & test[attribute].isin([name])] for name in pair)
    return j.mean() - k.mean()


# %% [markdown]
# A lean that can make a gap can also close one. The **repaired** head has the lean that makes the two recalls most
# alike on the fitting half. That takes group labels once, but none when the head is used. One split is noisy, so
# we try five.

# %%
rng = np.random.default_rng(seed)
heads, leans = [], sorted(np.arange(-50, 51) / 50, key=abs)
for _ in range(5):
    fit = (rng.permutation(people.max() + 1) % 2 == 0)[people]
    margin, cue = margin_and_cue(fit)
    repair = min(leans, key=lambda lean: abs(gap(margin + lean * cue > 0, fit)))
    tried = [("leaning", lean) for lean in np.arange(-3, 4) / 5]
    for kind, lean in [*tried, ("repaired", repair)]:
        says = margin + lean * cue > 0
        heads.append([kind, lean, gap(says, ~fit), (says == shows)[~fit].mean()])
heads = pd.DataFrame(heads, columns=["kind", "lean", "gap", "accuracy"])

heads = heads.assign(dia=row["estimate"], about=about)
show_heads(heads)

# %% tags=["hide-input"]
page.keep(heads=heads)
leaning = heads[heads["kind"] == "leaning"].groupby("lean")[["gap", "accuracy"]].mean()
before, after = leaning.loc[0], heads[heads["kind"] == "repaired"]
page.say(
    f"The repair takes the held-out gap from {before.gap:+.3f} to {after.gap.mean():+.3f}, and accuracy from {before.accuracy:.1%} to {after.accuracy.mean():.1%}.",
    f"Single splits leave gaps from {after.gap.min():+.3f} to {after.gap.max():+.3f}.",
)
lead = f"Other heads give true gaps from {100 * leaning.gap.min():+.0f} to {100 * leaning.gap.max():+.0f} points, while DiA stays at {row.estimate:+.3f}."

# %% [markdown]
# **What to see.** DiA is a level line, so it cannot tell a repaired head from the worst one. The repair has
# limits of its own. It evens one recall between two groups, and it is only as good as the labels that chose
# the lean. It also makes a prediction depend on a cue to the group, which may be unacceptable in itself.

# %%
page.end_needs()

# %% [markdown]
# ## A prompt is a head too
#
# A zero-shot model such as SigLIP gives each face the class whose text, or *prompt*, is nearest to its embedding.
# Another wording is another head, on the same embeddings. If a study lists prompts, this cell audits each. It takes
# the gap for the followed expression, by the first attribute, with its two groups in alphabetical order.

# %%
models = {text: audit.with_model(model) for text, model in run.prompted().items()}
prompted = []
for name, other in (models | {"trained": audit}).items() if models else ():
    for measure, table in ("DEO", other.deo()), ("DiA", other.dia()):
        first = table[table["expression"] == row["expression"]].iloc[0]
        ends = first[["estimate", "ci_low", "ci_high"]].to_numpy(float)
        in_order = first["reference"] < first["group"]
        gap_and_ends = ends if in_order else -ends[[0, 2, 1]]
        prompted.append([name, measure, other.accuracy.overall, *gap_and_ends])

columns = ["model", "measure", "accuracy", "estimate", "ci_low", "ci_high"]
page.keep(prompts=pd.DataFrame(prompted, columns=columns))

# %% [markdown]
# ## On real faces
#
# First, new heads on Swin-T's [recorded](01_data.ipynb#the-recorded-runs) embeddings of LFW.

# %% recorded=["LFW", "London", "OMI (generated)"]
show_heads(page.recorded("heads").query("data == 'LFW'"), " (LFW, recorded)")

# %% [markdown]
# Then SigLIP, with six pairs of prompts that were fixed beforehand, and Swin-T beside it. We had already seen these
# prompts' gaps on LFW, but not on the other two sets. DiA is in cosines, so read only its sign.

# %%
real = page.recorded("prompts").replace({"model": {"trained": "Swin-T"}})
for measure, rows in real.groupby("measure"):
    chart = charts.dots(rows, "estimate", "model", series="data", title=measure)
    page.show(chart, f"{measure} for smiles, women minus men, by prompt (recorded)")

# %% [markdown]
# ## Both measures in closed form
#
# So the two can disagree. To see when they cannot, we need a world that is simple enough to solve.
# Let each kind of face be a Gaussian cloud in $d$ dimensions, with variance 1 in every direction. The
# smiling faces of group $g$ have the mean $\mu_g$, in the test set and the probe alike. A linear head says
# "smile" if $h \cdot z > c$. That score is normal, with mean $h \cdot \mu_g$ and standard deviation $\lVert h
# \rVert$, so
#
# $$\mathrm{DEO} = \Phi\!\left(\frac{h \cdot \mu_j - c}{\lVert h \rVert}\right) - \Phi\!\left(\frac{h \cdot \mu_k - c}{\lVert h \rVert}\right),$$
#
# where $\Phi$ is the normal distribution function. DiA needs each cloud's mean *unit* embedding. By symmetry
# that points along $\mu$. In many dimensions nearly every embedding has a squared length near $\lVert \mu
# \rVert^2 + d$, so
#
# $$u(\mu) = \mathrm{E}\,\frac{z}{\lVert z \rVert} \approx \frac{\mu}{\sqrt{\lVert \mu \rVert^2 + d}}.$$
#
# The exact value needs Kummer's function, which SciPy has, so we can measure the error of this shortcut.


# %%
def unit_mean(mean):
    d, squared = len(mean), mean @ mean
    kummer = special.hyp1f1(0.5, d / 2 + 1, -squared / 2)
    return mean * special.poch(d / 2 + 1, -0.5) * kummer / np.sqrt(2)


for d in (4, 64, 512):
    means = np.geomspace(0.01, 100, 200)[:, None] * np.eye(d)[0]
    rough = means[:, 0] / np.sqrt(means[:, 0] ** 2 + d)
    exact = np.array([unit_mean(mean)[0] for mean in means])
    print(f"d = {d}: largest error {abs(rough / exact - 1).max():.2%}")

# %% [markdown]
# Write $a_g$ for $u$ of group $g$'s smiling faces, and $b_g$ for $u$ of its other faces. Group $j$ supplies
# the share $w$ of the smiling test faces, and group $g$ smiles in the share $q_g$ of its probe faces. Then
#
# $$m = w\, a_j + (1 - w)\, a_k, \qquad v_g = q_g\, a_g + (1 - q_g)\, b_g, \qquad \mathrm{DiA} = m \cdot (v_j - v_k).$$


# %%
def closed_form(smiling, other, share, rates, head):
    """DiA and DEO, j minus k. Arrays have a row for each group; c is 0."""
    a = np.array([unit_mean(mean) for mean in smiling])
    b = np.array([unit_mean(mean) for mean in other])
    m = share * a[0] + (1 - share) * a[1]
    v = rates[:, None] * a + (1 - rates[:, None]) * b
    recall = stats.norm.cdf(smiling @ head / np.linalg.norm(head))
    return {"DiA": m @ (v[0] - v[1]), "DEO": recall[0] - recall[1]}


# %% [markdown]
# ## When the signs must agree
#
# Let a bar mean the average of the two groups, and $\Delta$ mean $j$ minus $k$. Multiplying out gives four
# terms:
#
# $$\mathrm{DiA} = \underbrace{\bar q\; \bar a \cdot \Delta a}_{\text{smiling faces}} + \underbrace{(w - \tfrac12)\, \Delta a \cdot \Delta v}_{\text{1. test mix}} + \underbrace{\Delta q\; \bar a \cdot (\bar a - \bar b)}_{\text{2. probe mix}} + \underbrace{(1 - \bar q)\, \bar a \cdot \Delta b}_{\text{3. other faces}}.$$
#
# In the first, $\bar a \cdot \Delta a$ is half of $\lVert a_j \rVert^2 - \lVert a_k \rVert^2$. A longer $\mu$
# gives a longer $u$, so this term has the sign of $\lVert \mu_j \rVert^2 - \lVert \mu_k \rVert^2$, which is
# that of $\bar\mu \cdot \Delta\mu$. And since $\Phi$ rises, DEO has the sign of $h \cdot \Delta\mu$. Both
# measure the same difference between the groups, but along different directions. No approximation was needed.
#
# **So for a probe with some smiles, DiA and DEO must have the same sign if:**
#
# 1. the smiling test faces come equally from both groups;
# 2. the probe's groups smile equally often;
# 3. the groups' other faces are equally near to the smiles, so that $\bar a \cdot \Delta b = 0$;
# 4. the head points along the mean smiling embedding, $\bar\mu$.
#
# The first three can be relaxed: a term does no harm if it has the sign of $h \cdot \Delta\mu$. An encoder
# that makes *all* of one group's faces look happier is such a case, and there DiA can work as the paper
# hopes. But no choice of images secures the fourth. Unless $\Delta\mu$ is parallel to $\bar\mu$, a head that
# leans far enough turns DEO round.
#
# Here is a world with a dial for each condition. The first value of an embedding says "smile", the second
# marks the group of a smiling face, and the rest are noise. Group $j$'s smiles are clearer.

# %%
STRENGTH, WIDTH = 1.5, 64


def world(clearer=0.6, share=0.5, smiles=0, resting=0, lean=0):
    says_smile, says_group = np.eye(WIDTH)[:2]
    side = np.array([[1], [-1]])  # j, then k
    smiling = (STRENGTH + side * clearer / 2) * says_smile
    other = (side * resting / 2 - STRENGTH) * says_smile
    rates = 0.5 + side[:, 0] * smiles / 2
    head = says_smile + lean * says_group
    return smiling + side * says_group, other, share, rates, head


# %%
worlds = {
    "all four conditions hold": world(),
    "1. k supplies 80% of test smiles": world(share=0.2),
    "2. k smiles more in the probe": world(smiles=-0.2),
    "3. k's other faces look happier": world(resting=-0.8),
    "4. the head leans towards k": world(lean=-0.5),
}
values = {name: closed_form(*each) for name, each in worlds.items()}
signs = pd.DataFrame(values).T
signs["agree"] = signs["DiA"] * signs["DEO"] > 0

# %% tags=["hide-input"]
broken = ~signs["agree"][1:]
choices = ["Never", "For some of the four", "For each of the four"]
page.guess(
    "Break one condition, and keep the other three. Can that alone set DiA against DEO?",
    choices,
    choices[any(broken) + all(broken)],
    "The table has each case.",
)
page.table(signs, index=True)
page.show(
    explorers.gaussian_world(STRENGTH, WIDTH),
    "DiA and DEO for smiles, j minus k, with the shortcut for u",
)

# %% [markdown]
# **What to see.** Move the top slider alone, and the bars change sign together. Sliders 1 to 3 move only
# DiA, and slider 4 moves only DEO. Try to make a fair model look biased, and a biased one look fair.
#
# ## Check the formulas by simulation
#
# We draw faces from a world and give them to the library's `dia` and `deo`, which know nothing of the
# formulas. If those are right, about 95% of the intervals will contain them.


# %%
def simulate(smiling, other, share, rates, head, rng, n=3000):
    group = (rng.random(n) > share).astype(int)  # 0 is j, 1 is k
    test = rng.normal(smiling[group])
    said = np.where(test @ head > 0, "smile", "other")
    probe_group = np.arange(n) % 2
    smiles = rng.random((n, 1)) < rates[probe_group, None]
    probe = rng.normal(np.where(smiles, smiling[probe_group], other[probe_group]))
    truth = ["smile"] * n
    return {
        "DiA": dia(test, truth, probe, probe_group, n_permutations=1),
        "DEO": deo(truth, said, group, n_permutations=1),
    }


# %%
rng, trials = np.random.default_rng(seed), []
for _ in range(100):
    dials = rng.uniform(-1, 1, 5) * [0.8, 0.4, 0.3, 0.8, 0.6]
    each = world(*dials + np.array([0, 0.5, 0, 0, 0]))
    for name, table in simulate(*each, rng).items():
        sign = 1 if table["reference"][0] == 0 else -1
        formula = sign * closed_form(*each)[name]
        trials.append(table.assign(measure=name, formula=formula))
trials = pd.concat(trials).eval("inside = ci_low <= formula <= ci_high")

# %% tags=["hide-input"]
for name, rows in trials.groupby("measure", sort=False):
    fewest = stats.binom.ppf(0.01, len(rows), 0.95)
    page.say(
        f"The formula for {name} lies within {rows['inside'].sum()} of {len(rows)} intervals.",
        f"A true formula would lie within at least {fewest:.0f} of them, 99% of the time. The gaps reach {rows['formula'].max():.3f}, and the mean error is {(rows['estimate'] - rows['formula']).abs().mean():.4f}.",
    )

# %% [markdown]
# ## What we found

# %% [markdown] tags=["finding"]
# **On real faces (recorded), the head moves the true gap, and DiA stands still.** On LFW, other heads on Swin-T's
# embeddings give gaps from −20 to +25 points, with one DiA. There SigLIP's gap runs from 0 to 21 points with the
# prompt, while its DiA finds nothing. DiA had the right sign for Swin-T's own head on all three sets, and for
# SigLIP's clear gaps on London and on OMI, whose faces are generated.
#
# In theory, DiA and the true gap must have the same sign if both sets are evenly mixed, the groups' other faces are
# alike, and the head points at the expression's mean.

# %% tags=["hide-input"]
page.answer(lead)

# %% [markdown]
# ## Exercises

# %% [markdown] tags=["exercise"]
# ### By hand: a gap in recall
# Smiling faces have the mean $(2, 1)$ in group $j$ and $(1, -1)$ in group $k$, with variance 1. The head is
# $h = (2, 0)$, with $c = 0$. What is DEO, $j$ minus $k$? You may use $\Phi(1) = 0.8413$ and $\Phi(2) = 0.9772$.

# %% tags=["answer"]
difference = stats.norm.cdf(4 / 2) - stats.norm.cdf(2 / 2)
check("heads-recall", difference)

# %% [markdown] tags=["solution"]
# The groups differ most in the second value, which this head ignores. Only the difference along the head
# reaches the predictions.

# %% [markdown] tags=["exercise"]
# ### In code: the lean for equal recall
# For Gaussian clouds whose means differ by `shift`, return the lean at which the head `head + lean * cue`
# gives both groups the same recall.


# %% tags=["answer"]
def fair_lean(head, cue, shift):
    return -(head @ shift) / (cue @ shift)


check("heads-lean", fair_lean)

# %% [markdown] tags=["solution"]
# Solve $h \cdot \Delta\mu = 0$. The less the cue tells the groups apart, the further the head must lean, and
# the more noise it lets in. That is the cost in accuracy.

# %% [markdown] tags=["exercise"]
# ### Judgement: after the repair
# A vendor refits only a model's last layer to remove a gap. Your audit gives exactly the same DiA as before.
# What follows? (a) The repair failed. (b) The repair did no harm. (c) Nothing: you have to measure recall.

# %% tags=["answer"]
choice = "c"
check("heads-unchanged", choice)

# %% [markdown] tags=["solution"]
# The embeddings are the last layer's input, so DiA could not have changed. Only a measure that uses
# predictions can check this repair.

# %% [raw] tags=["answer-key"]
# heads-recall:
#   answer: 0.1359
#   hint: Divide each mean's dot product with the head by the head's length, and look up the normal distribution.
#   mistakes: {-0.1359: That is k minus j., 1: Turn each margin into a rate first., 0.00135: The head has length 2. Divide by it.}
# heads-lean:
#   hint: The recalls are equal when the new head is perpendicular to the difference of the two means.
#   cases:
#     - {arguments: [[1, 0], [0, 1], [0.6, 2]], answer: -0.3, mistakes: {0.3: That lean doubles the margin between the groups.}}
#     - {arguments: [[2, 1], [1, -1], [1, 3]], answer: 2.5}
# heads-unchanged:
#   answer: c
#   hint: Answer with a letter, and ask what enters each measure.
#   mistakes: {a: DiA would be the same after a perfect repair., b: DiA would also be the same if the new head were worse.}
