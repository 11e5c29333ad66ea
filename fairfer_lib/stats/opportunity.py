"""The gap in true-positive rate between groups (DEO), which needs group labels on the test set."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit
from scipy.stats import hypergeom

from fairfer_lib._utils.errors import InputError, InputWarning
from fairfer_lib.stats.inputs import Options, as_column, check_groups, encode, subject_codes
from fairfer_lib.stats.permutation import Contrasts, corrected_p_values
from fairfer_lib.stats.subjects import Units
from fairfer_lib.stats.table import Comparisons


def deo(
    expressions: Any,
    predictions: Any,
    groups: Any,
    *,
    subjects: Any = None,
    rule: str = "corrected",
    alpha: float = 0.05,
    n_permutations: int = 10_000,
    seed: int = 0,
) -> pd.DataFrame:
    """Difference in equal opportunity: how much more often an expression is recognised in one group.

    ``p_paper`` is Fisher's one-sided exact test, which is what shuffling images between the two groups
    converges to. ``p_corrected`` shuffles subjects among all groups within each expression and takes the
    largest studentised difference: its family is every pair of groups and every expression of this call.
    The interval is Newcombe's, on sample sizes reduced for repeated subjects, and is not corrected.

    Parameters
    ----------
    expressions, predictions, groups : one label per test image
        An image whose expression or group is missing is left out, with a warning that counts them.
    subjects : one id per image, optional
        A subject's images of one expression within one group count as one unit.
    rule, alpha, n_permutations, seed
        As for :func:`dia`.

    Returns
    -------
    DataFrame
        The columns of :func:`dia`; ``n_reference`` and ``n_group`` count that expression's test images.
        A row whose group has fewer than two subjects with the expression is not estimable.

    Examples
    --------
    >>> predicted = ["joy"] * 6 + ["fear"] * 4
    >>> table = deo(["joy"] * 10, predicted, ["a"] * 5 + ["b"] * 5)
    >>> table[["expression", "reference", "group", "estimate", "p_paper"]].round(3)
      expression reference group  estimate  p_paper
    0        joy         a     b       0.8    0.024
    """
    options = Options(rule, alpha, n_permutations, seed)
    truth = encode(expressions, "expressions")
    n_images = len(truth.codes)
    members = encode(groups, "groups", n_images)
    check_groups(members)
    people = subject_codes(subjects, "subjects", n_images)
    predicted = as_column(predictions, "predictions", n_images)
    if missing := int((predicted.isna() & (truth.codes >= 0) & (members.codes >= 0)).sum()):
        raise InputError(f"{missing:,} predictions are missing")
    predicted_codes = truth.names.get_indexer(predicted.astype(object))
    if (predicted_codes < 0).all():
        raise InputError(
            f"no prediction is one of the expressions: the predictions are {list(predicted.unique()[:10])} "
            f"and the expressions are {list(truth.names)}"
        )
    never = truth.names.delete(np.unique(predicted_codes[predicted_codes >= 0]))
    if len(never) and (predicted_codes < 0).any():
        warnings.warn(
            f"{list(never)} are never predicted, and {list(predicted[predicted_codes < 0].unique()[:10])} "
            "are not among the expressions. If these are other names for the same thing, make them match.",
            InputWarning,
            stacklevel=2,
        )
    hits = (predicted_codes == truth.codes).astype(float)[:, None]

    cells = [
        Units.of(np.where(truth.codes == expression, members.codes, -1), len(members), people)
        for expression in range(len(truth))
    ]
    rates = np.array([units.means(hits)[:, 0] for units in cells])
    counts = np.array([units.images for units in cells])
    rows = Comparisons(rates, np.array([units.estimable for units in cells]), counts)

    family, statistics = [], np.full((len(truth), len(members), len(members)), np.nan)
    for expression, units in enumerate(cells):
        if units.estimable.sum() > 1:
            contrasts = Contrasts(hits, units, units.estimable, binary=True)
            family.append(contrasts.null_maxima)
            statistics[expression] = contrasts.observed()[..., 0]

    hits_reference, hits_group = rows.sides(np.rint(rates * counts))
    n_reference, n_group = rows.sides(counts)
    below, above = np.stack([_wilson_arms(hits, units, alpha) for units in cells], axis=1)
    return rows.table(
        truth,
        members,
        options,
        ci_low=rows.estimate - np.hypot(rows.sides(below)[0], rows.sides(above)[1]),
        ci_high=rows.estimate + np.hypot(rows.sides(above)[0], rows.sides(below)[1]),
        p_paper=hypergeom.sf(
            hits_reference - 1, n_reference + n_group, hits_reference + hits_group, n_reference
        ),
        p_corrected=corrected_p_values(
            statistics[rows.expression, rows.reference, rows.group], family, n_permutations, seed
        ),
    )


def _wilson_arms(hits: np.ndarray, units: Units, alpha: float) -> np.ndarray:
    """How far each group's Wilson interval reaches below and above its rate."""
    rate, variance = units.means(hits)[:, 0], units.variances(hits)[:, 0]
    images = np.maximum(units.images, 2)
    # Korn and Graubard's effective size. With no spread to measure, take a subject's images to be alike.
    alike = images**2 / np.maximum(units.per_class(units.sizes**2), 1)
    size = np.minimum(np.divide(rate * (1 - rate), variance, out=alike, where=variance > 0), images)
    level = 1 - alpha / 2
    # Only the part of the variance that clustering adds is estimated from the subjects, and uncertain.
    added = np.maximum(1 - size / images, 1e-3)
    freedom = np.minimum(units.degrees_of_freedom() / added**2, images - 1)
    size = size * (stdtrit(images - 1, level) / stdtrit(freedom, level)) ** 2
    size = np.where(units.images == units.counts, images, size)

    pull = ndtri(level) ** 2 / size
    centre = (rate + pull / 2) / (1 + pull)
    reach = np.sqrt(pull * rate * (1 - rate) + pull**2 / 4) / (1 + pull)
    return np.array([rate - centre + reach, centre + reach - rate])
