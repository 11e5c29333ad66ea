"""Measure false alarms and coverage over simulated audits, in harder designs than the tests use."""

import argparse

import numpy as np

from fairfer_lib import deo, dia
from fairfer_lib.stats.simulate import deo_inputs, dia_inputs

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--brief", action="store_true", help="a tenth of the audits")

AUDITS, SHUFFLES = 200 if parser.parse_args().brief else 2000, 99
DESIGNS = {
    "two groups, the small one most spread": ([40, 300], [1, 0.3], 3),
    "two groups, the large one most spread": ([40, 300], [0.3, 1], 3),
    "four groups, the smallest most spread": ([30, 60, 120, 240], [1, 0.7, 0.5, 0.3], 3),
    "five groups, no repeated subjects": ([20, 30, 60, 120, 240], [1, 0.7, 0.5, 0.3, 0.2], 1),
}

for measure, make, scale in (dia, dia_inputs, 1), (deo, deo_inputs, 5):
    for name, (sizes, spreads, repeats) in DESIGNS.items():
        rng, outcomes = np.random.default_rng(1), []
        for seed in range(AUDITS):
            inputs = make(rng, np.multiply(sizes, scale), spreads=spreads, repeats=repeats)
            table = measure(**inputs, n_permutations=SHUFFLES, seed=seed)
            covered = (table["ci_low"].dropna() <= 0).mean()
            outcomes.append([table["significant"].any(), table["p_paper"].min() <= 0.05, covered])
        corrected, paper, coverage = np.mean(outcomes, axis=0)
        # With more than two groups the pair is chosen from the data, and its interval makes no promise.
        intervals = f", coverage {coverage:.1%}" if len(sizes) == 2 else ""
        print(
            f"{measure.__name__}, {name}: corrected {corrected:.1%}, paper {paper:.1%}{intervals}", flush=True
        )
