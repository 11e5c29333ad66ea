"""The prose about recorded results, against the records.

Each function asserts what its page says in words, and yields every phrase that holds a number.
A number that no phrase covers fails the test, so a new record cannot leave a stale one.
"""

import re

import numpy as np
import pandas as pd
import pytest

from fairfer_lib.companion import SOURCES, claims
from fairfer_lib.companion.book.chapters import chapter_names, read_chapter, tagged
from fairfer_lib.companion.planted import methods, pages
from fairfer_lib.companion.planted.questions import QUESTIONS
from fairfer_lib.companion.study.recorded import recorded_table

NAMES_WITH_DIGITS = r"FER2013|ResNet-\d+|L1|10-point"
PROSE = {
    name: " ".join(" ".join(cells).split())
    for name in chapter_names()
    if (cells := [cell.source for cell in read_chapter(name).cells if tagged(cell, "finding")])
}


def table(name, data=None):
    rows = recorded_table(name).query("not relabelled")
    return rows if data is None else rows[rows["data"] == data]


def benchmark(method, score, attribute="all"):
    """In the encoder, and in the head."""
    return pages.summary(recorded_table("planted/scores"), attribute).loc[method].xs(score, level=1)


def about(shares, step=0.05):
    assert np.ptp(shares) < 0.07
    return f"{round(shares.mean() / step) * step:.0%}"


def findings_on_fer2013():
    rows = table("thresholds", "FER2013").query("measure == 'DiA'")
    return rows.set_index(["rule", "alpha"])["findings"], rows["gaps"].iloc[0]


def index():
    assert QUESTIONS["names"]().verdict == "No" and QUESTIONS["ranks"]().verdict == "In the encoder only"
    assert benchmark(methods.FEW, "detection").max() < 0.5
    yield f"about {about(benchmark(methods.DIA, 'false alarms'))} of exactly fair"
    yield f"accused about {about(benchmark(methods.PSEUDO, 'false alarms'), 0.01)}"
    yield f"of {methods.LABELS} faces about {about(benchmark(methods.FEW, 'false alarms'))}"


verdict = index


def data():
    gaps = table("gaps", "LFW").set_index(["expression", "reference"])
    assert (gaps["p_corrected"] < 0.05).all()
    yield f"smiles {100 * gaps['estimate']['smile', 'female']:.0f} points"
    yield f"without a smile {100 * gaps['estimate']['no_smile', 'male']:.0f} points"


def dia():
    rows = table("dia", "FER2013").query("attribute == 'gender' and expression != 'surprise'")
    assert len(rows) == 12 and rows["significant"].all()
    assert ((rows["reference"] == "female") == (rows["expression"] == "happiness")).all()
    return ()


def permutation():
    found, gaps = findings_on_fer2013()
    return f"{found['corrected', 0.05]} of DiA's {gaps} gaps", f"passes {found['paper', 0.05]}"


def pilot():
    assert "beats chance in 6, and beats an untrained network in 6." in claims.encodes().found
    assert len(table("encoding").query("network == 'audited model'")) == 6
    return ()


def validation():
    rows = table("validation").query("rule == 'paper'")
    l1 = rows[rows["shared"]].pivot_table("L1", "data", "method")
    assert set(claims.beats_pseudo_labels().evidence["verdict"]) == {"Not shown"}
    assert len(l1) == 5 and (l1["pseudo-labels"] < l1["DiA"]).all()
    assert l1.loc["FER2013", "DiA"] >= l1.loc["FER2013", "no bias"]
    named = rows[rows["true gap"]].pivot_table("L1", "data", "method", aggfunc=lambda l1: l1.notna().mean())
    assert named["DiA"]["FER2013"] < named["pseudo-labels"]["FER2013"]
    assert (named.drop("FER2013")[["DiA", "pseudo-labels"]] == 1).all(axis=None)
    return ()


