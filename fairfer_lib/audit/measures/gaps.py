"""Gaps in the model's errors between groups of test faces, whether the groups are labelled or guessed."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np
import pandas as pd

from fairfer_lib._utils.errors import UnavailableError
from fairfer_lib.audit.measures import groups
from fairfer_lib.audit.measures.inputs import Inputs, labels_of, remembered
from fairfer_lib.audit.measures.rows import family
from fairfer_lib.audit.stats.decision import share_of_alpha
from fairfer_lib.audit.stats.gaps import compare_groups
from fairfer_lib.audit.stats.group_rates import LabelledSet, group_rates
from fairfer_lib.audit.stats.rates import OUTSIDE
from fairfer_lib.core.inputs import Labels
from fairfer_lib.core.table import COLUMNS, decide


@remembered
def measurable(inputs: Inputs) -> list[str]:
    """The attributes with two labelled groups among the faces that the model can be scored on."""
    try:
        rows = groups.cells_of(inputs)[0]
    except UnavailableError:
        return []
    return [name for name in inputs.labelled if inputs.test.table[name].take(rows).nunique() > 1]


def families(inputs: Inputs) -> int:
    """How many conclusions share alpha."""
    return max(len(measurable(inputs)), 1) * len(inputs.compared_with)


@remembered
def pairs(inputs: Inputs, attribute: str) -> pd.DataFrame:
    """Every ordered pair of labelled groups, as ``compare_groups`` gives them, by the corrected rule.

    ``if_random`` marks the gaps that would be significant if the missing labels were missing at random.
    """
    alpha, rates = inputs.options.alpha, groups.measured_rates(inputs, attribute)
    share = share_of_alpha(groups.looks(inputs, attribute))
    table = compare_groups(rates, alpha, families=families(inputs), share=share)
    return table.assign(
        attribute=attribute,
        significant=(table["p_corrected"] <= alpha) & table["eligible"],
        if_random=(table["low_if_random"] > 0) & table["eligible"],
        estimator=rates.sample.estimator,
    )


@remembered
def leading_pairs(inputs: Inputs, attribute: str) -> pd.DataFrame:
    """One of ``pairs`` for each rate and group: confirmed gaps first, and the largest first among each kind.

    A group is compared with the reference, unless only its gap with another group is confirmed. A small
    group that came out on top by chance would otherwise hide a clear gap between two large ones.
    """
    table = pairs(inputs, attribute)
    confirmed, if_random, size = (table[name].to_numpy() for name in ("significant", "if_random", "estimate"))
    order = np.lexsort([-size, ~if_random, ~confirmed])
    rows = table.take(order[(table["listed"].to_numpy() | confirmed | if_random)[order]])
    rows = rows.drop_duplicates(["measure", "expression", "group"])
    return rows.take(np.lexsort([-rows["estimate"], ~rows["significant"]])).reset_index(drop=True)


def labelled_rows(measure: str, inputs: Inputs) -> pd.DataFrame:
    """One measure's rows of the long table: each group against the reference."""
    groups.cells_of(inputs)
    if not (names := measurable(inputs)):
        raise UnavailableError("it needs test images of two groups or more")
    table = pd.concat([pairs(inputs, name) for name in names])
    table = table[table["listed"] & (table["measure"] == measure)].reset_index(drop=True)
    if table.empty:
        raise UnavailableError("it needs three classes or more, and labels for two groups")
    models = f", for all {len(inputs.rivals)} models" if inputs.rivals else ""
    name = f"Recall and false positives: all expressions and groups of {', '.join(names)}{models}"
    table = table.infer_objects().assign(family=name)
    return decide(table, inputs.options.rule, inputs.options.alpha)


def _deo(inputs: Inputs, column: pd.Series) -> pd.DataFrame | None:
    """Taking model-labelled groups as true."""
    rows, cells = groups.cells_of(inputs)
    guessed = labels_of(column[rows])
    if len(guessed) < 2:
        return None
    sample = LabelledSet.of(cells, Labels(np.where(guessed.codes < 0, OUTSIDE, guessed.codes), guessed.names))
    table = compare_groups(group_rates(sample, only_recall=True), inputs.options.alpha)
    return decide(table[table["listed"]], inputs.options.rule, inputs.options.alpha)[COLUMNS]


def _by_probe(inputs: Inputs, tables: Mapping[tuple, pd.DataFrame | None], title: str) -> pd.DataFrame:
    if not (found := {key: rows for key, rows in tables.items() if rows is not None}):
        raise UnavailableError("it needs test images of two groups or more")
    return family(found, ["probe", "attribute"], title, inputs)


def guessed_deo(inputs: Inputs) -> pd.DataFrame:
    tables = {}
    for probe in inputs.sets.probes:
        for name in inputs.compared(probe):
            with suppress(UnavailableError):
                guessed = groups.guesses(inputs, probe, name)
                if (rows := _deo(inputs, guessed.idxmax(axis=1).astype(object))) is not None:
                    tables[probe, name] = rows.assign(guess_accuracy=guessed.attrs["accuracy"])
    source = "the group model" if inputs.group_encoder else "the model's own embeddings"
    return _by_probe(inputs, tables, "DEO with guessed groups").assign(estimator=f"guesses from {source}")


def pseudo_deo(inputs: Inputs) -> pd.DataFrame:
    assert inputs.pseudo_labels
    tables = {
        (probe, name): _deo(inputs, column)
        for probe in inputs.sets.probes
        for name, column in inputs.pseudo_labels(probe).items()
    }
    return _by_probe(inputs, tables, "DEO from pseudo-labels").assign(estimator="pseudo-labels")
