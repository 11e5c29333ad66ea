"""How a gap changes from one model to another, on the same images: (G6) in the manual's ``statistics.md``."""

import numpy as np

from fairfer_lib.audit.stats import ratios
from fairfer_lib.audit.stats.group_rates import LabelledSet, equal_mix
from fairfer_lib.audit.stats.limits import wilson_margin
from fairfer_lib.audit.stats.rates import Rate
from fairfer_lib.audit.stats.ratios import Definitions
from fairfer_lib.audit.stats.totals import Totals


def paired_difference(
    sample: LabelledSet,
    first: np.ndarray,
    second: np.ndarray,
    terms: np.ndarray,
    signs: np.ndarray,
    alpha: float,
) -> np.ndarray:
    """(G6). The change is the rate of gains less that of losses, so only images that differ count.

    Parameters
    ----------
    sample : LabelledSet
    first, second : (images,)
        Whether each image is a success, under each model.
    terms : (expressions,)
        Which expressions the rates are averaged over.
    signs : (contrasts, groups)
        1 for a reference, -1 for the group compared with it, and otherwise 0.
    alpha : float

    Returns
    -------
    (contrasts, 3)
        The estimate, and the two ends of its interval.
    """
    before, after = first[sample.categories.example], second[sample.categories.example]
    gains_and_losses = Definitions(
        np.column_stack([after & ~before, before & ~after]), equal_mix(np.array([terms, terms]))
    )
    at_random, known = sample.rates(gains_and_losses)
    correlation = _joint_correlation(sample.totals[1], gains_and_losses)

    # From here a rate is one of 2 * groups: every group's gains, and then every group's losses.
    signs = np.hstack([signs, -signs])
    lowest, highest = _unclustered_if_zero(known.lowest), _unclustered_if_zero(known.highest)
    below = wilson_margin(lowest, alpha / 2).ravel()
    above = wilson_margin(highest.opposite(), alpha / 2).ravel()

    def lower_limit(signs: np.ndarray) -> np.ndarray:
        least = (signs * np.where(signs > 0, lowest.estimate.ravel(), highest.estimate.ravel())).sum(axis=1)
        margins = signs * np.where(signs > 0, below, above)
        return least - np.sqrt(np.maximum(np.einsum("ci,ij,cj->c", margins, correlation, margins), 0))

    estimate = signs @ at_random.central.estimate.ravel()
    return np.column_stack([estimate, lower_limit(signs), -lower_limit(-signs)])


def _joint_correlation(totals: Totals, wanted: Definitions) -> np.ndarray:
    """(2 * groups, 2 * groups): between every group's gains and losses."""
    influence = ratios.influence(totals, wanted, ratios.sum_outcomes(totals, wanted))
    blocks = ratios.covariance(totals, influence[:, [0, 0, 1, 1]], influence[:, [0, 1, 0, 1]])[:, :-1, :-1]
    return ratios.correlation(np.block([[blocks[0], blocks[1]], [blocks[2], blocks[3]]])[None])[0]


def _unclustered_if_zero(rate: Rate) -> Rate:
    """Models that agree on every image are no less sure to agree for having seen a subject often."""
    return rate._replace(design_effect=np.where(rate.estimate > 0, rate.design_effect, 1))
