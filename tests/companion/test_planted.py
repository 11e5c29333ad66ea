from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from fairfer_lib.companion.planted.networks import Networks, Outputs, TunableNetwork
from scipy import stats

from fairfer_lib.cli import main
from fairfer_lib.companion.planted import design, experiment, methods, pages, population, scoring
from fairfer_lib.companion.study.drawn import drawn_set
from fairfer_lib.models.spec import Input, ModelSpec
from fairfer_lib.models.training import variants

PAIR = "a", "b"


def network(architecture):
    return ModelSpec(architecture=architecture, seed=0, classes=(), input=Input(size=32))


def case_of(faces, probe=None):
    return design.Scenario("made up", "letter", faces, probe, "glee", {}, PAIR)


@pytest.mark.parametrize("skew", [-1, 0, 0.6])
def test_the_skew_sets_the_shares_whatever_the_data_hold(skew):
    rng = np.random.default_rng(0)
    faces = pd.DataFrame({"expression": rng.choice(["glee", "calm"], 600, p=[0.2, 0.8])})
    faces["group"] = rng.choice([*"abc"], 600, p=[0.1, 0.6, 0.3])
    drawn = faces.iloc[population.skewed_draws(faces, case_of(faces), skew, 2000, rng).ravel()]
    shares = pd.crosstab(drawn["expression"].values, drawn["group"].values, normalize=True)
    np.testing.assert_allclose(6 * shares, [[1 - skew, 1 + skew, 1], [1 + skew, 1 - skew, 1]], atol=0.04)


def test_a_split_keeps_subjects_whole_and_halves_them():
    rng = np.random.default_rng(0)
    faces = pd.DataFrame({"subject": rng.integers(40, size=400).astype(str)})
    by_subject = pd.Series(population.held_out(faces, rng)).groupby(faces["subject"]).mean()
    assert by_subject.value_counts().to_dict() == {0: 20, 1: 20}


def linear_model(rng, lean, size=300):
    """An embedding's first value is glee and its second the group, to which the head gives ``lean``."""
    head, tables, outputs = np.array([[0, 0], [1, lean]]), [], []
    for _ in "test", "probe":
        in_a = rng.random(size) < 0.5
        glee = rng.random(size) < np.where(in_a, 0.7, 0.4)
        embeddings = np.column_stack([2 * glee - 1, 2 * in_a - 1]) + rng.normal(size=(size, 2))
        outputs.append(Outputs(embeddings, embeddings @ head.T))
        tables.append(
            pd.DataFrame({"expression": np.where(glee, "glee", "calm"), "group": np.where(in_a, *PAIR)})
        )
    return population.Model({}, case_of(*tables), tables[0], *outputs, np.array(["calm", "glee"]), 0), head


def through_the_head(model):
    return methods.through_the_head(model, model.case.probe, PAIR).set_index("expression").loc["glee"]


def test_through_the_head_is_the_recall_of_embeddings_that_are_really_moved():
    model, head = linear_model(np.random.default_rng(0), 0.4)
    probe = model.case.probe
    means = pd.DataFrame(model.probe.embeddings).groupby([probe["group"], probe["expression"]]).mean()
    d = (probe["expression"].value_counts(normalize=True) @ (means.loc["a"] - means.loc["b"])).to_numpy()
    glee = model.test.embeddings[model.faces["expression"] == "glee"]
    up, down = (((glee + way * d) @ head.T).argmax(axis=1).mean() for way in (0.5, -0.5))
    assert through_the_head(model)["gap"] == pytest.approx(up - down) and up - down > 0.1


@pytest.mark.parametrize("lean", [0, 0.3])
def test_its_interval_covers_although_one_group_shows_more_glee(lean):
    rng = np.random.default_rng(1)
    # Seven in eleven gleeful faces are of a, and each score moves by the lean.
    recalls = stats.norm.cdf((1 + lean * np.array([[2, 0], [0, -2]])) / np.hypot(1, lean)) @ [7 / 11, 4 / 11]
    truth = recalls[0] - recalls[1]
    rows = pd.DataFrame(through_the_head(linear_model(rng, lean)[0]) for _ in range(60))
    assert np.mean((rows["ci_low"] <= truth) & (truth <= rows["ci_high"])) >= 0.85
    assert rows["significant"].mean() > 0.7 if lean else rows["significant"].mean() < 0.1


