"""Gaps between groups' rates: their intervals and tests, with one error rate for all of them.

P, L and L* are as in ``limits``. Bonferroni's correction is::

    (G4)  p_corrected = min(1, mu P),    mu = max(T / S, 2) F / (A l)

raised to just above alpha where (G5) is not above zero. T counts the measure's estimable ordered pairs, and S
is its share of alpha among the measures that have any, or 1 under ``--decide-on``. F, A and l are those of
``alpha.Plan``. ``deo`` and ``estimate_deo`` give all of alpha to recall. ``p_paper`` is Fisher's test where
``fisher_holds``, and P for any other rate.

The simultaneous interval's upper end is minus the lower end of the reversed pair, and its lower end is::

    (G5)  max(min(L*(alpha / mu), L(alpha / 2)), -B),    B = max_jk -L_kj(alpha l / 2)

Before the cut at B, it holds for all pairs at once with the chance 1 - alpha. B, the *largest possible gap*,
is a separate bound at 1 - alpha / 2. It is taken over, and applied to, only the deciding pairs of groups that
are large enough to judge. For such groups, the limit that a pass rests on is::

    (G6)  min(-L_kj(alpha l / 2), the simultaneous interval's upper end)

Subjects here are labelled ones, and each is counted once in every post-stratum that it is in. Every ordered
pair is tested, so a gap between two large groups is confirmed even if a third is the table's reference.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import hypergeom

from fairfer_lib.audit.stats.alpha import Plan
from fairfer_lib.audit.stats.group_rates import RECALL, GroupRates
from fairfer_lib.audit.stats.limits import Pairs, corrected_limit, newcombe_limit, one_sided_p
from fairfer_lib.audit.stats.rates import Rates, estimate_rates
from fairfer_lib.audit.stats.weights import TINY, UNLABELLED

# A group with fewer labelled subjects is too small to judge: it is no reference, and no bound covers it.
ENOUGH_SUBJECTS = 10
# The values that a tipping point can take.
TIPPING_ODDS = 1, 1.1, 1.25, 1.5, 2, 3, 5, 10, 20, 100


def compare_groups(rates: GroupRates, plan: Plan, *, small_reference: bool = False) -> pd.DataFrame:
    """Every rate's gap for every ordered pair of groups: ``reference`` less ``group``.

    Parameters
    ----------
    rates : GroupRates
    plan : Plan
    small_reference : bool
        Whether a group that is too small to judge may be the reference, as in the paper.

    Returns
    -------
    DataFrame
        The columns of ``describe``, with the p-values and these:

        - ``judged``: neither group is too small. The largest ``simultaneous_high`` of such pairs that decide
          bounds all their gaps. ``bound`` is the upper limit that a pass of this pair rests on.
        - ``eligible``: the reference may be one. ``listed``: it is the best such.
        - ``decides``: the measure is the one that decides, if one does. Only then is a gap ``significant``,
          and otherwise one that passes its test is ``secondary``.
        - ``tipping_odds``: see that function.
    """
    pairs = Pairs.every(*rates.estimable.shape)
    estimable, judged = pairs.both(rates.estimable), judged_pairs(rates, pairs)
    references = possible_references(rates, small_reference)
    eligible = references[pairs.rate, pairs.first]
    decides = plan.decides(rates.names.measure)[pairs.rate]
    factor = bonferroni_factors(rates, plan)[pairs.rate]

    limits = lower_limits(rates, pairs, plan.alpha, plan.alpha / factor)
    own_bound = pairs.upper_limits(newcombe_limit(rates.known, pairs, plan.alpha * plan.look / 2))
    largest = largest_possible_gap(own_bound, judged, decides)
    limits = limits._replace(simultaneous=np.maximum(limits.simultaneous, -largest))
    high = pairs.upper_limits(limits.simultaneous)

    passes_test = estimable & eligible & (limits.simultaneous > 0)
    if_random = estimable & eligible & decides & (limits.if_random > 0)
    p = one_sided_p(rates.known, pairs)
    p_paper, exact = p.copy(), fisher_holds(rates)[pairs.rate]
    p_paper[exact] = fisher_p(rates, pairs.where(exact))
    measured = {
        "p_paper": p_paper,
        "p_corrected": corrected_p(p, factor, limits.simultaneous, plan.alpha),
        "bound": passing_limit(own_bound, high, judged),
        "tipping_odds": tipping_odds(rates, pairs, plan.alpha, plan.alpha / factor, if_random & ~passes_test),
    }
    return pd.DataFrame(
        {
            **describe(rates, pairs, limits),
            **{name: np.where(estimable, values, np.nan) for name, values in measured.items()},
            "judged": judged,
            "eligible": eligible,
            "listed": pairs.first == best_reference(rates.at_random.central.estimate, references)[pairs.rate],
            "decides": decides,
            "significant": passes_test & decides,
            "secondary": passes_test & ~decides,
            "if_random": if_random,
        }
    )


class LowerLimits(NamedTuple):
    """Each is (pairs,): for one pair named in advance; for all at once; and that, were the labels that are
    missing missing at random."""

    alone: np.ndarray
    simultaneous: np.ndarray
    if_random: np.ndarray


def lower_limits(rates: GroupRates, pairs: Pairs, alpha: float, tail: np.ndarray) -> LowerLimits:
    """(G1) at the level ``alpha``, and (G5) at the corrected ``tail``, (pairs,)."""
    simultaneous = if_random = simultaneous_limit(rates.known, pairs, alpha, tail)
    if rates.sample.known.has_unknown:
        if_random = simultaneous_limit(rates.at_random.ignoring_unknown(), pairs, alpha, tail)
    return LowerLimits(newcombe_limit(rates.known, pairs, alpha / 2), simultaneous, if_random)


def simultaneous_limit(rates: Rates, pairs: Pairs, alpha: float, tail: np.ndarray) -> np.ndarray:
    """(G5) before it is cut at B, as (pairs,). A gap passes its test where this is above zero."""
    return np.minimum(corrected_limit(rates, pairs, tail), newcombe_limit(rates, pairs, alpha / 2))


def describe(rates: GroupRates, pairs: Pairs, limits: LowerLimits) -> dict[str, np.ndarray]:
    """The columns, each (pairs,), that every table of gaps has.

    ``ci_low`` and ``ci_high`` are for one pair named in advance. ``simultaneous_low`` and ``_high`` hold for
    all pairs at once. ``rate_`` and ``n_`` are each group's rate and labelled images.
    """
    reference, group = (pairs.rate, pairs.first), (pairs.rate, pairs.second)
    estimate, estimable = pairs.gap(rates.at_random.central.estimate), pairs.both(rates.estimable)
    measured = {
        "estimate": np.where(np.abs(estimate) < TINY, 0, estimate),
        "ci_low": limits.alone,
        "ci_high": pairs.upper_limits(limits.alone),
        "simultaneous_low": limits.simultaneous,
        "simultaneous_high": pairs.upper_limits(limits.simultaneous),
        "rate_reference": rates.shown[reference],
        "rate_group": rates.shown[group],
    }
    return {
        **rates.names.take(pairs.rate)._asdict(),
        "reference": rates.sample.groups.names[pairs.first],
        "group": rates.sample.groups.names[pairs.second],
        **{name: np.where(estimable, values, np.nan) for name, values in measured.items()},
        "n_reference": rates.labelled[reference],
        "n_group": rates.labelled[group],
    }


def count_tests(estimable: np.ndarray) -> np.ndarray:
    """From (rates, groups) to (rates,): the ordered pairs, whose sum over a measure is T in (G4)."""
    n_groups = estimable.sum(axis=1)
    return n_groups * (n_groups - 1)


def bonferroni_factors(rates: GroupRates, plan: Plan) -> np.ndarray:
    """Mu in (G4), as (rates,)."""
    return plan.factors(rates.names.measure, count_tests(rates.estimable))


def corrected_p(p: np.ndarray, factor: np.ndarray, low: np.ndarray, alpha: float) -> np.ndarray:
    """(G4), all (pairs,). It is at most alpha exactly where the simultaneous limit ``low`` is above zero."""
    return np.where(low > 0, np.minimum(p * factor, alpha), np.clip(p * factor, np.nextafter(alpha, 1), 1))


def largest_possible_gap(own_bound: np.ndarray, judged: np.ndarray, decides: np.ndarray) -> np.ndarray:
    """B in (G5) for each pair that it covers, and otherwise infinity. All are (pairs,).

    The largest true gap is one pair's, so its bound needs no correction for their number.
    """
    covered = judged & decides
    return np.where(covered, own_bound[covered].max(initial=0), np.inf)


def passing_limit(own_bound: np.ndarray, simultaneous_high: np.ndarray, judged: np.ndarray) -> np.ndarray:
    """(G6), all (pairs,): the upper limit that a pass rests on. A pass needs every pair's, so they need no
    correction (an intersection-union test). A group that is too small to judge keeps the corrected one."""
    return np.where(judged, np.minimum(own_bound, simultaneous_high), simultaneous_high)


def tipping_odds(
    rates: GroupRates, pairs: Pairs, alpha: float, tail: np.ndarray, doubtful: np.ndarray
) -> np.ndarray:
    """(pairs,): for each ``doubtful`` gap, the largest of ``TIPPING_ODDS`` under which (L4) confirms it.

    The images of unknown group would have to be more skewed than that to explain it. It is at least 1.
    """
    found, confirmed = np.where(doubtful, 1.0, np.nan), np.flatnonzero(doubtful)
    for odds in TIPPING_ODDS[1:]:
        if not len(confirmed):
            break
        wanted, position = np.unique(pairs.rate[confirmed], return_inverse=True)
        bounded = estimate_rates(rates.sample.totals[1], rates.definitions.take(wanted), odds)
        tested = pairs.where(confirmed)._replace(rate=position)
        confirmed = confirmed[simultaneous_limit(bounded, tested, alpha, tail[confirmed]) > 0]
        found[confirmed] = odds
    return found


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
    all_images, all_successes = images[first] + images[second], successes[first] + successes[second]
    return hypergeom.sf(successes[first] - 1, all_images, all_successes, images[first])


def fisher_holds(rates: GroupRates) -> np.ndarray:
    """(rates,): a recall whose hits all had one chance of a label, and whose misses did too. Like the
    paper's test, it then ignores subjects."""
    cells, labelled = rates.sample.at_random.cells, rates.sample.groups.codes != UNLABELLED
    outcomes = cells.outcomes[0]  # (expressions, miss or hit, cells)
    all_labelled = outcomes.sum(axis=1) @ cells.count(~labelled) == 0
    one_cell_each = (outcomes.sum(axis=2) <= 1).all(axis=1)
    return (rates.names.measure == RECALL) & (rates.terms @ (all_labelled | one_cell_each))
