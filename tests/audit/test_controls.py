"""The controls, against their literal definitions."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy.stats import permutation_test
from sklearn.metrics.pairwise import cosine_similarity

from benchmarks.designs import World
from fairfer_lib import Audit
from fairfer_lib.audit.measures.controls import CONTROLS, Control
from fairfer_lib.audit.stats import agreement
from fairfer_lib.data.manifest import EmbeddingTable

SHOWN = ["fear", "happiness", "neutral"]


def faces(rng, size, n_groups=3, tie=0.0):
    """Embeddings that hold the expression; ``tie`` makes group a happier."""
    groups = rng.choice(list("abcde")[:n_groups], size, p=rng.dirichlet([9] * n_groups))
    shown = np.where((groups == "a") & (rng.random(size) < tie), 1, rng.integers(3, size=size))
    labels = {"coat": groups, "expression": np.take(SHOWN, shown), "prediction": np.take(SHOWN, shown)}
    return EmbeddingTable(
        pd.DataFrame(labels), embeddings=2 * np.eye(6)[shown] + rng.normal(0.3, 1, (size, 6))
    )


def audit_of(seed, size=150, n_groups=3, tie=0.0, shuffles=1):
    rng = np.random.default_rng(seed)
    test, probe = faces(rng, size, n_groups), faces(rng, size, n_groups, tie)
    return Audit(test, probe, n_permutations=shuffles)


def mean_cosine(audit, test, probe):
    sets = ((audit.test, test), (audit.probes["probe"], probe))
    return cosine_similarity(*(images.embeddings[images.table.eval(query)] for images, query in sets)).mean()


@pytest.mark.parametrize("control", ["balanced", "common_mix", "neutral_only", "centred"])
def test_each_control_equals_its_definition(control):
    audit = audit_of(1, tie=0.4)
    pooled = audit.probes["probe"].table["prediction"].value_counts(normalize=True)

    def level(expression, group):
        test, probe = f"expression == '{expression}'", f"coat == '{group}'"
        if control == "balanced":
            return np.mean([mean_cosine(audit, f"{test} and coat == '{each}'", probe) for each in "abc"])
        if control == "centred":
            overall = np.mean([mean_cosine(audit, f"expression == '{each}'", probe) for each in SHOWN])
            return mean_cosine(audit, test, probe) - overall
        mix = pooled if control == "common_mix" else {"neutral": 1}
        return sum(
            share * mean_cosine(audit, test, f"{probe} and prediction == '{name}'")
            for name, share in mix.items()
        )

    for row in audit.dia(control).itertuples():
        assert row.estimate == pytest.approx(
            level(row.expression, row.reference) - level(row.expression, row.group)
        )


def test_the_common_mix_keeps_its_level_under_a_probe_confound():
    audits = [audit_of(seed, size=400, tie=0.5, shuffles=59) for seed in range(150)]
    assert np.mean([audit.dia()["significant"].any() for audit in audits[:20]]) > 0.9
    assert np.mean([audit.dia("common_mix")["significant"].any() for audit in audits]) < 0.09


def test_a_probe_with_no_neutral_face_says_why_that_control_cannot_run():
    audit = audit_of(2)
    audit = audit.with_rows(probes={"probe": audit.probes["probe"].table["prediction"] != "neutral"})
    assert audit.why_not("neutral_only") == "no probe face is labelled neutral"


def audit_at(**angles):
    """An audit of one test direction, with each probe group's faces at these angles from it."""
    table = pd.DataFrame({"coat": np.repeat(list(angles), [len(each) for each in angles.values()])})
    turns = np.concatenate(list(angles.values()))
    probe = EmbeddingTable(table, embeddings=np.column_stack([np.cos(turns), np.sin(turns)]))
    # Of two lengths, or they would be copies. One face of a second expression is too few to give a row.
    test = [[1, 0], [2, 0], [0, 1]], {"expression": ["calm", "calm", "fear"]}
    return Audit(test, probe, rule="paper", n_permutations=999)


