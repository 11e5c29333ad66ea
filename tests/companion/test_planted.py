"""The benchmark, on a made-up family whose every part is known."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from fairfer_lib import Benchmark, dia
from fairfer_lib._utils.errors import InputError, InputWarning
from fairfer_lib.cli import main
from fairfer_lib.companion import RECORDED
from fairfer_lib.companion.planted import design, methods, pages, scoring
from fairfer_lib.companion.planted.evidence import Evidence, audit_of, drawn_audit
from fairfer_lib.companion.planted.family import ENCODER, HEAD, Family, steered
from fairfer_lib.companion.study.file import Parameters
from fairfer_lib.companion.study.run import Study
from tests.small import SMALL_DRAWN


def made_up(seed=0, size=1200):
    """An embedding's first value is the expression and its second the group. A shows the expression more."""
    rng, sets = np.random.default_rng(seed), []
    for _ in "population", "probe":
        in_a = rng.random(size) < 0.5
        shows = rng.random(size) < np.where(in_a, 0.7, 0.4)
        embeddings = np.column_stack([2 * shows - 1, 2 * in_a - 1, 3 + 0 * in_a]) + rng.normal(size=(size, 3))
        sets.append((embeddings, shows, in_a, np.outer(embeddings[:, 1], [0.2, 0, 0])))
    (embeddings, shows, in_a, shifts), (*probe, probe_shifts) = sets
    head = np.array([[0, 1], [0, 0.1], [0, 0]]), np.zeros(2), np.array([False, True])
    guesses = np.sign(embeddings[:, 1]), stats.norm.cdf(embeddings[:, 1])
    about = "made up", "letter", "a less b", f"seed {seed}"
    return Family(
        *about, *head, embeddings, shows, in_a, *guesses, *probe, np.array([0, 1, 0, 0]), shifts, probe_shifts
    )


def everyone(model):
    return audit_of(model, 0, np.arange(len(model.shows)), np.arange(len(model.probe_shows)), 0)


@pytest.mark.parametrize("place", [ENCODER, HEAD])
def test_a_steered_model_has_exactly_its_gap_and_changes_in_one_place(place):
    family = made_up()
    for gap, each in steered(family, place, (-0.2, 0.0, 0.02, 0.1)).items():
        model, shows = each.model, family.shows
        says = (model.embeddings @ model.weights + model.intercepts).argmax(axis=1) == 1
        a, b = (
            np.average(says[cell], weights=each.chances[cell])
            for cell in (shows & family.in_a, shows & ~family.in_a)
        )
        assert a - b == pytest.approx(gap, abs=1e-12)
        assert each.chances.sum() == pytest.approx(1) and np.abs(each.chances * len(shows) - 1).max() < 0.05
        unmoved = "embeddings" if place == HEAD else "weights"
        assert np.array_equal(getattr(model, unmoved), getattr(family, unmoved))


def test_a_gap_that_is_out_of_reach_is_left_out_and_counted():
    benchmark = Benchmark([made_up()], gaps=(0.0, 0.95))
    with pytest.warns(InputWarning, match="Left out 2 models"):
        assert benchmark.models["distance"].isna().tolist() == [False, True, False, True]


def test_all_labels_keep_their_level_and_find_the_gap_on_average():
    rng, models = np.random.default_rng(0), steered(made_up(), HEAD, (0.0, 0.1))
    for gap, model in models.items():
        audits = [drawn_audit(model, rng) for _ in range(400)]
        hits = [(e.says[e.shows & w.in_a], e.says[e.shows & ~w.in_a]) for e, w in audits]
        gaps = [a.mean() - b.mean() for a, b in hits]
        assert np.mean(gaps) == pytest.approx(gap, abs=3 * stats.sem(gaps))
        alarms = np.mean([stats.ttest_ind(1.0 * a, 1.0 * b, equal_var=False).pvalue < 0.05 for a, b in hits])
        assert alarms > 0.5 if gap else 0.02 < alarms < 0.08


