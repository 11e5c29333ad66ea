"""Labelling in rounds: each look's share of alpha, and how many more labels would decide.

Tags such as (L6) are formulas in the manual's ``label-statistics.md``.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from fairfer_lib.audit.stats.allocation import label_order, log_odds_variance, recall_design_effects
from fairfer_lib.audit.stats.budget import POWER
from fairfer_lib.audit.stats.cells import Cells
from fairfer_lib.audit.stats.gaps import bonferroni_factors, pair_interval
from fairfer_lib.audit.stats.group_rates import GroupRates
from fairfer_lib.audit.stats.limits import Pairs

DRAWS = 200
# 50, 75, 100, 150 and so on.
BUDGETS = np.outer(2 ** np.arange(20), [50, 75]).ravel()


def share_of_alpha(labelled: Sequence[float]) -> float:
    """(L6): the share of alpha for the latest look. The shares of any number of looks sum to at most 1.

    Parameters
    ----------
    labelled : sequence of float
        The share of the images that had a label at each look so far.

    Returns
    -------
    float
        About a half, a sixth, a twelfth and so on. A look at every label takes all that is left.

    Examples
    --------
    >>> [round(share_of_alpha(looks), 2) for looks in ([1], [0.1], [0.1, 0.2], [0.1, 0.2, 1])]
    [1.0, 0.51, 0.17, 0.32]
    """
    left = [1.0, *((1 - share**2) / (look + 1) for look, share in enumerate(labelled, 1))]
    return left[-2] - left[-1] if labelled else 1.0


class Evidence(NamedTuple):
    """What is known of each gap so far. Every array is (gaps,), but ``mix``, which is (gaps, expressions).

    ``unknown_margin`` is how far the images of unknown group could move the estimate, either way.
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
    alpha: float,
    *,
    families: int = 1,
    looks: Sequence[float] = (),
) -> int | None:
    """How many more labels, in one round, would probably show every gap within the tolerance or one beyond.

    Parameters
    ----------
    cells : Cells
    done : (images,)
        Which of their images have a label.
    rates : GroupRates or None
        What the labels show. Without any, there are taken to be two groups of one size.
    tolerance, alpha : float
    families : int
        Attributes times models.
    looks : sequence of float
        As for :func:`share_of_alpha`.

    Returns
    -------
    int or None
        None if labelling every image would probably not decide.
    """
    has_gaps = rates is not None and (rates.estimable.sum(axis=1) > 1).any()
    evidence = evidence_from(rates) if rates and has_gaps else evidence_before_labels(cells)
    n_labelled, next_cells = cells.count(done), label_order(cells, done)
    design_effect = recall_design_effects(cells)

    def sampling_variance(counts: np.ndarray) -> np.ndarray:
        """X in (L7), as (gaps,): the variance that missing labels add, over that with every label."""
        some, every = (log_odds_variance(cells, each, design_effect)[0] for each in (counts, cells.sizes))
        return np.asarray(evidence.mix @ some / (evidence.mix @ every) - 1)

    left_by_guesses = np.ones(len(evidence.estimate))
    if rates and rates.sample.known.is_sample:
        left_by_guesses = share_left_by_guesses(evidence, sampling_variance(n_labelled))
    noise = np.random.default_rng(0).standard_normal((2, DRAWS, len(evidence.estimate)))
    true_gaps = draw_true_gaps(evidence, tolerance, noise[0])

    def chance_of_decision(budget: int) -> float:
        counts = n_labelled + np.bincount(next_cells[:budget], minlength=len(n_labelled))
        inflation = 1 + left_by_guesses * sampling_variance(counts)
        error = np.minimum(evidence.error_if_all_labelled * np.sqrt(inflation), evidence.error)
        estimates = draw_next_estimates(evidence, true_gaps, error, noise[1])
        level = alpha * share_of_alpha([*looks, counts.sum() / len(done)])
        return share_decided(evidence, estimates, error, tolerance, level, families)

    if not len(next_cells) or (best := chance_of_decision(len(next_cells))) < 0.5:
        return None
    budgets = map(int, BUDGETS[len(next_cells) > BUDGETS])
    enough = (budget for budget in budgets if chance_of_decision(budget) >= max(POWER * best, 0.5))
    return next(enough, len(next_cells))


def share_left_by_guesses(evidence: Evidence, sampling_variance: np.ndarray) -> np.ndarray:
    """g in (L7), as (gaps,). Guesses will help the next labels as much as they helped these."""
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
    families: int,
) -> float:
    """The share of the draws that pass or fail, by normal limits. ``estimates`` is (draws, gaps)."""
    size, margin = np.abs(estimates), evidence.unknown_margin
    low = size - margin + ndtri(level / families / evidence.bonferroni_factor) * error
    high = size + margin - ndtri(level / 2) * error
    return float(np.mean((low > tolerance).any(axis=1) | (high <= tolerance).all(axis=1)))


def evidence_before_labels(cells: Cells) -> Evidence:
    """A gap in each expression's recall, between two groups of one size, of which nothing is known."""
    variance = _recall_variance(cells)
    zeros, ones = np.zeros(len(variance)), np.ones(len(variance))
    # Recall has half of alpha, for two one-sided tests of each expression.
    return Evidence(
        np.eye(len(variance)), zeros, ones, 2 * np.sqrt(variance), zeros, 4 * len(variance) * ones
    )


def evidence_from(rates: GroupRates) -> Evidence:
    """Every rate's gap for every two groups. Of one that is not estimable yet, nothing is known."""
    pairs = Pairs.every(*rates.estimable.shape)
    pairs = pairs.where(pairs.first < pairs.second)
    row, first, second = pairs
    measured, rate = pairs.both(rates.estimable), rates.at_random.central
    mix = (rates.terms / rates.terms.sum(axis=1, keepdims=True))[row]

    low, high = pair_interval(rates.at_random.ignoring_unknown(), pairs, 0.025)
    error = np.where(measured, (high - low) / (2 * ndtri(0.975)), 1)

    smoothed = (rate.estimate * rate.trials + 1) / (rate.trials + 2)
    variance = smoothed * (1 - smoothed) * rate.pooled_design_effect / rate.trials_if_all_labelled
    counts = rates.sample.counts
    over_share = counts.sum() / (counts.sum(axis=0) + 0.5)  # (groups,)
    from_shares = mix**2 @ _recall_variance(rates.sample.cells) * (over_share[first] + over_share[second])
    if_all_labelled = np.sqrt(np.where(measured, variance[row, first] + variance[row, second], from_shares))

    half_range = (rates.at_random.highest.estimate - rates.at_random.lowest.estimate) / 2
    unknown_margin = measured * (half_range[row, first] + half_range[row, second])
    estimate = measured * pairs.gap(rate.estimate)
    return Evidence(mix, estimate, error, if_all_labelled, unknown_margin, bonferroni_factors(rates)[row])


def _recall_variance(cells: Cells) -> np.ndarray:
    """(expressions,): the binomial variance of the first model's recall, over all groups."""
    images = (cells.outcomes[0] @ cells.sizes) + 0.5
    return images.prod(axis=1) / images.sum(axis=1) ** 3
