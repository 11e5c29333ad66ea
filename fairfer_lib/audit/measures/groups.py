"""What is known of the test faces' groups: labels for all of them, labels for some, or only guesses."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from fairfer_lib._utils.errors import InputError, UnavailableError
from fairfer_lib._utils.files import fingerprint
from fairfer_lib.audit.measures.face_labels import LabelState
from fairfer_lib.audit.measures.inputs import Inputs, labels_of, ordered, remembered
from fairfer_lib.audit.stats.cells import Cells
from fairfer_lib.audit.stats.group_rates import (
    FALSE_POSITIVE,
    GroupRates,
    LabelledSet,
    group_rates,
    rate_table,
)
from fairfer_lib.audit.stats.guesses import guess_groups
from fairfer_lib.audit.stats.rates import OUTSIDE, UNLABELLED, UNSURE
from fairfer_lib.core.inputs import Labels
from fairfer_lib.data.manifest import EmbeddingTable

# Hits and misses that were labelled at rates closer than this still make a fair sample.
EVEN_ENOUGH = 1.25


def scored(models: Sequence[Inputs]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The test images that every one of these models could get right, and a column of predictions each."""
    rows = models[0].test.table[np.logical_and.reduce([each.accuracy.scored for each in models])]
    if rows.empty:
        raise UnavailableError("no test image has both an expression that the model knows and a prediction")
    predictions = pd.concat([each.test.table["prediction"] for each in models], axis=1).loc[rows.index]
    if not predictions.isin(rows["expression"].unique()).any().all():
        raise UnavailableError("no test image is predicted to show one of the expressions")
    return rows.assign(expression=ordered(rows["expression"])), predictions


@remembered
def answered(inputs: Inputs, attribute: str) -> pd.Series:
    """Which test images have a label, counting "cannot tell" and groups that were dropped."""
    return pd.Series(inputs.sets.labels[attribute].answered, inputs.sets.test.table.index)


def signature(inputs: Inputs) -> str:
    """Names the hits and misses that a choice of labels rests on, and gives none of them away."""
    test = inputs.test.table
    hits = test.get("prediction", pd.Series(index=test.index)).eq(test["expression"]).fillna(False)
    return f"m{fingerprint(hits.tolist())[:8]}"


@remembered
def _for_guessing(inputs: Inputs, probe: str | None) -> EmbeddingTable:
    """A probe, or the test set, as the group model sees it, or else as the audited model does."""
    if not inputs.group_encoder:
        return inputs.embedded(probe)
    return inputs.group_encoder.embed(inputs.sets.test if probe is None else inputs.sets.probes[probe])


@remembered
def guesses(inputs: Inputs, probe: str, attribute: str) -> pd.DataFrame:
    """For use within an audit alone: guesses about individuals belong in no output."""
    test, faces = _for_guessing(inputs, None), _for_guessing(inputs, probe)
    faces = faces.select(faces.table[attribute].notna())
    try:
        return guess_groups(
            test.embeddings,
            faces.embeddings,
            ordered(faces.table[attribute]),
            subjects=faces.table.get("subject"),
            seed=inputs.options.seed,
        )
    except InputError as error:
        raise UnavailableError(str(error)) from None


def first_guesses(inputs: Inputs, attribute: str) -> pd.DataFrame | None:
    """From the first probe that has the attribute, and a group in common with the test set's labels."""
    labelled = inputs.sets.test.table.get(attribute, pd.Series()).dropna()
    for probe, faces in inputs.sets.probes.items():
        if attribute in inputs.compared(probe) and (
            labelled.empty or labelled.isin(faces.table[attribute]).any()
        ):
            try:
                return guesses(inputs, probe, attribute)
            except UnavailableError:
                continue
    return None


@remembered
def non_random(inputs: Inputs, attribute: str) -> pd.Series:
    """The labels that are not known to be random: the set's own, and those chosen for another model."""
    known = answered(inputs, attribute)
    if inputs.random_labels or not known.any() or known[inputs.accuracy.scored].all():
        return known & False
    if set(inputs.sets.chosen_for) - {signature(each) for each in inputs.compared_with}:
        return known
    return known & (inputs.sets.labels[attribute].round == 0)


