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
# # Is a gap more than noise?
#
# No two groups ever come out exactly equal. The paper's statistical module asks of each gap whether chance
# alone could have made it, and sets it to zero if so. This chapter builds that test, and a stricter one.
#
# **You will learn** how a permutation test works, and why the paper's rule needs a correction. **You need**
# DiA and reference groups, from [chapter 2](02_dia.ipynb).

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
from itertools import combinations

import numpy as np
import pandas as pd
from fairfer_lib import dia
from fairfer_lib.companion import page
from fairfer_lib.companion.page import charts, check

run = page.open_study(globals())

# %% [markdown]
# ## A case small enough to check
#
# A probe face's **score** for an expression is $m_e \cdot z'$, its mean cosine with that expression's test
# faces. DiA is the gap between two groups' mean scores. Say that three faces of group A score 0.5, 0.7 and
# 0.8, and three of group B score 0.2, 0.4 and 0.6. If the group label meant nothing, any three of the six
# could have been A. So try every three.

# %%
six = np.array([0.5, 0.7, 0.8, 0.2, 0.4, 0.6])
splits = [np.isin(range(6), three) for three in combinations(range(6), 3)]
every_gap = np.array([six[a].mean() - six[~a].mean() for a in splits])

reached = every_gap >= every_gap[0] - 1e-9  # the first split is the real one
print(f"The real gap is {every_gap[0]:.2f}")
print(f"{reached.sum()} of {len(splits)} splits reach it")
print(f"p = {reached.mean()}")

# %% [markdown]
# That share is the **p-value** of a permutation test. Give the library six embeddings whose first values
# are those scores, and test faces that point that way, and it finds the same.

# %%
six_faces = np.column_stack([six, np.sqrt(1 - six**2)])
small = dia([[1, 0.1], [1, -0.1]], ["happy"] * 2, six_faces, list("AAABBB"))
assert np.isclose(small["p_paper"].item(), reached.mean())

# %% [markdown]
# ## The paper's rule
#
# With real sets there are too many splits, so we draw $B$ of them by shuffling the labels. A gap is
# **significant**, or a {term}`finding`, if $p$ is at most $\alpha$, the rate of false alarms that we accept. Its
# {term}`validated value` is then the gap itself, and otherwise zero. In our notation, the paper's four
# equations come to
#
# $$p_\text{paper} = \frac{1 + b}{B + 1}, \qquad \text{validated} = \text{gap} \times [p \le \alpha]. \tag{7-10}$$
#
# Here $b$ counts the shuffles whose gap is at least the real one, and the bracket is 1 if true and 0 if not. The 1 counts the data as one of the
# splits, so $p$ is never zero. Shuffling only the two groups being compared is our reading of the paper.

# %%
audit = run.audit()
table = audit.dia()
row = run.followed(table)
probe, attribute, expression = row[["probe", "attribute", "expression"]]
j, k = row[["reference", "group"]]

# %% tags=["hide-input"]
about = page.following(row)

# %% [markdown]
# Keep the probe faces of those two groups, and give each one score for each expression.


# %%
def unit(rows):
    return rows / np.linalg.norm(rows.astype(float), axis=1, keepdims=True)


in_pair = audit.probes[probe].table[attribute].isin([j, k]).to_numpy()
test, pair = audit.test.table, audit.probes[probe].table[in_pair]
z = unit(audit.test.embeddings)
z_probe = unit(audit.probes[probe].embeddings[in_pair])

m = pd.DataFrame(z).groupby(test["expression"]).mean()
scores = z_probe @ m.to_numpy().T
is_j = pair[attribute].isin([j]).to_numpy()

# %% [markdown]
# A shuffle deals the labels out again. It leaves the scores, and so the test set, as they are.


# %%
def gaps(is_j):
    return scores[is_j].mean(axis=0) - scores[~is_j].mean(axis=0)


rng, B = np.random.default_rng(seed), 999
observed = gaps(is_j)
shuffled = np.array([gaps(rng.permutation(is_j)) for _ in range(B)])

# One-sided, in the direction of whichever group came out on top.
reached = shuffled * np.sign(observed) >= np.abs(observed)
p_paper = (1 + reached.sum(axis=0)) / (B + 1)

# %% tags=["hide-input"]
e = m.index.get_loc(expression)
chart = charts.histogram(shuffled[:, e], {"observed": observed[e]}, "DiA")
page.show(chart, f"Shuffled and observed DiA for {expression}, {j} minus {k}")
page.say(
    f"{reached[:, e].sum()} of {B} shuffles reach the observed gap,",
    f"so p = {p_paper[e]:.3f}.",
)

