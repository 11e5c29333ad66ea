"""Labelling in rounds: each look's share of alpha, and how many more labels would decide."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from fairfer_lib.audit.stats.budget import POWER, log_odds_variance, queue
from fairfer_lib.audit.stats.cells import Cells
from fairfer_lib.audit.stats.gaps import corrections, lower_limit
from fairfer_lib.audit.stats.group_rates import GroupRates
from fairfer_lib.audit.stats.rates import Rates

DRAWS = 200
# 50, 75, 100, 150 and so on.
BUDGETS = np.outer(2 ** np.arange(20), [50, 75]).ravel()


def share_of_alpha(labelled: Sequence[float]) -> float:
    """The share of alpha for the latest look. The shares of any number of looks sum to at most 1.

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
    done : array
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
    seen, waiting = cells.count(done), queue(cells, done)
    mixes, gap, error, full, slack, correction = _so_far(cells, rates)

    def excess(counts: np.ndarray) -> np.ndarray:
        """The variance that missing labels add, over that with every label."""
        return np.asarray(mixes @ log_odds_variance(cells, counts)[0] / (mixes @ least) - 1)

    least = log_odds_variance(cells, cells.sizes)[0]
    # Guesses will help the next labels as much as they helped these.
    sampled = rates is not None and (rates.sample.known.stands_for > 1).any()
    remains = np.clip((error**2 / full**2 - 1) / np.maximum(excess(seen), 1e-9), 0.1, 1) if sampled else 1
    # The true gaps are drawn about their estimates, pulled towards zero unless they stand out from the noise.
    chance = 2 * np.log(len(gap) + 1)
    prior = np.maximum(gap**2 - chance * error**2, 0) + tolerance**2 / (2 * chance)
    trust, luck = prior / (prior + error**2), np.random.default_rng(0).standard_normal((2, DRAWS, len(gap)))
    truth = trust * gap + np.sqrt(trust) * error * luck[0]

    def decides(budget: int) -> float:
        counts = seen + np.bincount(waiting[:budget], minlength=len(seen))
        later = np.minimum(full * np.sqrt(1 + remains * excess(counts)), error)
        kept = (later / error) ** 2
        size = np.abs(truth + kept * (gap - truth) + later * np.sqrt(1 - kept) * luck[1])
        level = alpha * share_of_alpha([*looks, counts.sum() / len(done)])
        fails = size - slack + ndtri(level / families / correction) * later > tolerance
        passes = size + slack - ndtri(level / 2) * later <= tolerance
        return float(np.mean(fails.any(axis=1) | passes.all(axis=1)))

    if not len(waiting) or (best := decides(len(waiting))) < 0.5:
        return None
    enough = (
        int(each) for each in BUDGETS[len(waiting) > BUDGETS] if decides(each) >= max(POWER * best, 0.5)
    )
    return next(enough, len(waiting))


def _so_far(cells: Cells, rates: GroupRates | None) -> tuple[np.ndarray, ...]:
    """For each gap: its expressions' weights, estimate, standard error now and with every label, how far the
    images that nobody can place could move it, and its correction."""
    images = (cells.outcomes[0] @ cells.sizes) + 0.5
    variance = images.prod(axis=1) / images.sum(axis=1) ** 3
    if rates is None or (rates.estimable.sum(axis=1) < 2).all():
        nothing = np.zeros(len(images))
        return (
            np.eye(len(images)),
            nothing,
            nothing + 1,
            2 * np.sqrt(variance),
            nothing,
            nothing + 4 * len(images),
        )
    n_rates, n_groups = rates.estimable.shape
    row, first, second = np.nonzero(np.tile(np.triu(np.ones((n_groups, n_groups)), 1), (n_rates, 1, 1)))
    measured = rates.estimable[row, first] & rates.estimable[row, second]
    mixes = (rates.terms / rates.terms.sum(axis=1, keepdims=True))[row]

    rate, lowest, highest, correlation = rates.at_random
    plain = Rates(rate, rate, rate, correlation)
    width = -lower_limit(plain, (row, second, first), 0.025) - lower_limit(plain, (row, first, second), 0.025)
    smooth = (rate.estimate * rate.size + 1) / (rate.size + 2)
    own = smooth * (1 - smooth) * rate.steady_effect / rate.full_size
    rarity = rates.sample.counts.sum() / (rates.sample.counts.sum(axis=0) + 0.5)
    expected = mixes**2 @ variance * (rarity[first] + rarity[second])
    spread = (highest.estimate - lowest.estimate) / 2
    return (
        mixes,
        measured * (rate.estimate[row, first] - rate.estimate[row, second]),
        np.where(measured, width / (2 * ndtri(0.975)), 1),
        np.sqrt(np.where(measured, own[row, first] + own[row, second], expected)),
        measured * (spread[row, first] + spread[row, second]),
        corrections(rates)[row],
    )