@remembered
def looks(inputs: Inputs, attribute: str) -> list[float]:
    """The share of the faces that had a label at each look: after every round, and at a random sample."""
    scored = inputs.accuracy.scored
    known = answered(inputs, attribute).to_numpy() & scored
    if not known.any():
        return []
    shares = np.bincount(inputs.sets.labels[attribute].round[known]).cumsum() / scored.sum()
    return list(shares[0 if inputs.random_labels and shares[0] else 1 :])


@remembered
def cells_of(inputs: Inputs, *others: Inputs) -> tuple[pd.Index, Cells]:
    """The rows that these models can all be scored on, sorted into the cells that labels are drawn from."""
    rows, predictions = scored([inputs, *others])
    cells = Cells.of(rows["expression"], predictions, rows.get("subject"))
    # Labels that were chosen for the compared models together are random only given all of their hits.
    strata = cells.strata
    for rival in inputs.rivals:
        said = rival.test.table.get("prediction", pd.Series(index=rows.index))[rows.index]
        strata = pd.factorize(
            strata * 2 + said.eq(rows["expression"].astype("string")).fillna(False).to_numpy(int)
        )[0]
    return rows.index, replace(cells, strata=strata)


@remembered
def labelled_set(inputs: Inputs, attribute: str, *others: Inputs) -> LabelledSet:
    """An attribute's labels, with this model's predictions and then those of the ``others``."""
    rows, cells = cells_of(inputs, *others)
    groups = labels_of(inputs.test.table[attribute].take(rows))
    labels = inputs.sets.labels[attribute].select(rows)
    known, unsure = labels.answered, labels.state == LabelState.CANNOT_TELL
    loose = non_random(inputs, attribute).to_numpy(bool)[rows]
    codes = np.select([groups.codes >= 0, unsure, known], [groups.codes, UNSURE, OUTSIDE], UNLABELLED)
    chances = None
    if (
        (known & ~loose).any()
        and not known.all()
        and (guessed := first_guesses(inputs, attribute)) is not None
    ):
        chances = guessed.reindex(columns=groups.names, fill_value=0.0).to_numpy()[rows]
    return LabelledSet.of(cells, Labels(codes, groups.names), chances, loose)


@remembered
def measured_rates(inputs: Inputs, attribute: str) -> GroupRates:
    return group_rates(labelled_set(inputs, attribute))


def rates(inputs: Inputs, attribute: str) -> pd.DataFrame:
    """Each group's recall, average recall and false positives, with intervals and counts."""
    return rate_table(measured_rates(inputs, attribute), inputs.options.alpha)


def recalls(inputs: Inputs, attribute: str) -> pd.DataFrame:
    table = rates(inputs, attribute)
    return table[table["measure"] != FALSE_POSITIVE].drop(columns="measure")


def weights(inputs: Inputs, attribute: str) -> pd.Series:
    """For each scored face: how many faces it stands for, if it has a label."""
    return pd.Series(labelled_set(inputs, attribute).at_random.stands_for, cells_of(inputs)[0])


def representative(inputs: Inputs, attribute: str) -> pd.Series:
    """The labels, thinned until each expression's hits and misses are labelled at the same rate.

    Labels that were chosen favour misses, whose embeddings are not typical of their expression.
    """
    test, known = inputs.test.table, answered(inputs, attribute)
    if known.all() or "prediction" not in test:
        return test[attribute]
    hits = test["prediction"].eq(test["expression"]).fillna(False)
    rate = known.groupby([test["expression"], hits]).transform("mean")
    lowest = rate.groupby(test["expression"]).transform("min")
    luck = np.random.default_rng(inputs.options.seed).random(len(test))
    return test[attribute].where((rate <= EVEN_ENOUGH * lowest) | (luck * rate < lowest))