# %% [markdown]
# ## Where it breaks
#
# **It picks, and then tests.** The {term}`reference group` is chosen *because* it came out highest, and
# then a one-sided test asks whether it is high. The same is done for every other group and every
# expression, each with its own chance of a false alarm.
#
# **It holds the test set fixed.** But the test set is a sample too. If it happens to hold a few more of one
# group, and the embedding shows group membership, then $m_e$ leans towards that group. No shuffle of the
# probe can tell that lean from bias.
#
# Here is a world with no bias at all. An embedding's second value shows the group, and happy faces come
# from both groups equally often. Audit it 100 times, with 40 test faces and 400 probe faces each time.


# %%
def fair_audit():
    group = rng.choice([-1, 1], 440)
    faces = rng.normal(np.column_stack([np.full(440, 3), group]), 0.5)
    happy, probe_faces = faces[:40], faces[40:]
    options = {"n_permutations": 199}
    return dia(happy, ["happy"] * 40, probe_faces, group[40:], **options)


fair = pd.concat(fair_audit() for _ in range(100))
alarms = (fair[["p_paper", "p_corrected"]] <= 0.05).sum()

# %% tags=["hide-input"]
page.say(
    f"The paper's rule raises a false alarm in {alarms.p_paper} of these 100 simulated audits.",
    f"At α = 0.05 about 5 are allowed. The corrected rule, which comes next, raises {alarms.p_corrected}.",
)

# %% [markdown]
# ## The corrected rule
#
# First give each gap a standard error that comes from both sets. The probe's part is that of a difference
# between two mean scores. The test set's part is that of a mean lean, where a test face's lean is
# $z \cdot (v_j - v_k)$. A gap divided by its standard error is **studentised**, which makes the gaps of small
# and large groups comparable.


# %%
def probe_error(is_j):
    sides = scores[is_j], scores[~is_j]
    return np.sqrt(sum(s.var(axis=0, ddof=1) / len(s) for s in sides))


lean = z @ (z_probe[is_j].mean(axis=0) - z_probe[~is_j].mean(axis=0))
from_test = pd.Series(lean).groupby(test["expression"]).sem().to_numpy()
from_probe = probe_error(is_j)

error = np.sqrt(from_probe**2 + from_test**2)
studentised = np.abs(observed) / error

# %% tags=["hide-input"]
page.say(
    f"The gap for {expression} is {studentised[e]:.1f} standard errors.",
    f"The test set supplies {(from_test[e] / error[e]) ** 2:.0%} of its variance, which the paper's rule leaves out.",
)

# %% [markdown]
# Then, after [Westfall and Young](../book/references.md), let chance do the same picking as we did. Each
# draw shuffles the probe, adds a random error of the test set's size, and keeps only the largest
# studentised gap, in either direction. The comparisons that it picks among are the {term}`family`.
# $p_\text{corrected}$ is the share of those maxima that reach the observed gap.


# %%
def largest_by_chance():
    labels = rng.permutation(is_j)
    # Studentised, and then given the real groups' spread.
    in_probe = gaps(labels) / probe_error(labels) * from_probe
    in_test = rng.standard_normal(len(m)) * from_test
    return np.nanmax(np.abs(in_probe + in_test) / error)


maxima = np.array([largest_by_chance() for _ in range(B)])
p_corrected = (1 + (maxima[:, None] >= studentised).sum(axis=0)) / (B + 1)

# %% tags=["hide-input"]
bar = np.quantile(maxima, 1 - alpha)
marks = {"threshold": bar, f"observed for {expression}": studentised[e]}
chart = charts.histogram(maxima, marks, "largest studentised gap")
page.show(chart, f"The largest gap that chance gives between {j} and {k}")
page.say(
    f"In this family a gap needs {bar:.1f} standard errors",
    f"to be significant at α = {alpha:g}.",
)

# %% [markdown]
# Now check both rules against the library, on the same two groups. It draws shuffles of its own, so expect
# p-values to differ by a few hundredths. Its corrected rule also allows for small groups, and counts all
# the images of one person, or {term}`subject`, as one unit, so it can be stricter than ours.

# %%
library = dia(
    z,
    test["expression"],
    z_probe,
    pair[attribute],
    test_subjects=test.get("subject"),
    probe_subjects=pair.get("subject"),
).set_index("expression")

both = pd.DataFrame({"paper": p_paper, "corrected": p_corrected}, m.index)
both.insert(1, "paper, library", library["p_paper"])
both["corrected, library"] = library["p_corrected"]
both = both.dropna()

# %% tags=["hide-input"]
page.table(both.reset_index())
apart = both.diff(axis=1).abs().max()[["paper, library", "corrected, library"]]
page.say(f"Our p-values are within {apart.max():.3f} of the library's.")

