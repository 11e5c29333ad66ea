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
# # How far do a few labels go?
#
# Only group labels can confirm a bias, and labelling a whole test set is dear. But we already know a great
# deal: every image's expression, and whether the model got it right. This chapter spends a small **budget** of
# labels where they say most.
#
# **You will learn** to choose faces to label, and to weight the answers back. **You need** {term}`DEO` from
# [chapter 1](01_data.ipynb), and {term}`guessed groups` from [chapter 5](05_validation.ipynb).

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
from fairfer_lib import choose_labels, deo, estimate_deo, guess_groups
from fairfer_lib.companion import page
from fairfer_lib.companion.page import charts, check

run = page.open_study(globals())
lead = "Without group labels there is no true gap to check a budget against."
notes = []

# %% [markdown]
# ## A case small enough to check
#
# Of 100 happy faces, a model recognises 90, its **hits**, and fails on 10, its **misses**. We can pay for 20
# labels. Twenty random faces would include about two misses, and a gap in {term}`recall` is all about who is
# missed. So we label all ten misses and ten random hits. Group A has six of those hits and two of the misses.

# %%
labelled = pd.DataFrame({"hits": [6, 4], "misses": [2, 8]}, ["A", "B"])
whole = labelled * [90 / 10, 10 / 10]  # a labelled hit stands for nine

for name, counts in ("as labelled", labelled), ("weighted back", whole):
    a, b = counts["hits"] / counts.sum(axis=1)
    print(f"{name}: {a:.3f} - {b:.3f} = {a - b:.3f}")

# %% [markdown]
# The labelled faces are half misses, so their own rates are far too low, and their gap is wrong. Weighted back,
# they estimate the gap of the whole set. `estimate_deo` does that, wherever a group is missing.

# %%
predicted = ["happy"] * 90 + ["sad"] * 10
groups = [*"AAAAAABBBB", *[None] * 80, *"AABBBBBBBB"]
small = estimate_deo(["happy"] * 100, predicted, groups)

assert np.isclose(small["estimate"].item(), a - b)
small[["reference", "group", "estimate", "ci_low", "ci_high"]].round(3)

# %% [markdown]
# ## Let guesses help, and check them
#
# We can also guess the group of every face. Suppose that 50 of the 90 hits are guessed to be A, and that among
# the ten labelled hits five were guessed A, where six really are. Count the guesses, and correct them by their
# mean error on the labels:
#
# $$\text{A's hits} \approx \text{guessed A} + \text{hits} \times \operatorname{mean}(\text{label} - \text{guess}).$$
#
# That gives $50 + 90 \times 0.1 = 59$. The labelled hits are a random sample, so this is right on average
# *however bad the guesses are*. Good guesses only make it less noisy. See for yourself, with 600 of 1,000 hits
# truly in A.

# %%
rng = np.random.default_rng(seed)
is_a = (np.arange(1000) < 600).astype(float)
samples = rng.random((2000, 1000)).argsort()[:, :50]

good = np.where(rng.random(1000) < 0.95, is_a, 1 - is_a)
kinds = {"no": 0 * is_a, "good": good, "useless": rng.permutation(is_a)}
for name, guess in kinds.items():
    counts = guess.sum() + 1000 * (is_a - guess)[samples].mean(axis=1)
    print(f"{name} guesses: {counts.mean():.0f} on average, sd {counts.std():.0f}")

# %% [markdown]
# Useless guesses add noise, so the library first learns from the labels how far to trust them. Neither its
# estimate nor its interval relies on their being right. The better they are, the further a label goes, so in
# an audit of your own, [let a strong model guess](../book/manual/audit.md#label-a-few-faces).
#
# ## Spend a budget on this study

# %%
page.needs(run, "labels")

# %% [markdown]
# This study's test set has labels, so we can hide them, buy a few back, and compare with the gaps from all of
# them.

# %%
audit = run.audit()
truth = audit.deo().dropna(subset="estimate")
row = run.followed(pd.concat(truth.assign(probe=p) for p in run.probes))
probe, attribute, expression = row[["probe", "attribute", "expression"]]
j, k = row[["reference", "group"]]

# %% tags=["hide-input"]
about = page.following(row)

# %%
known = audit.test.table[attribute].notna()
test, faces = audit.test.table[known], audit.probes[probe]
outcomes = test["expression"], test["prediction"]
z = pd.DataFrame(audit.test.embeddings)[known]
guesses = guess_groups(z, faces.embeddings, faces.table[attribute])
aids = {"guesses": guesses, "subjects": test.get("subject")}


