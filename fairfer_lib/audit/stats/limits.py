"""Step 6 of the estimator: confidence limits for a rate, and for the gap between two groups' rates.

Every limit is a lower one, and ``tail``, or tau, is its chance of being too high. A rate's upper limit is the
lower one of its opposite, and a gap's is that of the pair in the other order. All of them are approximate.
The symbols are those of ``ratios`` and ``design_effects``, and t_nu is Student's quantile.

Of a rate's trials, the share s = p / (p + (1 - p) a_1 / a_0) are successes. A lower limit s' for that share
lies the *margin* l below the rate::

    (R7)  l = p - a_1 s' / (a_1 s' + a_0 (1 - s'))

For an interval, s' is Wilson's limit for Korn and Graubard's number of trials, which is
(n / d) (t_(n-1)(tau) / t_min(nu, n-1)(tau))^2. The corrected test has Jeffreys's::

    (R8)  s' = the tau quantile of Beta(n / d* + 1 - b, b),    b = max((1 - s) n / d* + 1/2, 1)

If Wilson's limits lie l_j below p_j and l_k above p_k, Newcombe's limit for their gap is::

    (G1)  L(tau) = p_j - p_k - sqrt(l_j^2 + l_k^2 - 2 rho l_j l_k)

``ci_low`` and ``ci_high`` are at tau = alpha / 2. The corrected limit is (G1) with Jeffreys's margins, at a
tail that allows for Welch's degrees of freedom::

    (G2)  L*(tau) = L_Jeffreys(Phi(t_nu(tau))),    nu = (l_j^2 + l_k^2)^2 / (l_j^4 / nu*_j + l_k^4 / nu*_k)

The one-sided P is 1 unless p_j > p_k, with any images of unknown group placed against the gap. Otherwise it
solves::

    (G3)  L*(P) = 0
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, ndtr, ndtri, stdtr, stdtrit

from fairfer_lib.audit.stats.rates import Rate, Rates
from fairfer_lib.audit.stats.weights import TINY

Tail = float | np.ndarray
Margin = Callable[[Rate, Tail], np.ndarray]


class Pairs(NamedTuple):
    """Three (pairs,) arrays of indices: a ``rate`` in the group ``first``, less that in ``second``."""

    rate: np.ndarray
    first: np.ndarray
    second: np.ndarray

    @classmethod
    def every(cls, n_rates: int, n_groups: int) -> "Pairs":
        """Each two groups, in both orders, for each rate."""
        return cls(*np.nonzero(np.tile(~np.eye(n_groups, dtype=bool), (n_rates, 1, 1))))

    def upper_limits(self, lower: np.ndarray) -> np.ndarray:
        """From and to (pairs,): minus the reversed pair's lower limit. The pairs must be in ``every``'s
        order, and have each two groups both ways round."""
        return -lower[np.lexsort([self.first, self.second, self.rate])]

    def where(self, chosen: np.ndarray) -> "Pairs":
        return Pairs(*(each[chosen] for each in self))

    def gap(self, values: np.ndarray) -> np.ndarray:
        """From (rates, groups) to (pairs,)."""
        return values[self.rate, self.first] - values[self.rate, self.second]

    def both(self, marked: np.ndarray) -> np.ndarray:
        """From (rates, groups) to (pairs,)."""
        return marked[self.rate, self.first] & marked[self.rate, self.second]


def sample_share(rate: Rate) -> np.ndarray:
    """s in (R7): the share of successes among the trials. Its odds are the rate's over the weight ratio."""
    return rate.estimate / (rate.estimate + rate.weight_ratio * (1 - rate.estimate))


def margin_to(rate: Rate, share: np.ndarray) -> np.ndarray:
    """l in (R7): how far below the estimate the rate is if ``share`` of the trials are successes."""
    weighted = rate.weight_ratio * share
    return np.maximum(rate.estimate - weighted / (weighted + 1 - share), 0)