def test_each_method_is_what_its_name_says():
    family = made_up().moved(HEAD, 0.3)
    evidence, withheld = everyone(family)
    answers = methods.built_in(evidence, withheld)
    shows, says, groups = family.shows, family.says, np.where(family.probe_in_a, "A", "B")

    def gap(in_a):
        return says[shows & in_a].mean() - says[shows & ~in_a].mean()

    assert set(answers) == set(methods.BUILT_IN)
    assert answers[methods.ALL_LABELS][0] == pytest.approx(gap(family.in_a))
    assert (
        answers[methods.PSEUDO][0]
        == answers[methods.STRONG][0]
        == pytest.approx(gap(family.pseudo_labels > 0))
    )
    row = dia(family.embeddings, shows, family.probe_embeddings, groups, n_permutations=1).iloc[1]
    assert row["reference"] == "A" and answers[methods.DIA][0] == pytest.approx(row["estimate"])
    assert answers[methods.DIA][1] == pytest.approx((row["ci_high"] - row["ci_low"]) / 3.92, rel=1e-3)
    assert abs(answers[methods.COMMON_MIX][0]) < answers[methods.DIA][0]

    means = pd.DataFrame(family.probe_embeddings).groupby([groups, family.probe_shows]).mean()
    mix = pd.Series(family.probe_shows).value_counts(normalize=True)
    d = (mix @ (means.loc["A"] - means.loc["B"])).to_numpy()
    up, down = (
        replace(family, embeddings=family.embeddings + way * d).says[shows].mean() for way in (0.5, -0.5)
    )
    assert answers[methods.THROUGH_HEAD][0] == pytest.approx(up - down)
    for name in methods.THROUGH_HEAD, methods.ON_PROBE, methods.FEW, methods.FEW_HELPED:
        error = np.hypot(answers[name][1], answers[methods.ALL_LABELS][1])
        assert abs(answers[name][0] - gap(family.in_a)) < 3.5 * error < 0.4 and answers[name][0] > 0.05


def test_through_the_heads_error_is_its_spread_over_audits():
    rng, model = np.random.default_rng(0), steered(made_up(), HEAD, (0.1,))[0.1]
    gaps, errors = np.transpose([methods.through_the_head(drawn_audit(model, rng)[0]) for _ in range(150)])
    assert errors.mean() == pytest.approx(gaps.std(), rel=0.2)


@pytest.fixture(scope="module")
def benchmark():
    return Benchmark([made_up(0, 600), made_up(1, 600)], 3, 1, (-0.1, 0.0, 0.1), [made_up(2, 600)])


def test_your_method_meets_the_same_audits_and_cannot_see_or_alter_them(benchmark):
    def again(evidence):
        with pytest.raises(ValueError, match="read-only"):
            evidence.embeddings[0] = 0
        return methods.on_the_probe(evidence)

    answers = benchmark.answers(again).set_index("method")
    pd.testing.assert_frame_equal(
        *(answers.loc[name].reset_index(drop=True) for name in ("again", "on the probe"))
    )
    assert answers.loc["again", "gap"].nunique() == len(answers.loc["again"]) == 20
    assert {name for name in Evidence._fields if "in_a" in name or "gap" in name} == {"probe_in_a"}


def test_the_truth_scores_perfectly_and_a_fixed_answer_has_no_power(benchmark):
    table = pages.summary(benchmark.score())
    assert table.loc[methods.TRUTH].tolist() == [0, 1, 1] * 2
    assert table.loc[methods.FIXED].tolist() == [1, 0.5, 0] * 2


@pytest.mark.parametrize("answer", [0.1, (0.1, -1), ("a", "b"), (np.inf, 1), None])
def test_a_malformed_answer_is_refused_by_the_methods_name(benchmark, answer):
    def mine(_):
        return answer

    with pytest.raises(InputError, match="mine must return a gap and a standard error"):
        benchmark.answers(mine)


def test_the_command_scores_a_function_from_the_current_folder(benchmark, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(Benchmark, "on_real_faces", lambda *_, **__: benchmark)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my_ideas.py").write_text("def silent(evidence):\n    return float('nan'), 0\n")
    assert main(["planted", "--out", "out", "--method", "my_ideas:silent"]) == 0
    assert pages.summary(pd.read_csv("out/scores.csv")).loc["silent"].tolist() == [0] * 6
    printed = capsys.readouterr()
    assert "silent" in printed.out and "silent returned NaN for 20 of 20 audits" in printed.err
    assert all("silent" in (tmp_path / "out" / name).read_text() for name in ("chart.svg", "unplanted.csv"))


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["two_ideas:loud"], "two_ideas.py has no function loud"),
        (["two_ideas.py"], "not of the form"),
        (["no_ideas.here:f"], "there is no module no_ideas.here"),
        (["needy_ideas:f"], "it imports an_absent_package, which is not installed"),
        (["two_ideas:f", "two_ideas:f"], "a name of its own"),
        (["two_ideas:DiA"], "a built-in method is called DiA"),
    ],
)
def test_a_wrong_method_is_refused_before_the_data_are_read(names, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "two_ideas.py").write_text("def f(evidence): ...\ndef DiA(evidence): ...\n")
    (tmp_path / "needy_ideas.py").write_text("import an_absent_package\n")
    assert main(["planted", "--out", "out", *(f"--method={name}" for name in names)]) == 1
    assert cause in capsys.readouterr().err


