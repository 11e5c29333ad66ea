"""DEO between groups that a model labelled, taken as if they were true. It confirms nothing."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np
import pandas as pd

from fairfer_lib._utils.errors import UnavailableError
from fairfer_lib.audit.measures.gaps import Gaps
from fairfer_lib.audit.measures.inputs import Inputs
from fairfer_lib.audit.measures.rows import family
from fairfer_lib.audit.measures.views import labels_of
from fairfer_lib.audit.stats.alpha import Plan
from fairfer_lib.audit.stats.gaps import compare_groups
from fairfer_lib.audit.stats.group_rates import group_rates
from fairfer_lib.audit.stats.sample import LabelledSet
from fairfer_lib.audit.stats.weights import OUTSIDE
from fairfer_lib.core.inputs import Labels
from fairfer_lib.core.table import COLUMNS, decide


def guessed_deo(gaps: Gaps) -> pd.DataFrame:
    inputs, tables = gaps.inputs, {}
    for probe in inputs.sets.probes:
        for name in inputs.compared(probe):
            with suppress(UnavailableError):
                guessed = gaps[name].groups.guesses(probe)
                if (rows := _deo(gaps, guessed.idxmax(axis=1).astype(object))) is not None:
                    tables[probe, name] = rows.assign(guess_accuracy=guessed.attrs["accuracy"])
    source = "the group model" if inputs.has_independent_guesses else "the model's own embeddings"
    return _by_probe(inputs, tables, "DEO with guessed groups").assign(estimator=f"guesses from {source}")


def pseudo_deo(gaps: Gaps) -> pd.DataFrame:
    inputs = gaps.inputs
    assert inputs.pseudo_labels
    tables = {
        (probe, name): _deo(gaps, column)
        for probe in inputs.sets.probes
        for name, column in inputs.pseudo_labels(probe).items()
    }
    return _by_probe(inputs, tables, "DEO from pseudo-labels").assign(estimator="pseudo-labels")


def _deo(gaps: Gaps, column: pd.Series) -> pd.DataFrame | None:
    (rows, cells), options = gaps.scored, gaps.inputs.options
    guessed = labels_of(column[rows])
    if len(guessed) < 2:
        return None
    sample = LabelledSet(cells, Labels(np.where(guessed.codes < 0, OUTSIDE, guessed.codes), guessed.names))
    table = compare_groups(group_rates(sample, only_recall=True), Plan(options.alpha))
    return decide(table[table["listed"]], options.rule, options.alpha)[COLUMNS].infer_objects()


def _by_probe(inputs: Inputs, tables: Mapping[tuple, pd.DataFrame | None], title: str) -> pd.DataFrame:
    if not (found := {key: rows for key, rows in tables.items() if rows is not None}):
        raise UnavailableError("it needs test images of two groups or more")
    return family(found, ["probe", "attribute"], title, inputs)
