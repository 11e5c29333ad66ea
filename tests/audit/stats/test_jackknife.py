"""The estimator against the literal definition of each rate, and a jackknife that leaves out one subject."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from benchmarks.designs import Population
from fairfer_lib import Audit, choose_labels, estimate_deo

POPULATION = Population((0.8, 0.7, 0.55), (0.6, 0.4), gap=0.1, images=6000)


def repeated_subjects(seed):
    """Subjects with one image to eleven, who are each in one group, and are easy or hard to read."""
    rng = np.random.default_rng(seed)
    table = POPULATION.draw(rng).drop(columns="answer")
    table["hit"] = table["expression"] == table["prediction"]
    order = table.assign(ease=table["hit"] + rng.normal(size=len(table)) / 3)
    order = order.sort_values(["group", "expression", "ease"]).index
    number = np.repeat(np.arange(len(table)), rng.integers(1, 12, len(table)))[: len(table)]
    return table.assign(subject=pd.Series(number, order).astype(str) + table["group"])


def jackknife(table, outcome, expressions, weight=1.0):
    """Group a's mean rate over the expressions less group b's, and its standard error."""
    rows = table.assign(trials=weight, successes=weight * outcome)[table["expression"].isin(expressions)]
    sums = rows.pivot_table(["successes", "trials"], "subject", ["group", "expression"], "sum", fill_value=0)

    def gap(totals):
        rates = totals["successes"] / totals["trials"]
        return rates["a"].mean(axis=1) - rates["b"].mean(axis=1)

    without_each = gap(sums.sum() - sums)
    return gap(sums.sum().to_frame().T).item(), np.sqrt((len(sums) - 1) * without_each.var(ddof=0))


def as_estimate_and_error(row):
    sign = 1 if row.reference == "a" else -1
    return sign * row.estimate, (row.ci_high - row.ci_low) / (2 * norm.isf(0.025))


@pytest.mark.parametrize("seed", range(2))
def test_every_measures_gap_and_error_are_the_jackknifes(seed):
    table = repeated_subjects(seed)
    everything = set(table["expression"])
    rows = Audit(table.drop(columns="hit"), attributes="group").table
    assert {"deo", "mean_recall", "false_positive", "confusion"} == set(rows["measure"])
    for row in rows.itertuples():
        outcome, expressions = {
            "deo": (table["hit"], [row.expression]),
            "mean_recall": (table["hit"], everything),
            "false_positive": (table["prediction"] != row.expression, everything - {row.expression}),
            "confusion": (table["prediction"] != row.read_as, [row.expression]),
        }[row.measure]
        (estimate, error), expected = as_estimate_and_error(row), jackknife(table, outcome, expressions)
        assert estimate == pytest.approx(expected[0]) and error == pytest.approx(expected[1], rel=0.06)
    by_image = jackknife(table.assign(subject=table.index), table["hit"], everything)[1]
    assert jackknife(table, table["hit"], everything)[1] > 1.4 * by_image


def test_a_subject_who_shows_each_expression_once_is_one_unit_of_their_average():
    rng, names = np.random.default_rng(0), np.array(["anger", "fear", "happiness", "sadness"])
    subject, shown = np.divmod(np.arange(2400), 4)
    hit = rng.random(2400) < rng.beta(1, 0.5, 600)[subject]
    table = pd.DataFrame({"expression": names[shown], "prediction": names[(shown + ~hit) % 4]})
    table = table.assign(subject=subject, group=np.where(subject % 2, "a", "b"))
    (row,) = Audit(table, attributes="group").measure("mean_recall").itertuples()
    assert as_estimate_and_error(row) == pytest.approx(jackknife(table, hit, names), rel=0.03)


def test_a_weighted_samples_error_is_the_jackknifes():
    table = POPULATION.draw(np.random.default_rng(0)).assign(subject=lambda rows: rows.index)
    outcomes, hit = (table["expression"], table["prediction"]), table["expression"] == table["prediction"]
    labelled = pd.Series(table.index.isin(choose_labels(*outcomes, 1200)))
    weight = 1 / labelled.groupby([table["expression"], hit]).transform("mean")
    for row in estimate_deo(*outcomes, table["group"].where(labelled)).itertuples():
        expected = jackknife(table[labelled], hit[labelled], [row.expression], weight[labelled])
        estimate, error = as_estimate_and_error(row)
        assert estimate == pytest.approx(expected[0]) and error == pytest.approx(expected[1], rel=0.06)
