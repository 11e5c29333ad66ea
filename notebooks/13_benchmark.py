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
# # A benchmark with known truth
#
# On real faces we never know why a gap is there. On drawn faces we know what we planted, though training
# can add gaps of its own. This chapter turns the three dials separately, and scores each method on what it
# then reports.
#
# **You will learn** where DiA works, where it fails, and which control repairs which failure. **You need**
# the dials of [chapter 1](01_data.ipynb) and the controls of chapters 8 to 10.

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
from itertools import product

import numpy as np
import pandas as pd
from fairfer_lib.book import page
from fairfer_lib.book.checks import check
from fairfer_lib.display import charts
from fairfer_lib.stats import agreement
from fairfer_lib.study import experiments
from fairfer_lib.study.benchmark import at_dials, pools
from fairfer_lib.study.experiments import stack

run = page.open_study(globals())

# %% [markdown]
# ## A fair model and a biased one
#
# Two models learn by one recipe. In the biased model's training set, ears and expressions are tied; in the
# fair model's they are not. That is only an intention, so we confirm it with DEO on a large balanced pool
# of drawn faces.

# %%
if page.has(run, "dials"):
    audits = pools(run)
    truths = {name: pool.deo() for name, pool in audits.items()}
    signed = agreement.towards(
        stack(truths, "model").query("attribute == 'ears'"), "round"
    )
    page.show(
        charts.dots(
            signed,
            "gap",
            "expression",
            series="model",
            title="DEO, round minus pointed ears",
        ),
        f"The ground truth on {len(audits['fair'].test):,} drawn faces",
    )
    for name, truth in truths.items():
        found = truth[truth["significant"]]
        page.say(
            f"The {name} model has {len(found)} significant gaps in {len(truth)} comparisons.",
            "; ".join(charts.comparison_names(found)),
        )

# %% [markdown]
# **What to see.** The fair model deserves its name only if its intervals sit around zero. Any significant
# gap that it does have is treated below as real, and is not counted as a false alarm.
#
# ## One confound at a time
#
# Follow one comparison: happiness, round minus pointed ears. We take it with no confound, then with one mix
# dial at 0.6, and then under that confound's control. The pools are large, so sampling noise is small.

# %%
if page.has(run, "dials"):
    remedies = [
        ("test mix", (0.6, 0), "balanced test set", {"balanced": True}),
        (
            "probe mix",
            (0, 0.6),
            "common mix, true labels",
            {"probe_mix": "common", "probe_labels": "expression"},
        ),
        ("probe mix", (0, 0.6), "common mix", {"probe_mix": "common"}),
        ("probe mix", (0, 0.6), "neutral only", {"probe_mix": "neutral"}),
    ]

    def happiness_gap(pool, dials, **control):
        audit = at_dials(
            pool.with_options(n_permutations=1),
            *dials,
            size=5 * len(pool.test),
            attribute="ears",
        )
        return agreement.all_pairs(audit.dia(**control)).get(
            ("ears", "happiness", "round", "pointed"), np.nan
        )

    rows = []
    for (name, pool), (confound, dials, label, control) in product(
        audits.items(), remedies
    ):
        clean, clean_controlled = (
            happiness_gap(pool, (0, 0)),
            happiness_gap(pool, (0, 0), **control),
        )
        shift = happiness_gap(pool, dials) - clean
        left = happiness_gap(pool, dials, **control) - clean_controlled
        rows.append(
            [
                name,
                clean,
                confound,
                shift,
                label,
                1 - left / shift,
                clean_controlled - clean,
            ]
        )
    page.table(
        pd.DataFrame(
            rows,
            columns=[
                "model",
                "DiA, no confound",
                "confound",
                "shift",
                "control",
                "share of shift removed",
                "side effect",
            ],
        )
    )

# %% [markdown]
# **What to see.** Compare each shift with the difference between the two models' DiA, which is the signal
# that we want. "Side effect" is what the control does to DiA when there is no confound to remove: for the
# biased model, a negative value is real bias lost.
# Where a shift is near zero, the share of it that is removed means little.
#
# ## All dials together
#
# Now we sample audits of a realistic size, at each crossing of the two models with three settings of each
# mix dial, and look at ears. A negative dial opposes the planted bias.
#
# - **False alarm:** an audit of the fair model has a finding where the pool has no significant gap.
# - **Detection:** a true gap of the biased model is significant and points the right way.
# - **Wrong way:** a true gap is significant and points the other way.
# - **Sign:** a true gap points the right way, significant or not.
# - **Error:** the mean distance between the method's validated value and the pool's DEO, for the biased
#   model.

