"""Cases worked by hand."""

import pandas as pd
import pytest

from fairfer_lib.audit.stats import agreement
from fairfer_lib.core.inputs import Options
from fairfer_lib.core.table import decide, join


def results(*rows):
    table = pd.DataFrame(rows, columns=["expression", "reference", "group", "estimate", "p_corrected"])
    return decide(table.assign(attribute="coat"), "corrected", 0.05)


TRUTH = results(
    ("fear", "a", "b", 0.10, 0.01),
    ("fear", "a", "c", 0.04, 0.30),
    ("joy", "b", "a", 0.20, 0.01),
    ("joy", "b", "c", 0.06, 0.02),
)
METHOD = results(
    ("fear", "a", "b", 0.04, 0.01),
    ("fear", "a", "c", 0.02, 0.01),
    ("joy", "c", "a", 0.05, 0.01),
    ("joy", "c", "b", 0.01, 0.50),
)


def test_signed_values_follow_the_other_tables_pairs():
    assert agreement.along(METHOD, TRUTH).tolist() == pytest.approx([0.04, 0.02, 0.04, -0.01])


def test_only_a_pair_that_was_tested_counts_as_found():
    # For joy the method compared c with a and with b, which says nothing of b against a.
    assert agreement.found(METHOD, TRUTH).tolist() == [1, 1, 0, 0]
    assert agreement.found(results(("joy", "c", "b", 0.3, 0.01)), TRUTH).tolist() == [0, 0, 0, -1]


def test_joined_tables_are_corrected_across_each_other():
    joined = join({("x",): TRUTH, ("y",): TRUTH, ("z",): TRUTH}, ["model"], "three models", Options())
    assert joined["p_corrected"].tolist()[:4] == pytest.approx([0.03, 0.9, 0.03, 0.06])
    assert joined["validated"].tolist()[:4] == [0.10, 0, 0.20, 0]
    assert set(joined["family"]) == {"three models"}