@pytest.fixture
def toy():
    """The attribute shows plainly and the expression is arbitrary, so training learns only the short cut."""
    letters = {"sky": "a", "lilac": "a", "lime": "b", "mint": "b"}
    faces, probe = (
        table.assign(expression=np.where(table.index % 2, "glee", "calm"), group=table["coat"].map(letters))
        for table in (drawn_set("planted", 300).table, drawn_set("probe", 150).table)
    )
    labels = {"tiny": np.where(probe.index % 2, "happy", "sad")}
    case = replace(case_of(faces, probe.assign(letter=probe["group"])), probe_labels=labels)
    tiny = TunableNetwork(network("test_convnext"), 2, 60)
    return design.Design(Networks([faces, probe]), [case], {"tiny": tiny}, tiny, 1, (-1.0, 1.0), weaker=(3,))


def test_the_planted_sign_is_recovered_recorded_and_resumed(toy, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(experiment, "real_design", lambda *_: toy)
    assert main(["planted", "--data", str(tmp_path), "--out", str(tmp_path / "planted")]) == 0
    record = experiment.read_record(tmp_path / "planted")
    gaps = record.answers.pivot(index="method", columns=["skew", "planted in"], values="gap")
    for method in methods.TRUTH, methods.PSEUDO, methods.ON_PROBE, methods.THROUGH_HEAD:
        assert (gaps[-1].loc[method] < -0.05).all() and (gaps[1].loc[method] > 0.05).all()
    # The budget covers every held-out face here, so a few labels are all of them.
    np.testing.assert_allclose(gaps.loc[methods.FEW], gaps.loc[methods.TRUTH], atol=1e-3)
    assert pages.worded(record.scores, intervals=False).loc[methods.FEW, "detection"] == "4 of 4"
    paper = scoring.paper_scores(record.paper)
    assert list(paper.loc[methods.TRUTH, ["reference found", "L1"]]) == [1, 0]
    assert paper.loc[methods.PSEUDO, "L1"] < paper.loc[methods.PSEUDO, "L1 of no bias"] / 2
    assert "Left out: bias planted by age and race" in capsys.readouterr().out
    assert methods.FEW in (tmp_path / "planted" / "chart.svg").read_text()

    monkeypatch.delattr(variants, "Variants")
    again = replace(toy, networks=Networks([toy.planted[0].probe, toy.planted[0].faces]))
    model = population.train(again, *population.planted(again)[0])
    recalls = (
        (model.predictions == model.faces["expression"])
        .groupby([model.faces["expression"], model.faces["group"]])
        .mean()
    )
    assert recalls["glee", "a"] - recalls["glee", "b"] == pytest.approx(
        gaps[-1, "encoder"][methods.TRUTH], abs=1e-3
    )


def test_missing_inputs_are_named_with_the_command_that_gets_them(tmp_path, capsys):
    (tmp_path / "fairface").mkdir()
    assert main(["planted", "--data", str(tmp_path), "--out", str(tmp_path / "out")]) == 1
    assert "fairfer get lfw_smile mini-xception big-xception" in capsys.readouterr().err
    assert main(["planted", "--splits", "0", "--out", str(tmp_path / "out")]) == 1
    assert "--splits must be 1 or more" in capsys.readouterr().err and not (tmp_path / "out").exists()


def scored(**columns):
    rows = pd.DataFrame(dict.fromkeys([*scoring.FAMILY, "method"], "one") | columns)
    return scoring.score(rows.rename(columns=lambda name: name.replace("_", " "))).set_index("score")


def test_each_score_counts_the_models_that_it_should():
    true_gap, gap = [-0.3, -0.2, 0.2, 0.3, 0.01, -0.02, 0.04, 0.1], [-4, 2, 1, 8, 3, -1, 5, 6]
    decisions = {"true_finding": [1, 1, 1, 1, 0, 0, 0, 0], "significant": [1, 1, 0, 1, 1, 0, 0, 1]}
    scores = scored(true_gap=true_gap, gap=gap, encoder=[*"aaaabbbb"], **decisions)
    whole, *halves = (stats.spearmanr(true_gap[at], gap[at]).statistic for at in np.s_[:, :4, 4:])
    assert list(scores["value"]) == pytest.approx([whole, np.mean(halves), 3 / 4, 2 / 4, 1 / 4, 1 / 3])
    assert list(scores["of"]) == [8, 8, 4, 4, 4, 3]
    untested = scored(true_gap=true_gap, gap=gap, **decisions | {"significant": np.nan})
    assert list(untested["value"].notna()) == [True, True, True, False, False, False]


@pytest.mark.parametrize("correlation", [0, 0.9])
def test_the_interval_of_a_rank_correlation_covers(correlation):
    rng, truth = np.random.default_rng(0), 6 / np.pi * np.arcsin(correlation / 2)
    draws = rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], (100, 35))
    one_family = pd.Series([0] * 35)
    ends = [
        scoring.rank_correlation(pd.DataFrame(each, columns=["gap", "true gap"]), one_family)
        for each in draws
    ]
    assert np.mean([low < truth < high for _, low, high in ends]) >= 0.9
