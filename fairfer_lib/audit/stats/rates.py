"""The one estimator: how often something happens in each group, from labels for all images or for some.

Recall, false positives, confusions, their standardised forms and the changes between two models are all such
rates. The steps:

1. ``weights``: how much each image counts in each group.
2. ``totals``: those weights, summed over images that share every outcome.
3. ``ratios``: each rate, its effective sample size, and its covariance with the other groups' rates.
4. ``design_effects``: what repeated subjects cost.
5. Here: the same rates with the images of unknown group placed against each group, and for it.
6. ``limits``: confidence limits for a rate and for a gap.

In step 5, a group's sums Z of z and Q of z^2 take in the unknown group's, in each post-stratum::

    (L4)  Z' = Z + theta Z_unknown,    Q' = (1 + (Z_unknown / T) dtheta/dpi)^2 Q + theta^2 Q_unknown
          theta / (1 - theta) = X^(+-1) pi / (1 - pi)

This is done for failures and for successes. For the group's lower limit the sign is + for failures and - for
successes, and for its upper limit the reverse. T is the sum of Z over all known groups, dropped ones too,
plus a half, and pi is Z / T, with a half added to Z where the sign is +. X is ``unknown_odds``. By default it
is infinite, so theta is 1 or 0 and its slope is 0. The design effects and correlations stay those of the
known faces.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fairfer_lib.audit.stats import ratios
from fairfer_lib.audit.stats.design_effects import design_effects
from fairfer_lib.audit.stats.ratios import Definitions, Sums
from fairfer_lib.audit.stats.totals import Totals

# Rates are estimated in batches whose largest array has about this many numbers.
BATCH = 2_000_000
# Positions on the axis of outcomes.
FAILURES, SUCCESSES = 0, 1


class Rate(NamedTuple):
    """Rates, and all that their limits need. The arrays have one shape, at first (rates, groups).

    The first four are ``ratios.Binomial``, and the others ``design_effects.DesignEffects``.
    """

    estimate: np.ndarray
    trials: np.ndarray
    weight_ratio: np.ndarray
    trials_if_all_labelled: np.ndarray
    design_effect: np.ndarray
    freedom: np.ndarray
    pooled_design_effect: np.ndarray
    pooled_freedom: np.ndarray

    def at(self, *index: np.ndarray | int) -> "Rate":
        return Rate(*(field[index] for field in self))

    def opposite(self) -> "Rate":
        """The rate of failures, whose lower limit gives this rate's upper one."""
        return self._replace(estimate=1 - self.estimate, weight_ratio=1 / self.weight_ratio)


class Rates(NamedTuple):
    """The groups' rates without the images of unknown group, and with those placed against and for each.

    ``correlation`` is (rates, groups, groups).
    """

    central: Rate
    lowest: Rate
    highest: Rate
    correlation: np.ndarray

    def ignoring_unknown(self) -> "Rates":
        """As if the images of unknown group were missing at random."""
        return self._replace(lowest=self.central, highest=self.central)


def estimate_rates(totals: Totals, wanted: Definitions, unknown_odds: float = np.inf) -> Rates:
    """Steps 3 to 5, for every wanted rate and every group. ``unknown_odds`` is as for ``with_unknown``."""
    if totals.lacks_levels:
        # The odds are about a face's group, and say nothing of the level that it is in.
        unknown_odds = np.inf
    size = max(BATCH // totals.weights.size, 1)
    batches = [
        _estimate(totals, wanted.take(slice(start, start + size)), unknown_odds)
        for start in range(0, wanted.mix.shape[1], size)
    ]
    return joined(batches)


def _estimate(totals: Totals, wanted: Definitions, unknown_odds: float) -> Rates:
    sums = ratios.sum_outcomes(totals, wanted)
    influence = ratios.influence(totals, wanted, sums)
    covariance = ratios.covariance(totals, influence, influence)
    effects = design_effects(totals, wanted, sums, influence, np.einsum("rgg->rg", covariance))

    def rate(of_groups: Sums) -> Rate:
        return Rate(*ratios.effective_sample(of_groups), *(each[:, :-1] for each in effects))

    central = lowest = highest = rate(
        sums._replace(weights=sums.weights[..., :-1], squares=sums.squares[..., :-1])
    )
    if totals.squares[:, -1].any():
        lowest, highest = (rate(with_unknown(sums, more, unknown_odds)) for more in (FAILURES, SUCCESSES))
    return Rates(central, lowest, highest, ratios.correlation(covariance[:, :-1, :-1]))


def with_unknown(sums: Sums, more: int, odds: float) -> Sums:
    """(L4): the known groups' sums, each with its share of the images of unknown group.

    A group gets as many as it can of the outcome ``more``, and as few as it can of the other. An unknown
    image's odds of being in it differ from those of the known images with that outcome by a factor of at most
    ``odds``. If that is infinite, the group gets all of the one and none of the other: Manski's worst case.
    """
    gets_more = (np.arange(2) == more).reshape(2, 1, 1, 1)
    own, unknown = sums.weights[..., :-1], sums.weights[..., -1:]
    # Half an image is added on the adverse side, since a group may have an outcome that no label has shown.
    known = own.clip(0).sum(axis=-1, keepdims=True) + sums.outside + 0.5  # T
    known_share = (own.clip(0) + 0.5 * gets_more) / known  # pi
    inside = known_share * np.where(gets_more, 1, 1 / odds)
    outside = (1 - known_share) * np.where(gets_more, 1 / odds, 1)
    unknown_share = inside / (inside + outside)  # theta
    # That share rests on the known images, so it magnifies their error, by the delta method.
    magnified = 1 + unknown.clip(0) / known / (odds * (inside + outside) ** 2)
    return sums._replace(
        weights=own + unknown_share * unknown,
        squares=magnified**2 * sums.squares[..., :-1] + unknown_share**2 * sums.squares[..., -1:],
    )


def joined(parts: Sequence[Rates]) -> Rates:
    """One after another, along the axis of rates."""
    *kinds, correlations = zip(*parts, strict=True)
    central, lowest, highest = (Rate(*np.concatenate(each, axis=1)) for each in kinds)
    return Rates(central, lowest, highest, np.concatenate(correlations))
