"""How a gap changes from one model to another, on the same images.

A gap's change has four rates p_a: each group's gains and its losses. They have signs sigma_a of 1 or -1, and
Wilson's margins l_a (R7) on the adverse side. The change's lower limit is::

    (G7)  L = sum_a sigma_a p_a - sqrt(sum_ab sigma_a sigma_b rho_ab l_a l_b)

Each rate's design effect d is at least either model's d* (R6) for the rate itself, and its degrees of freedom
stay its own. Where no image differs and no subject repeats, each group's interval is Tango's.

Without that floor on d, the interval for ``lfw_smile``'s ``no_smile`` covers the truth in 90% of resamples by
subject, and with it in 97%. The floor was chosen among eight variants, on other resamples of that set.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fairfer_lib.audit.stats import ratios
from fairfer_lib.audit.stats.group_rates import RateNames, compared_in, equal_mix
from fairfer_lib.audit.stats.limits import wilson_margin
from fairfer_lib.audit.stats.rates import Rate, estimate_rates
from fairfer_lib.audit.stats.ratios import Definitions
from fairfer_lib.audit.stats.sample import LabelledSet
from fairfer_lib.audit.stats.totals import Totals


@dataclass(frozen=True)
class Changes:
    """From a sample's first model to its second. A rate's change is its rate of gains less that of losses, so
    only the images on which the models differ count.

    Attributes
    ----------
    estimable : (rates, groups)
    estimate, lowest, highest : (rates, 2 * groups)
        Every group's gains, and then every group's losses. The last two are as in ``rates.Rates``.
    correlation : (rates, 2 * groups, 2 * groups)
    """

    estimable: np.ndarray
    estimate: np.ndarray
    lowest: Rate
    highest: Rate
    correlation: np.ndarray

    @classmethod
    def of(cls, sample: LabelledSet, names: RateNames) -> Self:
        before, after = (names.successes(sample.cells, sample.categories.example, model) for model in (0, 1))
        terms = names.terms(sample.cells, compared_in(sample.estimable))
        mix = np.tile(equal_mix(terms), 2)
        wanted = Definitions(np.hstack([after & ~before, before & ~after]), mix)
        at_random, known = sample.rates(wanted)
        least_effect = models_design_effect(sample, Definitions(np.hstack([before, after]), mix))
        return cls(
            sample.has_rate(terms),
            _side_by_side(at_random.central).estimate,
            with_design_effect(_side_by_side(known.lowest), least_effect),
            with_design_effect(_side_by_side(known.highest), least_effect),
            _joint_correlation(sample.totals[1], wanted),
        )

    def interval(self, rate: np.ndarray, signs: np.ndarray, tail: float) -> np.ndarray:
        """(G7), as (contrasts, 3): the change in each contrast, and the two ends of its interval.

        ``rate`` is (contrasts,). ``signs`` is (contrasts, groups): 1 for a reference, -1 for the group that
        is compared with it, and otherwise 0.
        """
        signs = np.hstack([signs, -signs])
        below, above = (
            wilson_margin(self.lowest, tail)[rate],
            wilson_margin(self.highest.opposite(), tail)[rate],
        )

        def lower_limit(signs: np.ndarray) -> np.ndarray:
            adverse = np.where(signs > 0, self.lowest.estimate[rate], self.highest.estimate[rate])
            margins = signs * np.where(signs > 0, below, above)
            variance = np.einsum("ci,cij,cj->c", margins, self.correlation[rate], margins)
            return (signs * adverse).sum(axis=1) - np.sqrt(np.maximum(variance, 0))

        estimate = (signs * self.estimate[rate]).sum(axis=1)
        return np.column_stack([estimate, lower_limit(signs), -lower_limit(-signs)])


def models_design_effect(sample: LabelledSet, both_models: Definitions) -> np.ndarray:
    """(rates, 2 * groups): the larger of the two models' pooled design effects (R6) for the rate itself."""
    pooled = estimate_rates(sample.totals[1], both_models).central.pooled_design_effect
    return np.tile(np.maximum(*np.split(pooled, 2)), 2)


def with_design_effect(changes: Rate, least: np.ndarray) -> Rate:
    """d in (G7). Gains and losses are rare, so a sample often lacks the few subjects who have many, and their
    own design effect is then too small. Where there are none, they have no design effect of their own."""
    own = np.where(changes.estimate > 0, changes.design_effect, 1)
    return changes._replace(design_effect=np.maximum(own, least))


def _side_by_side(rate: Rate) -> Rate:
    """From (2 * rates, groups) to (rates, 2 * groups)."""
    return Rate(*(np.hstack(np.split(field, 2)) for field in rate))


def _joint_correlation(totals: Totals, wanted: Definitions) -> np.ndarray:
    gains_and_losses = np.split(
        ratios.influence(totals, wanted, ratios.sum_outcomes(totals, wanted)), 2, axis=1
    )
    blocks = [
        [ratios.covariance(totals, first, second)[:, :-1, :-1] for second in gains_and_losses]
        for first in gains_and_losses
    ]
    return ratios.correlation(np.block(blocks))
