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
# # Can you see a model's bias without knowing who is in the test set?
#
# Software that reads facial expressions can work better for one gender, age or race than for another. Checking
# that takes test faces labelled by group, which few people have. A 2025 paper on fairness in machine learning, by
# [Lian and Celiktutan](../book/references.md), proposes a way to do without them: **differential
# association**, or DiA. This book rebuilds it and tests it.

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

# %% [markdown] tags=["finding"]
# **Not reliably with the paper's measure, DiA.** In our runs on photographs (recorded) it accused about 60% of
# exactly fair models, and it could not see a bias in a model's last layer. Having a second network guess each face's
# group accused about 12%, and looking up the true groups of 100 faces about 5%, though so few labels miss most small
# gaps.

# %% tags=["hide-input"]
from fairfer_lib.companion import page
from fairfer_lib.companion.page import drawn_set, planted

chart = planted.against_truth(planted.recorded_answers())
page.show(chart, f"Real faces (recorded). {planted.CAPTION}")

# %% [markdown]
# We steered expression models to known gaps, and asked four methods to find them in photographs. A gap is how many
# points more often a model recognises happiness in one group than in another. The bias lies in the model's *encoder*,
# which turns a face into a vector, or in its *head*, which turns that into a prediction. *Through the head* is our
# attempt to mend DiA. *Pseudo-labels* are the groups that the second network guesses. The last method
# looks up the true groups of a few.
#
# These results are *recorded*: saved from an earlier run of `fairfer planted`. [Chapter 14](14_real.ipynb) has them in full, and
# shows that pseudo-labels do worse for age. Only the models'
# last stages were trained, and for age and race the expressions are {term}`model-labelled`. **We have not reproduced
# the paper's own results**, whose data, AffectNet, needs a signed agreement. We are not its authors.
#
# ## Where to start
#
# - **To read it,** see the [verdict](18_verdict.ipynb), a line for each of the paper's six claims. Or follow
#   the argument from [chapter 1](01_data.ipynb).
# - **To audit a model of your own,** use [one command](../book/manual/audit.md), after reading [limits and
#   ethics](../book/ethics.md).
# - **To teach it,** see the [instructors' page](../book/instructors.md), which has lesson plans, and give students
#   [the kit](../book/kit.md).
#
# ## The method on trial
#
# DiA looks inside the model. It needs a second set of faces, the **probe**, which has group labels and is not
# the test set.
#
# <div class="fairfer-flow">
# <div><strong>Test faces</strong> labelled happy, sad, ...</div>
# <div><strong>Probe faces</strong> labelled group A, group B, ...</div>
# <span>↓</span><span>↓</span>
# <div class="both"><strong>The frozen model</strong> turns each face into a vector, its embedding</div>
# <span>↓</span><span>↓</span>
# <div><strong>The mean happy face</strong></div>
# <div><strong>The mean face of A, and of B</strong></div>
# <span>↓</span><span>↓</span>
# <div class="both result"><strong>DiA</strong> How much nearer is "happy" to A than to B?</div>
# </div>
#
# The paper's reviewers doubt that this measures the model, and not the two sets of faces. This book runs the paper's
# experiments and the reviewers' controls. By default it runs them on drawn creatures, whose ears, coats and
# crests stand in for demographic groups, so that the truth is known and nobody's face is published.

# %% tags=["hide-input"]
creatures = drawn_set("landing", 120).table
page.faces(
    creatures[creatures["expression"].str.contains("happ|sad|ang")], "expression"
)

# %% [markdown]
# Every chapter is a notebook. Unless it is marked as recorded, every number was computed when this copy
# was built, from a simulation or from these faces:

# %% tags=["setup"]
run = page.open_study(globals())
