"""What is known of the test faces' groups: labels for all of them, labels for some, or only guesses."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fairfer_lib._utils.errors import InputError, UnavailableError
from fairfer_lib._utils.files import fingerprint
from fairfer_lib.audit.columns import ordered
from fairfer_lib.data.labels import CANNOT_TELL, in_order
from fairfer_lib.stats.budget import label_strata
from fairfer_lib.stats.estimation import Estimates
from fairfer_lib.stats.guesses import guess_groups

if TYPE_CHECKING:
    from fairfer_lib.audit.audit import Audit

# Hits and misses that were labelled at rates closer than this still make a fair sample.
EVEN_ENOUGH = 1.25


def scored(audits: Sequence["Audit"]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The test images that every one of these models could get right, and a column of predictions each."""
    rows = audits[0].test.table[np.logical_and.reduce([each.accuracy.scored for each in audits])]
    if rows.empty:
        raise UnavailableError("no test image has both an expression that the model knows and a prediction")
    predictions = _predictions(audits).loc[rows.index]
    if not predictions.isin(set(rows["expression"])).any().all():
        raise UnavailableError("no test image is predicted to show one of the expressions")
    return rows.assign(expression=ordered(rows["expression"])), predictions


def _predictions(audits: Sequence["Audit"]) -> pd.DataFrame:
    return pd.concat([each.test.table["prediction"] for each in audits], axis=1)


def answered(audit: "Audit", attribute: str) -> pd.Series:
    """Which test images have a label, counting "cannot tell" and groups that were dropped."""
    test = audit.inputs.test.table
    if attribute not in test:
        return pd.Series(False, test.index)
    return test[attribute].notna() | audit.inputs.no_group[attribute]


def signature(audit: "Audit") -> str:
    """Names the hits and misses that a choice of labels rests on, and gives none of them away."""
    test = audit.test.table
    hits = test.get("prediction", pd.Series(index=test.index)).eq(test["expression"]).fillna(False)
    return f"m{fingerprint(hits.tolist())[:8]}"


def guesses(audit: "Audit", probe: str, attribute: str) -> pd.DataFrame:
    """For use within an audit alone: guesses about individuals belong in no output."""

    def guess() -> pd.DataFrame:
        faces = audit.embedded(probe)
        faces = faces.select(faces.table[attribute].notna())
        try:
            return guess_groups(
                audit.test.embeddings,
                faces.embeddings,
                ordered(faces.table[attribute]),
                subjects=faces.table.get("subject"),
                seed=audit.options.seed,
            )
        except InputError as error:
            raise UnavailableError(str(error)) from None

    return audit.once(("guesses", probe, attribute), guess)


def first_guesses(audit: "Audit", attribute: str) -> pd.DataFrame | None:
    """From the first probe that has the attribute, and a group in common with the test set's labels."""
    labelled = audit.inputs.test.table.get(attribute, pd.Series()).dropna()
    for probe, faces in audit.inputs.probes.items():
        if attribute in audit.compared(probe) and (
            labelled.empty or labelled.isin(faces.table[attribute]).any()
        ):
            try:
                return guesses(audit, probe, attribute)
            except UnavailableError:
                continue
    return None


def estimates(audits: Sequence["Audit"], attribute: str) -> Estimates:
    """These models' recalls in each group, from the labels that there are."""
    audit, (rows, predictions) = audits[0], scored(audits)
    groups, known = rows[attribute], answered(audit, attribute)[rows.index]
    names = [*in_order(groups), CANNOT_TELL]
    help_: dict[str, Any] = {"subjects": rows.get("subject")}
    if not known.all():
        guessed = first_guesses(audit, attribute)
        help_["guesses"] = None if guessed is None else guessed.loc[rows.index]
        # Labels that were chosen for another of the compared models are random only given its hits too.
        every = _predictions(audit.compared_with).fillna("")
        help_["strata"] = label_strata(rows["expression"], every.loc[rows.index])
    groups = pd.Categorical(groups.astype(object).mask(known & groups.isna(), CANNOT_TELL), names)
    return Estimates.of(rows["expression"], predictions, groups, **help_)


def representative(audit: "Audit", attribute: str) -> pd.Series:
    """The labels, thinned until each expression's hits and misses are labelled at the same rate.

    Labels that were chosen favour misses, whose embeddings are not typical of their expression.
    """
    test, known = audit.test.table, answered(audit, attribute)
    if known.all() or "prediction" not in test:
        return test[attribute]
    hits = test["prediction"].eq(test["expression"]).fillna(False)
    rate = known.groupby([test["expression"], hits]).transform("mean")
    lowest = rate.groupby(test["expression"]).transform("min")
    luck = np.random.default_rng(audit.options.seed).random(len(test))
    return test[attribute].where((rate <= EVEN_ENOUGH * lowest) | (luck * rate < lowest))