def bought(rows):
    return test[attribute].where(test.index.isin(test.index[rows]))


# %%
def j_minus_k(table):
    """The followed gap, whichever group a table has on top."""
    rows = table[table["expression"] == expression]
    below = rows.set_index("group")["estimate"]
    below[rows["reference"].iloc[0]] = 0
    return below.get(k, np.nan) - below.get(j, np.nan)


# %%
def at_random(budget):
    some = test.iloc[rng.permutation(len(test))[:budget]]
    hits = (some["prediction"] == expression)[some["expression"] == expression]
    recall = hits.groupby(some[attribute]).mean()
    return recall.get(j, np.nan) - recall.get(k, np.nan)


# %% [markdown]
# `choose_labels` gives each expression's misses as many labels as its hits, while they last. We spend each
# budget 30 times, and take the root mean square error (RMSE) against the gap from all labels. With so few
# tries, each RMSE is itself uncertain by a quarter or so, and a line may rise where the true error falls.

# %%
trials = []
for budget in len(test) // 20, len(test) // 10, len(test) // 5:
    for draw in range(30):
        rows = choose_labels(*outcomes, budget, **aids, seed=seed + draw)
        chosen = j_minus_k(estimate_deo(*outcomes, bought(rows), **aids))
        trials.append([budget, at_random(budget), chosen])
trials = pd.DataFrame(trials, columns=["labels", "at random", "well spent"])

errors = 100 * (trials.set_index("labels") - row["estimate"])
rmse = (errors**2).groupby("labels").mean() ** 0.5

points = rmse.reset_index().melt("labels", value_name="RMSE, in points")
chart = charts.lines(points, "labels", "RMSE, in points", series="variable")
page.show(chart, f"Error in the gap for {expression}, {j} minus {k}")

# %% tags=["hide-input"]
page.keep(budgets=points.assign(faces=len(test)))
random, spent = rmse.iloc[-1]
lead = f"Labels for {budget:,} of {len(test):,} faces give the gap with a typical error of {spent:.1f} points if well spent, and {random:.1f} if spent at random."
page.say(lead, f"{errors.isna().sum().sum()} of {errors.size} tries gave no estimate.")

# %% [markdown]
# ## Beside the methods that need no labels
#
# Here is the same gap by every method, with the last and largest of those budgets. DiA is a cosine, so
# compare only its sign: if its size matches, that is chance.

# %%
few = estimate_deo(*outcomes, bought(rows), **aids, alpha=alpha)
tables = {"all labels": truth, f"{budget} labels": few.assign(attribute=attribute)}
names = {"pseudo_deo": "pseudo-labels", "guessed_deo": "guessed groups"}
for measure, name in (names | {"dia": "DiA (a cosine)"}).items():
    if not audit.why_not(measure):
        tables[name] = audit.measure(measure).query("probe == @probe")

tables = pd.concat(tables, names=["method"]).query("attribute == @attribute")
gaps = tables.groupby("method", sort=False).apply(j_minus_k)
found = tables.groupby("method")["significant"].sum()

rows = gaps.reset_index(name="gap")
page.show(charts.dots(rows, "gap", "method"), f"{expression}, {j} minus {k}")

# %% tags=["hide-input"]
confirmed = f"{page.counted(few['significant'].sum(), 'gap')} by {attribute}"
every = f"labelling every face confirms {found['all labels'] or 'none'}"
notes += [f"That budget confirms {confirmed}; {every}."]
page.say(notes[-1])

# %%
page.end_needs()

# %% [markdown]
# ## Why guesses alone are only a lead
#
# A {term}`lead` is a gap that is worth checking, and that no label has confirmed. Guessed groups can be close, or far out, and nothing in their interval tells which. Suppose that blurred faces defeat both the model and the
# guesser, which then falls back on group B. Here the model is exactly fair.

# %%
n = 4000
group, hit = rng.choice(["A", "B"], n), rng.random(n) < 0.8
guess = np.where(~hit & (rng.random(n) < 0.5), "B", group)
outcome = ["happy"] * n, np.where(hit, "happy", "sad")

asked = np.isin(range(n), choose_labels(*outcome, 300, guesses=guess))
checked = estimate_deo(*outcome, np.where(asked, group, None), guesses=guess)
both = {"guesses alone": deo(*outcome, guess), "with 300 labels": checked}
both = pd.concat(both).droplevel(1)
both[["reference", "estimate", "ci_low", "ci_high"]].round(3)