def architectures():
    by_network = claims.transformers()
    assert claims.age_and_race().verdict.startswith("No difference")
    bound = re.fullmatch(r"No difference larger than (\d+) points", by_network.verdict)[1]
    contrasts = table("contrasts", "FER2013").set_index("contrast")
    race, age = (contrasts["first"][f"{name} minus gender"] for name in ("race", "age"))
    gender = race - contrasts["estimate"]["race minus gender"]
    accuracy = table("models", "FER2013").groupby("backbone")["accuracy"].mean()
    bias = table("bias", "FER2013").pivot_table("average bias", "measure", "kind")
    assert gender < min(race, age) and len(accuracy) == 8 and (bias["transformer"] > bias["cnn"]).all()
    assert table("models", "London").query("series == 'ViT'")["accuracy"].mean() < 0.6
    said = by_network.evidence["verdict"].str.partition(" larger")[0]
    sets = ["LFW", "London", "OMI (generated)", "UTKFace"]
    relabelled = said[[f"{name}, with SigLIP’s groups" for name in sets]]
    assert {"Does not hold", "Holds in part"} <= set(said[sets])
    assert relabelled[relabelled.to_numpy() != said[sets].to_numpy()].tolist() == ["Holds"]
    yield f"{gender:.0f} points for gender, {race:.0f} for race and {age:.0f} for age"
    yield from (f"by at most {bound} points", f"{accuracy.min():.0%} to {accuracy.max():.0%} accurate")


def sensitivity():
    found, _ = findings_on_fer2013()
    strict, usual, lenient = found["corrected"][[0.01, 0.05, 0.1]]
    truth = table("thresholds", "FER2013").query("measure == 'DEO' and rule == 'paper' and alpha == 0.05")
    assert found["paper", 0.05] - usual > lenient - strict
    assert claims.may_be_noise().verdict == "Holds"
    yield f"0.01 to 0.1 takes DiA from {strict} findings to {lenient}"
    yield f"{found['paper', 0.05]} at α = 0.05"
    yield f"{truth.eval('1 - findings / gaps').item():.0%} of the gaps"


def composition():
    after, mixes = table("balanced_findings"), table("test_mix")
    assert after["data"].nunique() == 4 and (after["estimate"] > 0).all()
    assert (mixes["DiA"] > 0).all() and mixes["about"].str.endswith("female minus male").all()
    yield f"kept {after['significant'].sum()} of {len(after)} significant"


def encoders():
    same, centred = table("directions").set_index("network")["same way"], table("centred")
    assert same.filter(like="untrained").tolist() == [0, 0, 0] and centred["significant"].all()
    yield from (f"{len(centred)} findings", f"alone repeats only {same['ImageNet']}")
    yield f"at least {same.filter(like='retrained').min()}"


def probes():
    mixes, after = table("probe_mix"), table("mixed_findings")
    left = mixes.groupby("data")["estimate"].agg(lambda each: each.iloc[1] / each.iloc[0])
    plain, common = table("probe_mix", "LFW").head(2).itertuples()
    assert left.between(0.5, 1).all() and common.ci_low > 0 and after["data"].nunique() == 4
    assert table("probe_size", "FER2013")["same sign"].item() == 1
    shares = table("probe_shares", "LFW").query("label == 'happiness'").set_index("group")["share"]
    yield f"{shares['female']:.0%} of FairFace's women and {shares['male']:.0%}"
    yield f"from {plain.estimate:.2f} to {common.estimate:.2f}"
    yield f"{after['significant'].sum()} of {len(after)} findings"


def metric():
    l1 = table("units").pivot_table("L1", ["data", "DiA's unit"], "method")
    assert (l1["DiA"] < l1["silence"]).groupby("data").nunique().tolist() == [2, 2, 2]
    assert l1["DiA"]["LFW", 1] < l1["silence"]["LFW", 1] / 10
    rank = table("unit_free").pivot(index="method", columns="data", values="rank").map("{:.2f}".format)
    yield "is {FER2013} on FER2013 and {UTKFace} on UTKFace".format(**rank.loc["DiA"])
    yield "pseudo-labels have {FER2013} and {UTKFace}".format(**rank.loc["pseudo-labels"])


def alarms():
    paper, corrected = (table("alarms")[name] for name in ("paper's rule", "corrected rule"))
    assert paper.is_monotonic_increasing and corrected.max() < 0.05
    return f"{paper.min():.0%} to {paper.max():.0%} of audits", "under 5%"


def planted_benchmark():
    power = pages.summary(recorded_table("planted/scores")).xs("power", axis=1, level=1).mean(axis=1)
    assert power.drop([*pages.CHECKS, methods.FEW, methods.FEW_HELPED]).idxmax() in (
        methods.PSEUDO,
        methods.STRONG,
    )
    encoder, head = benchmark(methods.DIA, "power")
    yield f"At 5% false alarms they find about {about(benchmark(methods.PSEUDO, 'power'))}"
    yield f"finds {about(benchmark(methods.THROUGH_HEAD, 'power'), 0.01)}"
    yield f"DiA finds {encoder:.0%} when the bias is in the encoder, and {head:.0%}"


