"""Unequal sizes, unequal spreads and repeated subjects, with the largest spread in the smallest group."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from benchmarks.designs import World, deo_inputs, dia_inputs
from fairfer_lib import deo, dia

AUDITS = 400
MEASURES = {"dia": (dia, dia_inputs, 1, 0.015), "deo": (deo, deo_inputs, 5, 0.3)}


def audits(name, sizes, spreads, *, planted, n_expressions):
    measure, make, scale, effect = MEASURES[name]
    rng, design = np.random.default_rng(0), {"spreads": spreads, "repeats": 3, "n_expressions": n_expressions}
    for seed in range(AUDITS):
        data = make(rng, np.multiply(sizes, scale), effect=effect * planted, **design)
        yield measure(**data, n_permutations=59, seed=seed)


@pytest.mark.parametrize("name", MEASURES)
def test_the_corrected_rule_keeps_its_level_where_the_papers_does_not(name):
    sizes, spreads = ([30, 60, 120, 240], [1, 0.7, 0.5, 0.3]) if name == "dia" else ([30, 120], [1, 0.3])
    tables = list(audits(name, sizes, spreads, planted=False, n_expressions=7))
    assert np.mean([table["significant"].any() for table in tables]) <= 0.065
    assert np.mean([table["p_paper"].min() <= 0.05 for table in tables]) > 0.5


@pytest.mark.parametrize("name", MEASURES)
def test_a_planted_effect_is_found_and_covered(name):
    rows = pd.concat(table[:1] for table in audits(name, [100, 200], [1, 0.4], planted=True, n_expressions=2))
    truth = MEASURES[name][3] * np.where(rows["reference"] == 0, 1, -1)
    assert 0.93 <= ((rows["ci_low"] <= truth) & (truth <= rows["ci_high"])).mean() <= 0.97
    assert (rows["significant"] & (rows["reference"] == 0)).mean() > 0.8


def test_chance_in_the_test_sets_mix_is_no_finding_for_the_corrected_rule():
    rng, alarms = np.random.default_rng(0), []
    for seed in range(400):
        (z, test), (z_probe, probe) = World(test=140, probe=1000).draw(rng)
        table = dia(z, test["expression"], z_probe, probe["group"], n_permutations=99, seed=seed)
        alarms.append((table[["p_corrected", "p_paper"]] <= 0.05).any())
    corrected, paper = np.mean(alarms, axis=0)
    assert corrected <= 0.07 and paper > 0.88


def test_the_statistics_do_not_import_torch():
    program = "import sys; from fairfer_lib import deo, dia, ieat; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_intervals_cover_when_embeddings_are_wide_and_hold_no_signal():
    rng = np.random.default_rng(0)
    labels = {
        "expressions": np.repeat([0, 1], 30),
        "groups": np.repeat([0, 1], [25, 35]),
        "n_permutations": 1,
    }
    rows = pd.concat(
        dia(test_embeddings=rng.normal(size=(60, 100)), probe_embeddings=rng.normal(size=(60, 100)), **labels)
        for _ in range(AUDITS // 2)
    )
    assert 0.93 <= (rows["ci_low"] <= 0).mean() <= 0.985
