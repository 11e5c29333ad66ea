"""Gaps between groups' rates: their intervals and tests, with one error rate for all of them.

Tags such as (G4) are formulas in the manual's ``statistics.md``.
"""

import numpy as np
import pandas as pd
from scipy.stats import hypergeom

from fairfer_lib.audit.stats.group_rates import FALSE_POSITIVE, MEAN_RECALL, RECALL, GroupRates
from fairfer_lib.audit.stats.limits import Pairs, corrected_limit, newcombe_limit, one_sided_p
from fairfer_lib.audit.stats.paired import paired_difference
from fairfer_lib.audit.stats.rates import Rates
from fairfer_lib.audit.stats.weights import TINY, UNLABELLED

__all__ = ["ENOUGH_SUBJECTS", "SHARES", "bonferroni_factors", "compare_groups", "paired_difference"]

# The measures share alpha in these proportions.
SHARES = {RECALL: 3, MEAN_RECALL: 1, FALSE_POSITIVE: 2}
# A group with fewer labelled subjects is too small to judge: it is no reference, and no bound covers it.
ENOUGH_SUBJECTS = 10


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
    pairs = Pairs.every(*rates.estimable.shape)
    row, first, second = pairs
    levels = rates.at_random.central.estimate  # (rates, groups)
    judged = judged_pairs(rates, pairs)
    eligible = possible_references(rates, small_reference)
    factor = bonferroni_factors(rates)[row] * families / share  # c in (G4)

    estimate = pairs.gap(levels)
    ci_low, ci_high = pair_interval(rates.known, pairs, alpha / 2)
    low, high = simultaneous_interval(rates.known, pairs, alpha / factor, ci_low, ci_high)
    bound = largest_possible_gap(rates.known, pairs.where(judged), alpha * share / 2)
    p = one_sided_p(rates.known, pairs)
    as_shown = np.where((rates.measures == FALSE_POSITIVE)[:, None], 1 - levels, levels)
    measured = {
        "estimate": np.where(np.abs(estimate) < TINY, 0, estimate),
        "ci_low": ci_low,
        "ci_high": ci_high,
        "p_paper": np.where(fisher_holds(rates)[row], fisher_p(rates, pairs), p),
        "p_corrected": corrected_p(p, factor, ci_low, alpha),
        "simultaneous_low": np.where(judged, np.maximum(low, -bound), low),
        "simultaneous_high": np.where(judged, np.minimum(high, bound), high),
        "low_if_random": corrected_limit(rates.at_random.ignoring_unknown(), pairs, alpha / factor),
        "rate_reference": as_shown[row, first],
        "rate_group": as_shown[row, second],
    }
    estimable = pairs.both(rates.estimable)
    return pd.DataFrame(
        {
            "measure": rates.measures[row],
            "expression": rates.expressions[row],
            "reference": rates.sample.groups.names[first],
            "group": rates.sample.groups.names[second],
            **{name: np.where(estimable, values, np.nan) for name, values in measured.items()},
            "n_reference": rates.labelled[row, first],
            "n_group": rates.labelled[row, second],
            "judged": judged,
            "eligible": eligible[row, first],
            "listed": first == best_reference(levels, eligible)[row],
        }
    )


def pair_interval(rates: Rates, pairs: Pairs, tail: float) -> tuple[np.ndarray, np.ndarray]:
    """(G1): the two ends, each (pairs,), of the interval for one pair named in advance."""
    return newcombe_limit(rates, pairs, tail), -newcombe_limit(rates, pairs.reversed(), tail)


def bonferroni_factors(rates: GroupRates) -> np.ndarray:
    """T / S in (G4), as (rates,): the number of one-sided tests of each rate's measure, over its share."""
    n_groups = rates.estimable.sum(axis=1)
    tests = {name: (n_groups * (n_groups - 1))[rates.measures == name].sum() for name in SHARES}
    all_shares = sum(SHARES[name] for name in SHARES if tests[name])
    return np.array([max(tests[name] * all_shares / SHARES[name], 2) for name in rates.measures])


def corrected_p(p: np.ndarray, factor: np.ndarray, ci_low: np.ndarray, alpha: float) -> np.ndarray:
    """(G4), all (pairs,). L and L* differ a little, and a gap is significant only if both are above zero."""
    return np.clip(p * factor, np.where(ci_low > 0, 0, np.nextafter(alpha, 1)), 1)


def simultaneous_interval(
    rates: Rates, pairs: Pairs, tail: np.ndarray, ci_low: np.ndarray, ci_high: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(G5): the two ends, each (pairs,). It is never narrower than the pair's own interval."""
    low, high = corrected_limit(rates, pairs, tail), -corrected_limit(rates, pairs.reversed(), tail)
    return np.minimum(low, ci_low), np.maximum(high, ci_high)


def largest_possible_gap(rates: Rates, pairs: Pairs, tail: float) -> float:
    """B in (G5). The largest true gap is one pair's, so its bound needs no correction for their number."""
    return float(-newcombe_limit(rates, pairs.reversed(), tail).min(initial=0))


def judged_pairs(rates: GroupRates, pairs: Pairs) -> np.ndarray:
    """(pairs,): neither group is too small to judge. Small groups are set aside only so that the others get
    an answer, so if no two are large, every estimable pair is judged."""
    n_expressions = np.maximum(rates.terms.sum(axis=1, keepdims=True), 1)
    large = pairs.both(rates.estimable & (rates.subjects >= ENOUGH_SUBJECTS * n_expressions))
    return large if large.any() else pairs.both(rates.estimable)


def possible_references(rates: GroupRates, small_reference: bool) -> np.ndarray:
    """(rates, groups): those with enough subjects, or every estimable group if none has."""
    eligible = rates.estimable & (small_reference | (rates.subjects >= ENOUGH_SUBJECTS))
    return np.where(eligible.any(axis=1, keepdims=True), eligible, rates.estimable)


def best_reference(levels: np.ndarray, eligible: np.ndarray) -> np.ndarray:
    """From two (rates, groups) arrays to (rates,): the highest eligible group, and the first in a tie."""
    ranked = np.where(eligible, levels, -np.inf)
    return (ranked >= ranked.max(axis=1, keepdims=True) - TINY).argmax(axis=1)


def fisher_p(rates: GroupRates, pairs: Pairs) -> np.ndarray:
    """(pairs,): Fisher's one-sided exact test on the labelled images."""
    first, second = (pairs.rate, pairs.first), (pairs.rate, pairs.second)
    successes, images = rates.labelled_successes, rates.labelled
    return hypergeom.sf(
        successes[first] - 1,
        images[first] + images[second],
        successes[first] + successes[second],
        images[first],
    )


def fisher_holds(rates: GroupRates) -> np.ndarray:
    """(rates,): a recall whose hits all had one chance of a label, and whose misses did too."""
    cells, labelled = rates.sample.at_random.cells, rates.sample.groups.codes != UNLABELLED
    outcomes = cells.outcomes[0]  # (expressions, miss or hit, cells)
    all_labelled = outcomes.sum(axis=1) @ cells.count(~labelled) == 0
    one_cell_each = (outcomes.sum(axis=2) <= 1).all(axis=1)
    # The recalls come first, in the order of the expressions.
    return np.pad(all_labelled | one_cell_each, (0, len(rates.measures) - len(outcomes)))