# %%
if page.has(run, "dials"):
    REPEATS, SIZE = 10, 1400
    options = {
        "DiA": {},
        "DiA, balanced": {"balanced": True},
        "DiA, centred": {"centred": True},
        "DiA, common mix": {"probe_mix": "common"},
        "DiA, neutral only": {"probe_mix": "neutral"},
        "DiA, balanced + common mix": {"balanced": True, "probe_mix": "common"},
    }
    rng, rows = np.random.default_rng(seed), []
    for name, test_mix, probe_mix, _ in product(
        audits, (-0.6, 0, 0.6), (-0.6, 0, 0.6), range(REPEATS)
    ):
        audit = at_dials(
            audits[name].with_options(
                n_permutations=experiments.enough_shuffles(alpha)
            ),
            test_mix,
            probe_mix,
            SIZE,
            "ears",
            rng,
        )
        truth = truths[name].query("attribute == 'ears'").reset_index(drop=True)
        tables = {method: audit.dia(**control) for method, control in options.items()}
        if "pseudo ears" in audit.test.table:
            tables["pseudo-label DEO"] = audit.deo(
                {"ears": audit.test.table["pseudo ears"]}
            )
        tables["always no bias"] = agreement.no_bias(truth)
        for method, table in tables.items():
            # With two groups every table has one row for each expression, in the same order.
            direction, real = (
                np.where(table["reference"] == truth["reference"], 1, -1),
                truth["significant"],
            )
            if name == "fair":
                scores = {"false alarms": float((table["significant"] & ~real).any())}
            else:
                scores = {
                    "detection": (direction * table["validated"] > 0)[real].mean(),
                    "wrong way": (direction * table["validated"] < 0)[real].mean(),
                    "sign": (direction * table["estimate"] > 0)[real].mean(),
                    "error": (direction * table["validated"] - truth["estimate"])
                    .abs()
                    .mean(),
                }
            rows.append(
                {
                    "method": method,
                    "test mix": test_mix,
                    "probe mix": probe_mix,
                    **scores,
                }
            )
    results = pd.DataFrame(rows)
    results["dials"] = np.select(
        [
            (results["test mix"] == 0) & (results["probe mix"] == 0),
            results["probe mix"] == 0,
            results["test mix"] == 0,
        ],
        ["no confound", "test mix", "probe mix"],
        "both",
    )
    for score, description in {
        "false alarms": "False alarms on the fair model (lower is better)",
        "detection": "Detection of the biased model's true gaps (higher is better)",
    }.items():
        grid = (
            results.groupby(["method", "dials"], sort=False)[score]
            .mean()
            .unstack(sort=False)[["no confound", "test mix", "probe mix", "both"]]
        )
        page.show(
            charts.heatmap(grid.rename_axis(index=None, columns="confound")),
            description,
        )
    page.table(
        results.groupby("method", sort=False)[
            ["false alarms", "detection", "wrong way", "sign", "error"]
        ]
        .mean()
        .reset_index()
    )
    page.table(
        results.groupby(["method", "test mix", "probe mix"], sort=False)
        .mean(numeric_only=True)
        .reset_index(),
        folded="Every setting of the dials",
    )

# %% [markdown]
# **What to see.** The first column has no confound, and is where the case *for* DiA is made. The others
# show which confound breaks it and which row repairs it. A useful method is low in the first chart and high
# in the second; silence manages only the first.

# %% tags=["hide-input"]
if page.has(run, "dials"):
    plain = (
        results[results["method"] == "DiA"]
        .groupby("dials")[["false alarms", "detection"]]
        .mean()
    )
    for dials, label in {
        "no confound": "With no confound",
        "test mix": "With a skewed test set",
        "probe mix": "With a skewed probe",
    }.items():
        detection = plain.loc[dials, "detection"]
        page.say(
            f"{label}, plain DiA raises a false alarm in {plain.loc[dials, 'false alarms']:.0%} of audits",
            f"and detects {detection:.0%} of true gaps."
            if pd.notna(detection)
            else "and has no true gap to detect.",
        )
    if "pseudo ears" in audits["biased"].test.table:
        rival = results.query(
            "method == 'pseudo-label DEO' and dials == 'no confound'"
        )["detection"].mean()
        if pd.notna(rival):
            page.say(
                f"With no confound, pseudo-label DEO detects {rival:.0%} of true gaps."
            )
    page.say(
        "These rates are rough.",
        f"""Detection rests on {truths["biased"].query("attribute == 'ears'")["significant"].sum()} true gaps. """
        f"Each setting has {REPEATS} audits of {SIZE:,} test and {SIZE:,} probe faces, with one pair of models and one way of planting bias.",
    )

# %% [markdown]
# ## Exercises

# %% [markdown] tags=["exercise"]
# ### By hand: trusting an alarm
# Of 100 models, 20 are biased. A method detects 90% of those, and raises a false alarm for 30% of the fair
# ones. What share of its alarms are true?

# %% tags=["answer"]
share = 18 / (18 + 24)
check("benchmark-trust", share)

# %% [markdown] tags=["solution"]
# There are 18 true alarms and 24 false ones. High detection is worth little until false alarms are under
# control.

# %% [markdown] tags=["exercise"]
# ### In code: what a control removes
# Given DiA without and with a confound, and the same two values under a control, return the share of the
# confound's shift that the control removes.


# %% tags=["answer"]
def share_removed(clean, confounded, clean_controlled, confounded_controlled):
    return 1 - (confounded_controlled - clean_controlled) / (confounded - clean)


check("benchmark-removed", share_removed)

# %% [markdown] tags=["solution"]
# Compare controlled with controlled. Otherwise real bias that the control erases would be counted as a
# success.

# %% [markdown] tags=["exercise"]
# ### Judgement: from drawings to people
# Suppose that a control removes 95% of a confound on drawn faces. What carries over to real ones? (a) The
# 95%. (b) Nothing. (c) The mechanism, at a size that has to be measured again.

# %% tags=["answer"]
choice = "c"
check("benchmark-transfer", choice)

# %% [markdown] tags=["solution"]
# The algebra holds for any embeddings. The size depends on how well expressions can be labelled, and real
# smiles come in degrees that seven classes do not capture.