def wilson_margin(rate: Rate, tail: Tail) -> np.ndarray:
    """(R7): the distance from the estimate down to Wilson's limit."""
    trials = rate.trials / rate.design_effect
    if (rate.design_effect > 1).any():
        # Korn and Graubard's allowance for a design effect that few subjects have measured.
        nominal = np.maximum(rate.trials - 1, 1)
        trials = trials * (stdtrit(nominal, tail) / stdtrit(np.minimum(rate.freedom, nominal), tail)) ** 2
    share, z_squared = sample_share(rate), ndtri(tail) ** 2
    centre = share + z_squared / (2 * trials)
    half_width = np.sqrt(z_squared * (share * (1 - share) / trials + z_squared / (4 * trials**2)))
    return margin_to(rate, (centre - half_width) / (1 + z_squared / trials))


def jeffreys_margin(rate: Rate, tail: Tail) -> np.ndarray:
    """(R8): the distance down to Jeffreys's limit, which is better than Wilson's in the far tail.

    With no failures it is still too near, and becomes Clopper and Pearson's (Brown, Cai and DasGupta).
    """
    trials = rate.trials / rate.pooled_design_effect
    failures = np.maximum(trials * (1 - sample_share(rate)) + 0.5, 1)
    return margin_to(rate, betaincinv(trials + 1 - failures, failures, tail))


def _adverse_rates(rates: Rates, pairs: Pairs) -> tuple[Rate, Rate]:
    """The two groups' rates, with the images of unknown group placed so that the gap is least."""
    return rates.lowest.at(pairs.rate, pairs.first), rates.highest.at(pairs.rate, pairs.second)


def newcombe_limit(rates: Rates, pairs: Pairs, tail: Tail, margin: Margin = wilson_margin) -> np.ndarray:
    """L in (G1), as (pairs,): the lower limit of each gap, from its two rates' margins."""
    first, second = _adverse_rates(rates, pairs)
    below, above = margin(first, tail), margin(second.opposite(), tail)
    variance = below**2 + above**2 - 2 * rates.correlation[pairs] * below * above
    return np.maximum(first.estimate - second.estimate - np.sqrt(np.maximum(variance, 0)), -1)


def welch_freedom(rates: Rates, pairs: Pairs) -> np.ndarray:
    """Nu in (G2), as (pairs,). Each rate's squared margin at a tail of 2.5% stands in for its variance."""
    first, second = (pairs.rate, pairs.first), (pairs.rate, pairs.second)
    below, above = jeffreys_margin(rates.lowest, 0.025), jeffreys_margin(rates.highest.opposite(), 0.025)
    variances = np.array([below[first], above[second]]) ** 2 + TINY
    freedom = np.array([rates.lowest.pooled_freedom[first], rates.highest.pooled_freedom[second]])
    return variances.sum(axis=0) ** 2 / (variances**2 / freedom).sum(axis=0)


def corrected_limit(rates: Rates, pairs: Pairs, tail: Tail) -> np.ndarray:
    """L* in (G2), as (pairs,): the lower limit for the small tails of a corrected test."""
    normal_tail = ndtr(stdtrit(welch_freedom(rates, pairs), tail)).clip(1e-100)
    return newcombe_limit(rates, pairs, normal_tail, jeffreys_margin)


def one_sided_p(rates: Rates, pairs: Pairs) -> np.ndarray:
    """P in (G3), as (pairs,): the tail at which L* is zero, or 1 if the first group is not ahead."""
    first, second = _adverse_rates(rates, pairs)
    ahead = first.estimate > second.estimate + TINY
    tested = pairs.where(ahead)
    # Bisection, for the largest normal score below 16 at which the limit is still above zero.
    score = np.zeros(ahead.sum())
    for step in 8 / 2 ** np.arange(18):
        score += step * (newcombe_limit(rates, tested, ndtr(-score - step), jeffreys_margin) > 0)
    p = np.ones(len(ahead))
    p[ahead] = stdtr(welch_freedom(rates, tested), -score)
    return p
