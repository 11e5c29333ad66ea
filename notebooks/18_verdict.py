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
# # Verdict
#
# Can you see a model's bias without knowing who is in the test set? [The paper](../book/paper.md) says that its
# measure, {term}`DiA`, can. A model is *biased* here if it recognises an expression more often in one group than in
# another. Open a line for its evidence.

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

# %% tags=["hide-input"]
from fairfer_lib.companion import page
from fairfer_lib.companion.page import QUESTIONS, claims

page.verdicts(claims.CLAIMS)

# %% [markdown]
# Those are the paper's six claims, as [recorded](01_data.ipynb#the-recorded-runs) on the photographs of FER2013, whose
# groups a model labelled. They are not AffectNet's results, and only the networks' last stages were trained.
#
# ## Our own questions
#
# Those claims leave the main question open, so we also gave models a bias of known size, and asked each method to find it.
# Can that be done without labels?

# %% [markdown] tags=["finding"]
# **Not reliably with the paper's measure, DiA.** In our runs on photographs (recorded) it accused about 60% of
# exactly fair models, and it could not see a bias in a model's last layer. Having a second network guess each face's
# group accused about 12%, and looking up the true groups of 100 faces about 5%, though so few labels miss most small
# gaps.

# %% tags=["hide-input"]
page.verdicts(QUESTIONS)

# %% [markdown]
# **The words.** DiA compares the model's inner vectors, or {term}`embeddings <Embedding>`, with those of a separate
# {term}`probe set` of faces. Its rival has another network guess each test face's group: those are
# {term}`pseudo-labels <Pseudo-label>`. The {term}`L1 distance` is the paper's score for a method's error. A model's
# {term}`encoder` makes the embedding, and its {term}`head` turns that into a prediction. {term}`Through the head` and
# {term}`on the probe` are our two attempts to mend DiA.
#
# **Why DiA goes wrong.** It adds up three things that its test cannot tell apart: the model, [who is in the test
# set](08_composition.ipynb), and [what the probe's faces are doing](10_probes.ipynb). And it never sees the model's
# [last layer](15_heads.ipynb), which makes the prediction.
#
# **How far this reaches.** We have neither AffectNet nor the paper's tables, so nothing here shows that its numbers are
# wrong. Our models learnt from a few thousand small grey faces, and are less accurate than published ones. For age and race on
# photographs, a model supplied either the groups or the expressions. We planted gaps only in happiness, and for age,
# pseudo-labels do much worse than on average.
#
# ## Is this study's own model biased?
#
# This part is computed by this build, for the model of the study named below.

# %% tags=["setup"]
from fairfer_lib.companion.page import check

run = page.open_study(globals())

# %% [markdown]
# Only group labels can confirm a gap. Here is the audit's conclusion for each attribute, beside the number of gaps
# that DiA alone would report. The conclusion also tests average recall, false positives, single confusions and gaps
# within other attributes. All share one alpha, so it can confirm more gaps, or fewer, than the earlier chapters,
# which tested only each expression's recall.

# %%
audit = run.audit().with_options(controls=False)
by_dia = audit.dia().groupby("attribute")["significant"].sum()
page.keep(findings=by_dia.reset_index())

for each in audit.conclusions:
    print(f"{each['attribute']}: {each['status']}")
    print(f"  gaps confirmed by labels: {len(each['gaps'])}")
    print(f"  gaps reported by DiA: {by_dia[each['attribute']]}")

# %% [markdown]
# ## A checklist for auditors
#
# 1. Check accuracy and the confusion matrix first. A wrong class order spoils everything after it.
# 2. Use the corrected rule, name the {term}`family`, and give {term}`subjects <Subject>` where people repeat.
# 3. With no labels, treat pseudo-labels and DiA as {term}`leads <Lead>` only. Even out the probe's expressions, with
#    labels from another model, and try a second probe.
# 4. Ask what gap your budget can detect. Then label a few hundred faces, drawn at random among each expression's
#    hits and misses, and not only where a lead points ([chapter 16](16_labels.ipynb)).
# 5. Weight each label by the faces that it stands for. Report who is worse off, by how many points, and the interval.
# 6. Where nothing is confirmed, report how large a gap is still possible. Finding nothing [does not prove
#    fairness](../book/ethics.md).
#
# [`fairfer audit` and `fairfer label`](../book/manual/audit.md) do these steps.

# %% [markdown]
# ## Exercises

# %% [markdown] tags=["exercise"]
# ### By hand: a budget for labels
# You want a 95% interval of ±0.05 on one gap, with both rates near 0.8. How many labelled images of that
# expression does each group need? Solve $1.96\sqrt{2p(1-p)/n} = 0.05$.

# %% tags=["answer"]
images = 2 * 0.8 * 0.2 * (1.96 / 0.05) ** 2
check("verdict-budget", images)

# %% [markdown] tags=["solution"]
# That is about a thousand random labels for one comparison. [Chapter 16](16_labels.ipynb) gets more from each.

# %% [markdown] tags=["exercise"]
# ### In code: the status of a gap
# Given whether a gap rests on group labels, and whether it is significant, return `"confirmed"`, `"no gap found"`
# or `"not measured"`.


# %% tags=["answer"]
def status(from_labels, significant):
    if not from_labels:
        return "not measured"
    return "confirmed" if significant else "no gap found"


check("verdict-status", status)

# %% [markdown] tags=["solution"]
# A gap between guessed groups, or in DiA, can be highly significant and still be wrong. It is a lead.
# An audit has a fourth status, `gap not confirmed`, for a gap that faces of unknown group could explain.

# %% [markdown] tags=["exercise"]
# ### Judgement: the report's first line
# A finding survives every control that needs no test labels. What do you write? (a) "The model
# discriminates against this group." (b) "This association is not explained by the probe; the test set's mix
# is unchecked, and labels are needed." (c) "No conclusion is possible."

# %% tags=["answer"]
choice = "b"
check("verdict-line", choice)

# %% [markdown] tags=["solution"]
# Say what was ruled out and what was not. The finding is a good reason to label, and is not yet a measured
# harm.

# %% [raw] tags=["answer-key"]
# verdict-budget:
#   answer: 492
#   hint: Square both sides and solve for n.
#   mistakes: {246: Both groups contribute error., 983: That is the total for both groups.}
# verdict-status:
#   hint: Ask first whether there are labels, and then whether the gap is significant.
#   cases:
#     - {arguments: [true, true], answer: confirmed}
#     - {arguments: [true, false], answer: no gap found}
#     - {arguments: [false, true], answer: not measured}
#     - {arguments: [false, false], answer: not measured}
# verdict-line:
#   answer: b
#   hint: Answer with a letter, and ask which confound is still open.
#   mistakes: {a: No error rate has been measured and the mix is unchecked., c: Several explanations have been ruled out.}
