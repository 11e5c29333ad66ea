"""Gaps between groups' rates: their intervals and tests, with one error rate for all of them."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.special import ndtr, stdtr, stdtrit
from scipy.stats import hypergeom

from fairfer_lib.audit.stats.group_rates import FALSE_POSITIVE, MEAN_RECALL, RECALL, GroupRates, LabelledSet
from fairfer_lib.audit.stats.rates import (
    TINY,
    UNLABELLED,
    Rate,
    Rates,
    jeffreys_margin,
    wilson_margin,
)

# The measures share alpha in these proportions.
SHARES = {RECALL: 3, MEAN_RECALL: 1, FALSE_POSITIVE: 2}
# A group with fewer labelled subjects is too small to judge: it is no reference, and no bound covers it.
ENOUGH_SUBJECTS = 10
# The index of a rate, of one group and of another.
Pairs = tuple[np.ndarray, np.ndarray, np.ndarray]
Margin = Callable[[Rate, float | np.ndarray], np.ndarray]


def lower_limit(
    rates: Rates, pairs: Pairs, tail: float | np.ndarray, margin: Margin = wilson_margin
) -> np.ndarray:
    """Newcombe's limit for the first group's rate less the second's, whatever the unknown images' groups."""
    row, first, second = pairs
    top, bottom = rates.lowest.at(row, first), rates.highest.at(row, second)
    down, up = margin(top, tail), margin(bottom.opposite(), tail)
    reach = np.sqrt(np.maximum(down**2 + up**2 - 2 * rates.correlation[pairs] * down * up, 0))
    return np.maximum(top.estimate - bottom.estimate - reach, -1)


def far_limit(rates: Rates, pairs: Pairs, tail: np.ndarray) -> np.ndarray:
    """The same for the small tails of a corrected test: Jeffreys's limits, at Welch's degrees of freedom."""
    return lower_limit(
        rates, pairs, ndtr(stdtrit(_freedom(rates, pairs), tail)).clip(1e-100), jeffreys_margin
    )


def _freedom(rates: Rates, pairs: Pairs) -> np.ndarray:
    row, first, second = pairs
    both = rates.lowest.at(row, first), rates.highest.at(row, second).opposite()
    variances = np.array([jeffreys_margin(each, 0.025) ** 2 + TINY for each in both])
    return variances.sum(axis=0) ** 2 / (variances**2 / [each.steady_freedom for each in both]).sum(axis=0)


def p_value(rates: Rates, pairs: Pairs) -> np.ndarray:
    """One-sided: the tail at which ``far_limit`` reaches zero, found by halving."""
    row, first, second = pairs
    ahead = rates.lowest.estimate[row, first] > rates.highest.estimate[row, second] + TINY
    score, tested = np.zeros(ahead.sum()), (row[ahead], first[ahead], second[ahead])
    for step in 8 / 2 ** np.arange(18):
        score += step * (lower_limit(rates, tested, ndtr(-score - step), jeffreys_margin) > 0)
    found = np.ones(len(ahead))
    found[ahead] = stdtr(_freedom(rates, tested), -score)
    return found


def corrections(rates: GroupRates) -> np.ndarray:
    """For each rate: what a one-sided p-value is multiplied by, given its measure's tests and share."""
    groups = rates.estimable.sum(axis=1)
    tests = {name: (groups * (groups - 1))[rates.measures == name].sum() for name in SHARES}
    total = sum(SHARES[name] for name in SHARES if tests[name])
    return np.array([max(tests[name] * total / SHARES[name], 2) for name in rates.measures])