# %% [markdown]
# ## Both rules on this study
#
# An audit takes the maximum over every pair of an attribute's groups as well. It then multiplies
# $p_\text{corrected}$ by the number of attributes and probes, so that the whole table is one family. Every
# table has both p-values, and the notebook's parameter `rule` says which of them decides.
#
# {term}`DEO` has only the test set to shuffle. There the paper's test has an exact answer, Fisher's.

# %%
tables = {"DiA": table} | ({"DEO": audit.deo()} if run.labelled else {})
gap_rows = pd.concat(tables, names=["name"]).assign(
    gaps=lambda rows: rows["estimate"].notna(),
    paper=lambda rows: rows["p_paper"] <= alpha,
    corrected=lambda rows: rows["p_corrected"] <= alpha,
)
found = gap_rows.groupby("name")[["gaps", "paper", "corrected"]].sum()
found.rename_axis(None)

# %% tags=["hide-input"]
page.keep(dia=table.loc[:, "probe":"validated"], findings=found.reset_index())
for name, rows in tables.items():
    shown = rows.loc[:, "probe":"estimate"].join(rows[["p_paper", "p_corrected"]])
    page.table(shown, digits=4, folded=f"Every {name} comparison")

# %% [markdown]
# A gap whose group has fewer than two subjects is {term}`not estimable`: it gets no number, because a zero
# would read as "no bias". [Chapter 12](12_alarms.ipynb) measures how often each rule raises a false alarm,
# and the [manual](../book/manual/statistics.md) has the details.
#
# ## On real faces
#
# The same count, in the [recorded run](01_data.ipynb#the-recorded-runs) on FER2013.

# %%
real = page.recorded("thresholds").query("data == 'FER2013' and alpha == 0.05")
real = real.pivot(index=["measure", "gaps"], columns="rule", values="findings")
page.table(real[["paper", "corrected"]].reset_index().rename_axis(columns=None))

# %% [markdown]
# ## What we found

# %% [markdown] tags=["finding"]
# **On real faces (recorded), 33 of DiA's 84 gaps can be told from noise.** That is on FER2013, by the corrected rule.
# The paper's rule passes 56.

# %% tags=["hide-input"]
n, paper, corrected = found.loc["DiA"]
page.answer(
    f"{corrected} of the {n} DiA gaps can be told from noise, by the corrected rule.",
    f"The paper's rule passes {paper}, but it ignores the picking and the test set's own error.",
    simulated=f"In 100 audits with no bias at all, the paper's rule raised an alarm in {alarms.p_paper}, and the corrected rule in {alarms.p_corrected}.",
)

# %% [markdown]
# ## Exercises

# %% [markdown] tags=["exercise"]
# ### By hand: the smallest p-value
# None of 999 random shuffles reaches the observed gap. What is $p$?

# %% tags=["answer"]
p_value = (1 + 0) / (999 + 1)
check("permutation-smallest", p_value)

# %% [markdown] tags=["solution"]
# The observed split always reaches itself. To show a smaller $p$, draw more shuffles.

# %% [markdown] tags=["exercise"]
# ### In code: a corrected p-value
# Each row of `null` is one shuffle, and each column is one comparison's statistic. Return the corrected
# p-value of an observed statistic.


# %% tags=["answer"]
def corrected(observed, null):
    return (1 + (null.max(axis=1) >= observed).sum()) / (len(null) + 1)


check("permutation-corrected", corrected)

# %% [markdown] tags=["solution"]
# Take the maximum within each shuffle, then count as before. Ties count against the finding.

# %% [markdown] tags=["exercise"]
# ### Judgement: a validated zero
# A gap's validated value is zero. What do we know? (a) The groups are treated equally. (b) The data did not
# show a difference. (c) The gap is too small to matter.

# %% tags=["answer"]
choice = "b"
check("permutation-zero", choice)

# %% [markdown] tags=["solution"]
# A small group can hide a large gap. The interval says how large a gap the data still allow.

# %% [raw] tags=["answer-key"]
# permutation-smallest:
#   answer: 0.001
#   hint: Use the formula, with no shuffle reaching the gap.
#   mistakes: {0: The data count as one of the splits.}
# permutation-corrected:
#   hint: Reduce each shuffle to its largest statistic, then count and add 1 above and below.
#   cases:
#     - arguments: [2, [[1, 3], [2, 0], [0, 1], [1, 1]]]
#       answer: 0.6
#       mistakes: {0.5: Count the data as one more shuffle., 0.4: A tie counts and so does every column.}
#     - {arguments: [9, [[1, 3], [2, 0], [0, 1]]], answer: 0.25}
# permutation-zero:
#   answer: b
#   hint: Answer with a letter, and think of a group of five images.
#   mistakes: {a: A test can fail to see a real gap., c: A large gap in a small group is also set to zero.}