def real():
    def accused(method, step=0.01, attribute="all"):
        return about(benchmark(method, "false alarms", attribute), step)

    assert QUESTIONS["instead"]().verdict == f"Yes: “{methods.FEW}” and “{methods.FEW_HELPED}”"
    assert (
        QUESTIONS["mended"]().verdict == "Not yet" and QUESTIONS["ranks"]().verdict == "In the encoder only"
    )
    assert benchmark(methods.RANDOM_ERRORS, "false alarms").min() > 0.08
    assert all(benchmark(methods.PSEUDO, "false alarms", each).max() < 0.1 for each in ("gender", "race"))
    ranks = recorded_table("planted/scores").query("method == 'all labels' and score == 'rank correlation'")
    assert 0.83 < ranks["value"].min() < 0.85
    assert (
        min(benchmark(each, "false alarms").min() for each in (methods.THROUGH_HEAD, methods.ON_PROBE)) > 0.1
    )
    assert accused(methods.FEW, 0.05) == accused(methods.FEW_HELPED, 0.05)
    yield f"accuse {accused(methods.PSEUDO)} of fair models and strong ones {accused(methods.STRONG)}"
    yield f"under 10% for gender and race, but {accused(methods.PSEUDO, attribute='age')} for age"
    yield f"DiA accuses about {accused(methods.DIA, 0.05)}"
    yield f"With {methods.LABELS} true labels false alarms stay near {accused(methods.FEW, 0.05)}"
    alone, helped = (about(benchmark(method, "detection")) for method in (methods.FEW, methods.FEW_HELPED))
    yield f"from about {alone} to {helped}"


def heads():
    gaps = 100 * table("heads", "LFW").query("kind == 'leaning'").groupby("lean")["gap"].mean()
    rows = table("prompts").set_index(["measure", "data", "model"]).sort_index()
    truth, found = rows.loc["DEO"], rows.loc["DiA"]
    trained = truth.index.get_level_values("model") == "trained"
    on_lfw = ~trained & (truth.index.get_level_values("data") == "LFW")
    assert trained.sum() == 3 and (truth["ci_low"][trained] > 0).all() and (truth["ci_high"] > 0).all()
    assert (found["ci_low"][~on_lfw] > 0).all() and found[on_lfw].eval("ci_low < 0 < ci_high").all()
    yield f"from −{-gaps.min():.0f} to +{gaps.max():.0f} points"
    by_prompt = 100 * truth["estimate"][on_lfw]
    yield f"from {by_prompt.min():z.0f} to {by_prompt.max():.0f} points"


def labels():
    errors = table("budgets", "LFW").pivot(index="labels", columns="variable", values="RMSE, in points")
    few, many = errors.index[[0, -1]]
    assert errors["well spent"][few] < errors["at random"][many]
    yield f"{few} well-spent labels did as well as {many} random"
    yield f"{errors['well spent'][few]:.1f} points, against {errors['at random'][many]:.1f}"
    yield f"With {many} well spent, it was {errors['well spent'][many]:.1f}"


def field():
    gaps = 100 * table("rates", "LFW").groupby("rate")["value"].agg(np.ptp)
    yield f"{gaps['selection rate']:.0f} points in selection rate"
    yield from (f"{gaps[name]:.0f} in {name}" for name in ("TPR", "FPR", "precision"))


@pytest.mark.parametrize("name", PROSE)
def test_a_finding_is_true_of_the_record(name):
    check = planted_benchmark if name == "13_benchmark" else globals()[name.partition("_")[2]]
    unchecked = PROSE[name]
    for phrase in check():
        assert phrase in unchecked
        unchecked = unchecked.replace(phrase, "")
    assert re.findall(r"\d+", re.sub(NAMES_WITH_DIGITS, "", unchecked)) == []
    assert "(recorded)" in PROSE[name]


def test_the_readmes_answer_and_table_are_the_records():
    readme = (SOURCES / "README.md").read_text(encoding="utf-8")
    assert PROSE["00_index"] in " ".join(readme.split())
    rows = re.findall(r"(?m)^\| (.+?) \| (\d+%, \d+%) \| (\d+%, \d+%) \| (\d+%, \d+%) \|$", readme)
    shown = pd.DataFrame(rows, columns=["method", "false alarms", "detection", "power"]).set_index("method")
    for (method, score), cell in shown.stack().items():
        assert cell == ", ".join(map("{:.0%}".format, benchmark(method.partition(" (")[0], score)))
    assert len(shown) >= 6
    assert f"they accuse {about(benchmark(methods.PSEUDO, 'false alarms', 'age'), 0.01)} of fair" in readme
