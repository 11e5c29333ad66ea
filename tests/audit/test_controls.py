"""The controls, against their literal definitions."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy.stats import permutation_test
from sklearn.metrics.pairwise import cosine_similarity

from fairfer_lib.audit.audit import Audit
from fairfer_lib.data.manifest import EmbeddingTable
from fairfer_lib.stats import agreement, controls
from fairfer_lib.stats.inputs import Options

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
    return Audit(test, {"probe": probe}, ["coat"], Options(n_permutations=shuffles))


def mean_cosine(audit, test, probe):
    sets = ((audit.test, test), (audit.probes["probe"], probe))
    return cosine_similarity(*(images.embeddings[images.table.eval(query)] for images, query in sets)).mean()


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(30, 200), st.integers(2, 5))
def test_balanced_and_composition_parts_add_up_to_dia(seed, size, n_groups):
    audit = audit_of(seed, size, n_groups)
    split = audit.split(audit.dia())
    assert len(split)
    np.testing.assert_allclose(split["balanced"] + split["composition"], split["estimate"], atol=1e-9)
    np.testing.assert_allclose(split["balanced"], agreement.along(audit.dia(balanced=True), split), atol=1e-9)


@pytest.mark.parametrize("control", ["balanced", "common", "neutral", "centred"])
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
        mix = pooled if control == "common" else {"neutral": 1}
        return sum(
            share * mean_cosine(audit, test, f"{probe} and prediction == '{name}'")
            for name, share in mix.items()
        )

    options = {"probe_mix": control} if control in ("common", "neutral") else {control: True}
    for row in audit.dia(**options).itertuples():
        assert row.estimate == pytest.approx(
            level(row.expression, row.reference) - level(row.expression, row.group)
        )


def test_the_common_mix_keeps_its_level_under_a_probe_confound():
    audits = [audit_of(seed, size=400, tie=0.5, shuffles=59) for seed in range(150)]
    assert np.mean([audit.dia()["significant"].any() for audit in audits[:20]]) > 0.9
    assert np.mean([audit.dia(probe_mix="common")["significant"].any() for audit in audits]) < 0.09


def test_a_probe_with_no_neutral_face_is_not_estimable_under_that_control():
    audit = audit_of(2)
    audit = audit.with_rows(probes={"probe": audit.probes["probe"].table["prediction"] != "neutral"})
    assert audit.dia(probe_mix="neutral")["estimate"].isna().all()


def audit_at(**angles):
    """An audit of one test direction, with each probe group's faces at these angles from it."""
    table = pd.DataFrame({"coat": np.repeat(list(angles), [len(each) for each in angles.values()])})
    turns = np.concatenate(list(angles.values()))
    probe = EmbeddingTable(table, embeddings=np.column_stack([np.cos(turns), np.sin(turns)]))
    test = EmbeddingTable(pd.DataFrame({"expression": ["joy"] * 2}), embeddings=np.array([[1.0, 0]] * 2))
    return Audit(test, {"probe": probe}, ["coat"], Options("paper", n_permutations=999))


def test_a_control_tests_the_findings_own_pair_when_another_group_comes_on_top():
    near, far, noise = 0.9, 1.0, np.linspace(-1, 1, 5)
    findings = audit_at(a=near + noise / 100, b=far + noise / 100, c=1.3 + noise / 100).dia()
    assert findings["significant"].all() and set(findings["reference"]) == {"a"}
    # The gap between a and b keeps its size but drowns in noise, while c rises clearly above both.
    angles = {"a": near + noise / 3, "b": far + noise / 3, "c": 0.1 + noise / 100}
    assert audit_at(**angles).dia()["significant"].all()

    control = audit_at(**angles).dia(pairs_of=findings).set_index("group")
    for group in "bc":
        literal = permutation_test(
            np.cos([angles["a"], angles[group]]), lambda x, y: x.mean() - y.mean(), alternative="greater"
        )
        assert control.loc[group, ["estimate", "p_paper"]].tolist() == pytest.approx(
            [literal.statistic, literal.pvalue]
        )
    outcome = agreement.confirmed(findings, control.reset_index(), 0.05, "paper")
    assert outcome["controlled"][0] > findings["estimate"][0] / 2
    assert outcome["survives"].tolist() == [False, False]


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(2, 5))
def test_holding_the_pairs_changes_no_gap_and_no_pair_already_tested(seed, n_groups):
    audit = audit_of(seed, n_groups=n_groups, tie=0.2, shuffles=199)
    plain = audit.dia()
    free, held = (audit.dia(probe_mix="common", pairs_of=pairs) for pairs in (None, plain))
    assert held[agreement.PAIR].equals(plain[agreement.PAIR])
    np.testing.assert_allclose(held["estimate"], agreement.along(free, plain), atol=1e-12)
    shared = held[agreement.PAIR].merge(free)
    assume(len(shared))
    pd.testing.assert_frame_equal(shared[agreement.PAIR].merge(held), shared)


def test_a_gap_that_turns_round_is_negative_and_no_finding():
    noise = np.linspace(-0.01, 0.01, 8)
    findings = audit_at(a=0.5 + noise, b=1 + noise).dia()
    control = audit_at(a=1 + noise, b=0.5 + noise).with_options(rule="corrected").dia(pairs_of=findings)
    (row,) = control.itertuples()
    assert row.estimate == pytest.approx(-findings["estimate"][0])
    assert row.p_corrected < 0.05 and not row.significant and row.validated == 0


def test_each_probes_findings_meet_that_probes_control():
    probes = {name: audit_of(seed, tie=0.3).probes["probe"] for seed, name in enumerate("xy")}
    audit = Audit(audit_of(9).test, probes, ["coat"], Options(n_permutations=1))
    plain = audit.dia()
    control = audit.dia(probe_mix="common", pairs_of=plain)
    outcome = agreement.confirmed(plain, control, 0.05, "corrected")
    assert outcome["controlled"].tolist() == control["estimate"].tolist()


@pytest.mark.parametrize("left", [0, 1])
def test_a_finding_whose_reference_group_is_gone_is_not_estimable(left):
    noise = np.linspace(-0.01, 0.01, 5)
    findings = audit_at(a=0.5 + noise, b=1 + noise, c=1.5 + noise).dia()
    control = audit_at(a=np.full(left, 0.5), b=1 + noise, c=1.5 + noise).dia(pairs_of=findings)
    assert agreement.confirmed(findings, control, 0.05, "paper").isna().all(axis=None)


def test_balanced_rows_cut_each_expression_to_its_smallest_group():
    table = audit_of(3).test.table
    rows = controls.balanced_rows(table["expression"], table["coat"], np.random.default_rng(0))
    before, after = (pd.crosstab(each["expression"], each["coat"]) for each in (table, table.iloc[rows]))
    assert after.eq(before.min(axis=1), axis=0).all(axis=None)


def test_the_bootstrap_draws_whole_subjects():
    table = pd.DataFrame({"subject": np.repeat(list("abcdefgh"), 3)})
    counts = np.bincount(controls.bootstrap_rows(table, np.random.default_rng(0)), minlength=24).reshape(8, 3)
    assert (counts == counts[:, :1]).all() and counts.sum() == 24 and counts.max() > 1
