"""What would settle an open decision: how many more labels, or how many more test faces.

**More labels.** Each deciding gap, between the groups j and k, has an estimate D, and a standard error e from
the width of (G1) without the unknown faces. After a further budget, that error would be e'::

    (L7)  e'^2 = min(e^2, e_all^2 (1 + omega Y)),    Y = sum_h m_h V_h / sum_h m_h V_h,all - 1
          e_all^2 = sum_(g = j, k) (v_g / gamma_g) sum_h c_hg m_h

with the audited model's V from (L2), and c and gamma from (R1) and (R3). v = p (1 - p) d* is one face's
variance, with a success and a failure added. A gap that is not measured yet has D = 0 and e = 1, and its
e_all is binomial, from the overall recalls and the groups' shares of the labels. Omega is as in (L5) until
there is a sample, and then whatever from 0.1 to 1 makes (L7) true of the labels so far.

The audit draws 200 sets of the G true gaps Delta, and of the next estimates D'::

    (L8)  Delta ~ Normal(b D, b e^2),    b = psi / (psi + e^2)
          psi = max(D^2 - kappa e^2, 0) + tolerance^2 / (2 kappa),    kappa = 2 ln(G + 1)
    (L9)  D' ~ Normal(Delta + r (D - Delta), (1 - r) e'^2),    r = e'^2 / e^2

A draw fails if some |D'| - u - z_(1 - alpha / mu) e' is above the tolerance, and passes if every
|D'| + u + z_(1 - alpha l / 2) e' is within it. Here z_q is the normal quantile, mu and l are from (G4), and u
is half the range of each group's rate under (L4), summed over the two. The advice is the smallest budget that
decides at least half the time, and four fifths as often as labelling everything would. If everything would
decide less than half the time, the set is too small.

**More test faces.** A gap is *open* if it is not measured, or if -L(alpha l / 2) is above the tolerance
either way round. Where a group's N faces of an expression count in such a gap, they are raised to N'::

    (L10) N' = max(N, 4 K v_recall, 10),    e'^2 = min(e^2, sum_(g = j, k) v_g sum_h m_h^2 / N'_hg)

where v_recall is v for that group's recall. The advice is for the first K of 10, 25, 50, 75, 100, 150 and so
on at which (L8) and (L9) decide four times in five, with every face labelled.

Neither advice covers a gap at a common mix or in an intersection.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from fairfer_lib.audit.stats.allocation import (
    label_order,
    log_odds_variance,
    recall_design_effects,
    share_guesses_leave,
)
from fairfer_lib.audit.stats.alpha import Plan, share_of_alpha
from fairfer_lib.audit.stats.budget import POWER
from fairfer_lib.audit.stats.cells import Cells
from fairfer_lib.audit.stats.gaps import ENOUGH_SUBJECTS, bonferroni_factors
from fairfer_lib.audit.stats.group_rates import MEAN_RECALL, RECALL, GroupRates, equal_mix
from fairfer_lib.audit.stats.limits import Pairs, newcombe_limit

DRAWS = 200
# 50, 75, 100, 150 and so on.
SIZES = np.outer(2 ** np.arange(20), [50, 75]).ravel()
# The largest K in (L10). Where that would not decide, no number of faces is advised.
MOST_FACES = 76_800


class Evidence(NamedTuple):
    """What is known of each gap so far. Every array is (gaps,), but ``mix``, which is (gaps, expressions).

    ``unknown_margin`` is how far the images of unknown group could move the estimate, either way.
    ``bonferroni_factor`` is mu in (G4) for a look that has all of alpha.
    """

    mix: np.ndarray
    estimate: np.ndarray
    error: np.ndarray
    error_if_all_labelled: np.ndarray
    unknown_margin: np.ndarray
    bonferroni_factor: np.ndarray


def labels_needed(
    cells: Cells,
    done: np.ndarray,
    rates: GroupRates | None,
    tolerance: float,
    plan: Plan,
    *,
    looks: Sequence[float] = (),
    guesses: np.ndarray | None = None,
) -> int | None:
    """How many more labels, in one round, would probably show every gap within the tolerance or one beyond.

    Parameters
    ----------
    cells : Cells
    done : (images,)
        Which of their images have a label.
    rates : GroupRates or None
        What the labels show. Without any, there are taken to be two groups of one size.
    tolerance : float
    plan : Plan
    looks : sequence of float
        As for :func:`share_of_alpha`.
    guesses : (images, groups), optional
        Until there is a sample of labels, their own confidence says how much they will help.

    Returns
    -------
    int or None
        None if labelling every image would probably not decide.
    """
    has_gaps = rates is not None and _deciding_pairs(rates, plan).both(rates.estimable).any()
    evidence = evidence_from(rates, plan) if rates and has_gaps else evidence_before_labels(cells, plan)
    n_labelled, next_cells = cells.count(done), label_order(cells, done)
    design_effect = recall_design_effects(cells)

    def sampling_variance(counts: np.ndarray) -> np.ndarray:
        """Y in (L7), as (gaps,): the variance that missing labels add, over that with every label."""
        some, every = (log_odds_variance(cells, each, design_effect)[0] for each in (counts, cells.sizes))
        return np.asarray(evidence.mix @ some / (evidence.mix @ every) - 1)

    left_by_guesses = np.full(len(evidence.estimate), share_guesses_leave(guesses))
    if rates and has_gaps and rates.sample.known.is_sample:
        left_by_guesses = share_left_so_far(evidence, sampling_variance(n_labelled))
    noise = np.random.default_rng(0).standard_normal((2, DRAWS, len(evidence.estimate)))
    true_gaps = draw_true_gaps(evidence, tolerance, noise[0])

    def chance_of_decision(budget: int) -> float:
        counts = n_labelled + np.bincount(next_cells[:budget], minlength=len(n_labelled))
        inflation = 1 + left_by_guesses * sampling_variance(counts)
        error = np.minimum(evidence.error_if_all_labelled * np.sqrt(inflation), evidence.error)
        estimates = draw_next_estimates(evidence, true_gaps, error, noise[1])
        level = plan.alpha * share_of_alpha([*looks, counts.sum() / len(done)])
        return share_decided(evidence, estimates, error, tolerance, level)

    if not len(next_cells) or (best := chance_of_decision(len(next_cells))) < 0.5:
        return None
    budgets = map(int, SIZES[len(next_cells) > SIZES])
    enough = (budget for budget in budgets if chance_of_decision(budget) >= max(POWER * best, 0.5))
    return next(enough, len(next_cells))


def faces_needed(rates: GroupRates, tolerance: float, plan: Plan) -> pd.DataFrame:
    """(L10): about how many more labelled test faces would probably decide, by expression and group.

    Returns
    -------
    DataFrame
        The ``expression`` and ``group``, the ``faces`` that there are, and how many ``more``, largest first.
        It is empty if no number would do, as when a gap lies at the tolerance.
    """
    sample, evidence, pairs = rates.sample, evidence_from(rates, plan), _deciding_pairs(rates, plan)
    faces = sample.images.clip(0)  # (expressions, groups)
    mix = equal_mix(_all_terms(rates)).T  # (rates, expressions)
    noise = np.random.default_rng(0).standard_normal((2, DRAWS, len(evidence.estimate)))
    true_gaps = draw_true_gaps(evidence, tolerance, noise[0])
    # Each gap's variance, from one face of each expression in either group, as (gaps, groups).
    one_face = _face_variance(rates)[pairs.rate]
    # A recall's variance, as a share of the greatest that one face can have, as (expressions, groups).
    recall_variance = 4 * _face_variance(rates)[rates.names.measure == RECALL]
    in_open_gap = _in_open_gaps(rates, pairs, tolerance, plan)

    more = np.zeros_like(faces)
    for size in (ENOUGH_SUBJECTS, 25, *SIZES[SIZES <= MOST_FACES]):
        wanted = np.maximum(faces, in_open_gap * np.maximum(size * recall_variance, ENOUGH_SUBJECTS))
        variance = one_face * (mix**2 @ (1 / wanted.clip(1)))[pairs.rate]
        gap = np.arange(len(variance))
        error = np.minimum(np.sqrt(variance[gap, pairs.first] + variance[gap, pairs.second]), evidence.error)
        estimates = draw_next_estimates(evidence, true_gaps, error, noise[1])
        if (wanted > faces).any() and share_decided(
            evidence, estimates, error, tolerance, plan.alpha
        ) >= POWER:
            more = wanted - faces
            break
    expression, group = np.nonzero(more)
    table = {
        "expression": sample.cells.expressions.names[expression],
        "group": sample.groups.names[group],
        "faces": np.rint(faces[expression, group]).astype(int),
        "more": _rounded_up(more[expression, group]),
    }
    return pd.DataFrame(table).sort_values("more", ascending=False, kind="stable", ignore_index=True)


def _in_open_gaps(rates: GroupRates, pairs: Pairs, tolerance: float, plan: Plan) -> np.ndarray:
    """(expressions, groups): the faces that count in a gap not yet shown to be within the tolerance."""
    both_orders = pairs, Pairs(pairs.rate, pairs.second, pairs.first)
    lowest = np.min(
        [newcombe_limit(rates.known, each, plan.alpha * plan.look / 2) for each in both_orders], axis=0
    )
    still_open = pairs.where((-lowest > tolerance) | ~_measured(rates, pairs))
    in_gap = np.zeros_like(rates.estimable)  # (rates, groups)
    in_gap[still_open.rate, still_open.first] = in_gap[still_open.rate, still_open.second] = True
    return _all_terms(rates).T @ in_gap


def _rounded_up(counts: np.ndarray) -> np.ndarray:
    """To tens, or to two significant figures."""
    unit = 10 ** np.maximum(np.floor(np.log10(counts)) - 1, 1)
    return (np.ceil(counts / unit) * unit).astype(int)


def share_left_so_far(evidence: Evidence, sampling_variance: np.ndarray) -> np.ndarray:
    """Omega in (L7), as (gaps,). Guesses will help the next labels as much as they helped these."""
    found = (evidence.error / evidence.error_if_all_labelled) ** 2 - 1
    return np.clip(found / np.maximum(sampling_variance, 1e-9), 0.1, 1)


def draw_true_gaps(evidence: Evidence, tolerance: float, noise: np.ndarray) -> np.ndarray:
    """(L8), as (draws, gaps): about the estimates, shrunk towards zero unless they stand out from chance."""
    largest_by_chance = 2 * np.log(len(evidence.estimate) + 1)  # in squared standard errors
    beyond_chance = np.maximum(evidence.estimate**2 - largest_by_chance * evidence.error**2, 0)
    prior_variance = beyond_chance + tolerance**2 / (2 * largest_by_chance)
    shrinkage = prior_variance / (prior_variance + evidence.error**2)
    return shrinkage * evidence.estimate + np.sqrt(shrinkage) * evidence.error * noise


def draw_next_estimates(
    evidence: Evidence, true_gaps: np.ndarray, error: np.ndarray, noise: np.ndarray
) -> np.ndarray:
    """(L9), as (draws, gaps): the estimates once their standard ``error`` has fallen to this."""
    old_share = (error / evidence.error) ** 2
    return true_gaps + old_share * (evidence.estimate - true_gaps) + error * np.sqrt(1 - old_share) * noise


def share_decided(
    evidence: Evidence,
    estimates: np.ndarray,
    error: np.ndarray,
    tolerance: float,
    level: float,
) -> float:
    """The share of the draws that pass or fail, by normal limits. ``estimates`` is (draws, gaps)."""
    size, margin = np.abs(estimates), evidence.unknown_margin
    low = size - margin + ndtri(level / evidence.bonferroni_factor) * error
    high = size + margin - ndtri(level / 2) * error
    return float(np.mean((low > tolerance).any(axis=1) | (high <= tolerance).all(axis=1)))


def evidence_before_labels(cells: Cells, plan: Plan) -> Evidence:
    """Gaps in each expression's recall and in their average, between two groups of one size, of which nothing
    is known. If false positives or confusions decide, the recalls stand in for them."""
    variance = _recall_variance(cells)  # (expressions,)
    mix = np.vstack([np.eye(len(variance)), np.full(len(variance), 1 / len(variance))])
    measures = np.array([RECALL] * len(variance) + [MEAN_RECALL])
    if plan.decide_on not in (None, MEAN_RECALL):
        plan = plan._replace(decide_on=RECALL)
    factors = plan._replace(look=1).factors(measures, np.full(len(mix), 2))
    nothing = np.zeros(len(mix))
    evidence = Evidence(mix, nothing, nothing + 1, 2 * np.sqrt(mix**2 @ variance), nothing, factors)
    return Evidence(*(field[plan.decides(measures)] for field in evidence))


def evidence_from(rates: GroupRates, plan: Plan) -> Evidence:
    """Each deciding gap, for every two groups. Of one that is not estimable yet, nothing is known."""
    pairs = _deciding_pairs(rates, plan)
    row, first, second = pairs
    measured, rate, mix = (
        _measured(rates, pairs),
        rates.at_random.central,
        equal_mix(_all_terms(rates)).T[row],
    )

    both_orders = pairs, Pairs(row, second, first)
    width = -sum(newcombe_limit(rates.at_random.ignoring_unknown(), each, 0.025) for each in both_orders)
    error = np.where(measured, width / (2 * ndtri(0.975)), 1)

    variance = _face_variance(rates) / rate.trials_if_all_labelled
    counts = rates.sample.counts
    over_share = counts.sum() / (counts.sum(axis=0) + 0.5)  # (groups,)
    from_shares = mix**2 @ _recall_variance(rates.sample.cells) * (over_share[first] + over_share[second])
    if_all_labelled = np.sqrt(np.where(measured, variance[row, first] + variance[row, second], from_shares))

    half_range = (rates.at_random.highest.estimate - rates.at_random.lowest.estimate) / 2
    unknown_margin = measured * (half_range[row, first] + half_range[row, second])
    factors = bonferroni_factors(rates, plan._replace(look=1))[row]
    return Evidence(mix, measured * pairs.gap(rate.estimate), error, if_all_labelled, unknown_margin, factors)


def _deciding_pairs(rates: GroupRates, plan: Plan) -> Pairs:
    """Each two groups, in one order."""
    pairs = Pairs.every(*rates.estimable.shape)
    return pairs.where((pairs.first < pairs.second) & plan.decides(rates.names.measure)[pairs.rate])


def _all_terms(rates: GroupRates) -> np.ndarray:
    """(rates, expressions): those that each rate is over, once groups can be compared in all."""
    cells = rates.sample.cells
    return rates.names.terms(cells, np.ones(len(cells.expressions), bool))


def _measured(rates: GroupRates, pairs: Pairs) -> np.ndarray:
    """(pairs,): the gaps that are estimable, and over all of their expressions."""
    return pairs.both(rates.estimable) & (_all_terms(rates) == rates.terms).all(axis=1)[pairs.rate]


def _face_variance(rates: GroupRates) -> np.ndarray:
    """(rates, groups): one face's variance, with a success and a failure added, times the design effect."""
    rate = rates.at_random.central
    smoothed = (rate.estimate * rate.trials + 1) / (rate.trials + 2)
    return smoothed * (1 - smoothed) * rate.pooled_design_effect


def _recall_variance(cells: Cells) -> np.ndarray:
    """(expressions,): the binomial variance of the first model's recall, over all groups."""
    images = (cells.outcomes[0] @ cells.sizes) + 0.5
    return images.prod(axis=1) / images.sum(axis=1) ** 3