# %% [markdown]
# The guesses invent a gap, with a narrow interval. The labels expose their errors, and the interval allows for
# them.
#
# ## Where it breaks
#
# The labels must be a random sample of each expression's hits and of its misses: faces picked by eye will not
# do. They record *perceived* attributes, and self-report is better. And the budget is shared among expressions
# and groups, so with many of each it may resolve only recall averaged over expressions. Before you label
# anything, [`fairfer label`](../book/manual/audit.md#label-a-few-faces) says what gap your budget can detect.
#
# ## On real faces
#
# The same budgets, for Swin-T's gap in smiles on LFW, in the [recorded run](01_data.ipynb#the-recorded-runs).
# [Chapter 14](14_real.ipynb) scores a few labels on many models.

# %% recorded=["LFW"]
real = page.recorded("budgets")
chart = charts.lines(real, "labels", "RMSE, in points", series="variable")
page.show(chart, "Error in the gap for smiles on LFW (recorded)")

# %% [markdown]
# ## What we found

# %% [markdown] tags=["finding"]
# **On real faces (recorded), 83 well-spent labels did as well as 333 random ones.** Shared evenly between the model's
# hits and its misses, they gave Swin-T's gap in smiles on LFW with a typical error of 4.2 points, against 5.4. With
# 333 well spent, it was 2.2.

# %% tags=["hide-input"]
alone, helped = both["estimate"]
fair = f"For a fair model, guesses alone gave a gap of {100 * alone:.0f} points, and 300 labels took it to {100 * helped:.0f}."
page.answer(lead, " ".join(notes), simulated=fair)

# %% [markdown]
# ## Exercises

# %% [markdown] tags=["exercise"]
# ### By hand: weight a recall back
# An expression has 400 hits and 100 misses, and you label 50 of each. Group A has 20 of the labelled hits and
# 20 of the labelled misses. What is A's recall?

# %% tags=["answer"]
recall_a = 20 * 8 / (20 * 8 + 20 * 2)
check("labels-recall", recall_a)

# %% [markdown] tags=["solution"]
# A labelled hit stands for eight faces, and a labelled miss for two. A has the same share of both, so its recall
# is the overall one.

# %% [markdown] tags=["exercise"]
# ### In code: correct the guesses
# `guesses` has a 0 or 1 for every face, and `labels` has the truth for the faces at the positions `rows`.
# Estimate how many faces are truly 1.


# %% tags=["answer"]
def corrected_count(guesses, rows, labels):
    return guesses.sum() + len(guesses) * (labels - guesses[rows]).mean()


check("labels-count", corrected_count)

# %% [markdown] tags=["solution"]
# If the guesses are right on every labelled face, the correction is zero. If they are all 0, this is the plain
# estimate from the labels.

# %% [markdown] tags=["exercise"]
# ### Judgement: nothing confirmed
# With 200 labels, a gap is 12 points with an interval of −4 to 29. What do you report? (a) No bias. (b) A bias
# of 12 points. (c) No gap was confirmed, and one of up to 29 points is still possible.

# %% tags=["answer"]
choice = "c"
check("labels-open", choice)

# %% [markdown] tags=["solution"]
# The budget was too small to decide. A second round of labels adds to the first, but each look at the answers
# is another chance of a false alarm. An audit spends most of alpha on the first, so make that one large.

# %% [raw] tags=["answer-key"]
# labels-recall:
#   answer: 0.8
#   hint: Work out how many faces a labelled hit stands for, and how many a labelled miss.
#   mistakes: {0.5: That is the rate among the labelled faces. Weight them back., 0.4: That is A's share of the hits.}
# labels-count:
#   hint: Count the guesses, and add the number of faces times the mean of label minus guess.
#   cases:
#     - arguments: [[1, 1, 0, 0, 0, 0, 1, 0], [0, 2, 3, 4], [1, 1, 0, 0]]
#       answer: 5
#       mistakes: {3: That trusts the guesses., 4: Scale the mean error up to all the faces., 1: Subtract the guess from the label.}
#     - {arguments: [[1, 1, 1, 0], [0, 3], [1, 0]], answer: 3}
# labels-open:
#   answer: c
#   hint: Answer with a letter, and read both ends of the interval.
#   mistakes: {a: The data allow a large gap., b: The data also allow none.}