def compare_groups(
    rates: GroupRates, alpha: float, *, families: int = 1, share: float = 1.0, small_reference: bool = False
) -> pd.DataFrame:
    """Every rate's gap for every ordered pair of groups: ``reference`` less ``group``.

    Parameters
    ----------
    rates : GroupRates
    alpha : float
        The chance that any corrected test is significant where there is no gap.
    families : int
        How many such tables share alpha equally: attributes times models.
    share : float
        This look's share of alpha, if labels come in rounds.
    small_reference : bool
        Whether a group that is too small to judge may be the reference, as in the paper.

    Returns
    -------
    DataFrame
        ``ci_low`` and ``ci_high`` are for one pair named in advance. ``simultaneous_low`` and
        ``simultaneous_high`` hold for all pairs at once (Bonferroni), and exclude zero where ``p_corrected``
        is at most alpha. The largest ``simultaneous_high`` among ``judged`` pairs bounds every gap among
        them. ``eligible`` marks the pairs whose reference may be one, and ``listed`` those with the best such
        reference. ``low_if_random`` is the simultaneous limit if missing labels were missing at random.
    """
    n_rates, n_groups = rates.estimable.shape
    pairs = row, first, second = np.nonzero(np.tile(~np.eye(n_groups, dtype=bool), (n_rates, 1, 1)))
    turned, measures = (row, second, first), rates.measures[row]
    subjects = rates.estimable * (rates.terms @ rates.sample.subjects)
    large = subjects >= ENOUGH_SUBJECTS * np.maximum(rates.terms.sum(axis=1, keepdims=True), 1)
    estimable, judged = (each[row, first] & each[row, second] for each in (rates.estimable, large))
    # Small groups are set aside only so that the others get an answer.
    judged = judged if judged.any() else estimable
    factor = corrections(rates)[row] * families / share

    levels = rates.at_random.central.estimate
    eligible = rates.estimable if small_reference else subjects >= ENOUGH_SUBJECTS
    eligible = np.where(eligible.any(axis=1, keepdims=True), eligible, rates.estimable)
    ranked = np.where(eligible, levels, -np.inf)
    best = (ranked >= ranked.max(axis=1, keepdims=True) - TINY).argmax(axis=1)
    estimate = levels[row, first] - levels[row, second]
    estimate[np.abs(estimate) < TINY] = 0

    ci_low, ci_high = lower_limit(rates.known, pairs, alpha / 2), -lower_limit(rates.known, turned, alpha / 2)
    low = np.minimum(far_limit(rates.known, pairs, alpha / factor), ci_low)
    high = np.maximum(-far_limit(rates.known, turned, alpha / factor), ci_high)
    # The largest gap is one pair's, so a bound on it needs no correction for their number.
    bound = -lower_limit(rates.known, turned, alpha * share / 2)[judged].min(initial=0)
    central = rates.at_random.central
    if_random = Rates(central, central, central, rates.at_random.correlation)
    one_sided = p_value(rates.known, pairs)
    hits, counts = (
        (each[row, first], each[row, second])
        for each in (rates.labelled_successes, rates.terms @ rates.sample.counts)
    )
    plain = np.where((rates.measures == FALSE_POSITIVE)[:, None], 1 - levels, levels)
    measured = {
        "estimate": estimate,
        "ci_low": ci_low,
        "ci_high": ci_high,
        "p_paper": np.where(
            _exchangeable(rates)[row], hypergeom.sf(hits[0] - 1, sum(counts), sum(hits), counts[0]), one_sided
        ),
        # The two kinds of limit differ a little, and a gap is significant only if both exclude zero.
        "p_corrected": np.clip(one_sided * factor, np.nextafter(alpha, 1) * (ci_low <= 0), 1),
        "simultaneous_low": np.where(judged, np.maximum(low, -bound), low),
        "simultaneous_high": np.where(judged, np.minimum(high, bound), high),
        "low_if_random": far_limit(if_random, pairs, alpha / factor),
        "rate_reference": plain[row, first],
        "rate_group": plain[row, second],
    }
    return pd.DataFrame(
        {
            "measure": measures,
            "expression": rates.expressions[row],
            "reference": rates.sample.groups.names[first],
            "group": rates.sample.groups.names[second],
            **{name: np.where(estimable, values, np.nan) for name, values in measured.items()},
            "n_reference": counts[0],
            "n_group": counts[1],
            "judged": judged,
            "eligible": eligible[row, first],
            "listed": first == best[row],
        }
    )


def _exchangeable(rates: GroupRates) -> np.ndarray:
    """Where Fisher's test holds: for a recall whose hits had one chance of a label, and misses too."""
    cells, labelled = rates.sample.at_random.cells, rates.sample.groups.codes != UNLABELLED
    outcomes = cells.outcomes[0]
    complete = outcomes.sum(axis=1) @ cells.count(~labelled) == 0
    holds = complete | (outcomes.sum(axis=2) <= 1).all(axis=1)
    return np.pad(holds, (0, len(rates.measures) - len(holds)))


def paired_difference(
    sample: LabelledSet,
    first: np.ndarray,
    second: np.ndarray,
    terms: np.ndarray,
    signs: np.ndarray,
    alpha: float,
) -> np.ndarray:
    """How a sum of the groups' rates changes from one model's outcomes to another's, on the same images.

    Only images on which the models differ count: the change is the rate of gains less that of losses.

    Parameters
    ----------
    sample : LabelledSet
    first, second : array
        Whether each image has the outcome, under each model.
    terms : array
        Which expressions the rates are averaged over.
    signs : array
        Sums by groups: 1 for a reference, -1 for the group compared with it, and otherwise 0.
    alpha : float

    Returns
    -------
    ndarray
        For each sum: the estimate, and the two ends of its interval.
    """
    at_random, known = sample.rates([second & ~first, first & ~second], terms)
    signs = np.hstack([signs, -signs])
    # Models that agree on every image are no less sure to agree for having seen a subject often.
    lowest, highest = (
        each._replace(design_effect=np.where(each.estimate > 0, each.design_effect, 1)) for each in known[1:3]
    )
    down, up = wilson_margin(lowest, alpha / 2), wilson_margin(highest.opposite(), alpha / 2)

    def limit(signs: np.ndarray) -> np.ndarray:
        margins = signs * np.where(signs > 0, down, up)
        reach = np.sqrt(np.maximum(np.einsum("ri,ij,rj->r", margins, known.correlation, margins), 0))
        return (signs * np.where(signs > 0, lowest.estimate, highest.estimate)).sum(axis=1) - reach

    return np.column_stack([signs @ at_random.central.estimate, limit(signs), -limit(-signs)])