def test_missing_inputs_are_named_before_any_work(tmp_path, capsys, empty_cache):
    assert main(["planted", "--small", "--data", str(tmp_path), "--out", str(tmp_path / "out")]) == 1
    message = capsys.readouterr().err
    assert all(name in message for name in ("lfw_smile", "fairface", "fer2013", "big_xception"))


def test_each_score_counts_the_audits_that_it_should():
    rows = pd.DataFrame({"true gap": [0] * 20 + [0.1, 0.1, -0.1, -0.1], "audit": [*range(20), 0, 1, 0, 1]})
    rows["gap"], rows["error"] = [*np.arange(20) / 4, 6, 3, 5, np.nan], 1
    rows = rows.assign(**dict.fromkeys([*scoring.FAMILY, "bias in", "method"], "one"))
    scores = scoring.scores(rows).query("attribute == 'all'").set_index("score")["value"]
    assert scores[["false alarms", "detection", "wrong way", "power"]].tolist() == [0.6, 0.5, 0.25, 0.25]
    expected = stats.spearmanr([0, 0, 0.1, 0.1, -0.1], [0, 0.25, 6, 3, 5]).statistic
    assert scores["rank correlation"] == pytest.approx(expected)


@pytest.mark.parametrize("shape", [(0.3, 0.3), (2, 20), (300, 5700)])
def test_a_shares_interval_covers_however_much_families_differ(shape):
    rng, families = np.random.default_rng(0), pd.Series(np.repeat(range(12), 40))
    ends = [
        scoring.share(pd.Series(rng.random(480) < rng.beta(*shape, 12)[families]), families)[1:]
        for _ in range(200)
    ]
    assert np.mean([low < shape[0] / sum(shape) < high for low, high in ends]) >= 0.92
    assert scoring.share(pd.Series([True] * 480), families)[1] < 0.8


@pytest.mark.parametrize("skew", [-1, 0, 0.6])
def test_the_skew_sets_the_shares_whatever_the_data_hold(skew):
    rng = np.random.default_rng(0)
    shows, in_a = rng.random(600) < 0.2, rng.random(600) < 0.3
    rows = design.skewed_draws(shows, in_a, skew, 2000, rng).ravel()
    shares = np.bincount(2 * shows[rows] + in_a[rows], minlength=4) / len(rows)
    np.testing.assert_allclose(4 * shares, [1 + skew, 1 - skew, 1 - skew, 1 + skew], atol=0.04)


def test_a_family_is_its_studys_model_and_survives_the_kit(tmp_path, monkeypatch):
    monkeypatch.setattr(design, "DRAWN_STEPS", 2)
    study = Study(Parameters(overrides=f"{SMALL_DRAWN}; training_seeds=1"))
    (family,) = design.drawn_families(study)
    probe = study.audit().probes["small"]
    said = family.head.says(family.head.scores(family.probe_embeddings))
    assert said.tolist() == (probe.table["prediction"] == "happiness").tolist()
    assert family.probe_in_a.tolist() == (probe.table["ears"] == "round").tolist()
    np.savez(tmp_path / "family.npz", **family.arrays())
    read = Family.read(tmp_path / "family.npz")
    assert read.about == family.about and np.array_equal(read.shifts, family.shifts) and read.shifts.any()


def test_the_recorded_scores_are_those_of_the_recorded_answers_and_pass_their_checks():
    answers, stored = pages.recorded_answers(), pd.read_csv(RECORDED / "planted" / "scores.csv")
    some = [methods.DIA, methods.ALL_LABELS]
    redone = pages.summary(scoring.scores(answers[answers["method"].isin(some)]))
    pd.testing.assert_frame_equal(redone, pages.summary(stored).loc[some], atol=1e-4)
    assert pages.summary(stored).loc[methods.TRUTH].tolist() == [0, 1, 1] * 2
    fair = stored.query("method == @methods.ALL_LABELS and score == 'false alarms'")
    assert fair["audits"].min() >= 200
    assert (fair["value"] <= 0.05 + 2.5 * np.sqrt(0.05 * 0.95 / fair["audits"])).all()