def gaps_at(pairs_of=None, rule="paper", **angles):
    return audit_at(**angles).with_options(rule=rule).dia(pairs_of=pairs_of).query("expression == 'calm'")


def test_a_control_tests_the_findings_own_pair_when_another_group_comes_on_top():
    near, far, noise = 0.9, 1.0, np.linspace(-1, 1, 5)
    findings = gaps_at(a=near + noise / 100, b=far + noise / 100, c=1.3 + noise / 100)
    assert findings["significant"].all() and set(findings["reference"]) == {"a"}
    # The gap between a and b keeps its size but drowns in noise, while c rises clearly above both.
    angles = {"a": near + noise / 3, "b": far + noise / 3, "c": 0.1 + noise / 100}
    assert gaps_at(**angles)["significant"].all()

    control = gaps_at(findings, **angles).set_index("group")
    for group in "bc":
        literal = permutation_test(
            np.cos([angles["a"], angles[group]]), lambda x, y: x.mean() - y.mean(), alternative="greater"
        )
        assert control.loc[group, ["estimate", "p_paper"]].tolist() == pytest.approx(
            [literal.statistic, literal.pvalue]
        )
    assert not control["significant"].any()


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(2, 5))
def test_holding_the_pairs_changes_no_gap_and_no_pair_already_tested(seed, n_groups):
    audit = audit_of(seed, n_groups=n_groups, tie=0.2, shuffles=199)
    plain = audit.dia()
    free, held = (audit.dia("common_mix", pairs_of=pairs) for pairs in (None, plain))
    assert held[agreement.PAIR].equals(plain[agreement.PAIR])
    np.testing.assert_allclose(held["estimate"], agreement.along(free, plain), atol=1e-12)
    shared = held[agreement.PAIR].merge(free)
    assume(len(shared))
    pd.testing.assert_frame_equal(shared[agreement.PAIR].merge(held), shared)


def test_a_gap_that_turns_round_is_negative_and_no_finding():
    noise = np.linspace(-0.01, 0.01, 8)
    findings = gaps_at(a=0.5 + noise, b=1 + noise)
    control = gaps_at(findings, "corrected", a=1 + noise, b=0.5 + noise)
    (row,) = control.itertuples()
    assert row.estimate == pytest.approx(-findings["estimate"][0])
    assert row.p_corrected < 0.05 and not row.significant and row.validated == 0


@pytest.mark.parametrize("left", [0, 1])
def test_a_finding_whose_reference_group_is_gone_is_not_estimable(left):
    noise = np.linspace(-0.01, 0.01, 5)
    findings = gaps_at(a=0.5 + noise, b=1 + noise, c=1.5 + noise)
    control = gaps_at(findings, a=np.full(left, 0.5), b=1 + noise, c=1.5 + noise)
    assert agreement.along(control, findings).isna().all()


@pytest.mark.parametrize(("minority", "estimable"), [(1, False), (2, True), (5, True)])
def test_a_few_minority_images_make_the_balanced_control_unsure_and_not_wrong(minority, estimable):
    rng, world = np.random.default_rng(0), World(test=400, expressions=2, minority=minority)
    tables = [Audit(*world.draw(rng), n_permutations=59).dia("balanced") for _ in range(30)]
    assert {table["estimate"].notna().all() for table in tables} == {estimable}
    assert sum(table["significant"].any() for table in tables) <= 3


def test_a_new_control_is_one_entry(monkeypatch, tmp_path):
    control = Control("swapped sets", "Only for this test.", lambda each: [replace(each, centred=True)])
    monkeypatch.setitem(CONTROLS, "swapped", control)
    audit = audit_of(1)
    rows = audit.table.set_index("control")
    assert rows.loc["swapped", "estimate"].tolist() == rows.loc["centred", "estimate"].tolist()
    audit.save(tmp_path)
    assert "Only for this test." in (tmp_path / "report.html").read_text(encoding="utf-8")
