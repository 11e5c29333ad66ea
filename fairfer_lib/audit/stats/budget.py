"""Which test images to label, and what gap that many labels can detect.

Let a group have the share s of an expression's faces, the largest group s_0, and the overall recall the log
odds o. With z_q the normal quantile, a one-sided test at the corrected tail tau finds four times in five::

    (L5)  gap = expit(o + s delta) - expit(o - (1 - s) delta),    delta = (z_(1 - tau) + z_0.8) sigma
          sigma^2 = (V_all + omega (V - V_all)) (1 / s + 1 / s_0)

V is (L2), and V_all is that with every label. Omega is the share of the labels' variance that the guesses f
leave: sum_g mean(f (1 - f)) / sum_g mean(f) (1 - mean(f)), and at least 0.2.

For average recall, the expressions e share one delta, with sigma^2 = sum_e b^2 sigma_e^2 / (sum_e b)^2, where
b is each one's recall times its miss rate. Its gap is the mean of theirs.
"""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri

from fairfer_lib._utils.errors import InputError
from fairfer_lib.audit.stats.allocation import (
    label_order,
    log_odds_variance,
    recall_design_effects,
    share_guesses_leave,
    systematic_sample,
)
from fairfer_lib.audit.stats.alpha import Plan
from fairfer_lib.audit.stats.cells import Cells, sum_by
from fairfer_lib.audit.stats.group_rates import AVERAGE, CONFUSION, FALSE_POSITIVE, MEAN_RECALL, RECALL
from fairfer_lib.audit.stats.guesses import read_guesses
from fairfer_lib.core.inputs import Options

POWER = 0.8
# With a larger standard error of the log odds, a group has about one labelled miss, and no gap is found.
LARGEST_ERROR = 1.25


def choose_labels(
    expressions: Any,
    predictions: Any,
    budget: int,
    *,
    guesses: Any = None,
    subjects: Any = None,
    labelled: Any = None,
    strata: Any = None,
    seed: int = 0,
) -> np.ndarray:
    """Choose the test images whose group labels say most about the gaps in recall.

    Each expression's misses get as many labels as its hits, while they last. Among them every image has the
    same chance, so the sample serves any attribute. Pass the answers to :func:`estimate_deo`: plain
    :func:`deo` on them is biased.

    Parameters
    ----------
    expressions : one label per test image
    predictions : one label per test image, or a DataFrame with a column per model
        A sample chosen for several models must be estimated with ``strata``.
    budget : int
        How many more images to label. If fewer are left, all of them are chosen.
    guesses, subjects : optional
        As for :func:`estimate_deo`. The sample is spread evenly over them; no image's chance changes.
    labelled : row positions, or one boolean per image, optional
        The images of earlier rounds. They are not chosen again, and all rounds together are one sample.
    strata : one label per image, optional
        As for :func:`estimate_deo`, where an earlier round was chosen for other models.
    seed : int

    Returns
    -------
    ndarray
        Row positions, in rising order. Show them shuffled, so that an unfinished round is still random.

    Examples
    --------
    >>> rows = choose_labels(["joy"] * 100, ["joy"] * 90 + ["fear"] * 10, 12)
    >>> len(rows), int((rows >= 90).sum())
    (12, 6)
    """
    Options(seed=seed)
    cells = Cells.of(expressions, predictions, subjects, strata, guesses=guesses, labelled=labelled)
    done = _mask(labelled, cells.length)[cells.rows]
    wanted = _allocate(cells, done, budget)
    # Each round needs its own random numbers, even when it is given the same seed.
    rng = np.random.default_rng([seed, int(done.sum())])
    chances = None if guesses is None else read_guesses(guesses, cells.length).to_numpy()[cells.rows]
    order = _sorted_frame(cells, chances, rng)
    by_cell = np.split(order[~done[order]], np.cumsum(cells.count(~done))[:-1])
    chosen = [systematic_sample(rows, size, rng) for rows, size in zip(by_cell, wanted, strict=True)]
    return np.sort(cells.rows[np.concatenate(chosen)])


def _sorted_frame(cells: Cells, guesses: np.ndarray | None, rng: np.random.Generator) -> np.ndarray:
    """The images in order of cell, then of their subject's guessed group and its probability, then of
    subject, and otherwise at random. A systematic sample is spread evenly over all of those."""
    subjects = cells.subjects
    least_important_first = [rng.permutation(len(subjects)), rng.permutation(subjects.max() + 1)[subjects]]
    if guesses is not None:
        subject_guess = (sum_by(subjects, guesses) / np.bincount(subjects)[:, None])[subjects]
        least_important_first += [subject_guess.max(axis=1), subject_guess.argmax(axis=1)]
    return np.lexsort([*least_important_first, cells.codes])


def detectable_gap(
    expressions: Any,
    predictions: Any,
    budget: int,
    *,
    guesses: Any = None,
    subjects: Any = None,
    labelled: Any = None,
    strata: Any = None,
    alpha: float = 0.05,
    decide_on: str | None = None,
) -> pd.DataFrame:
    """The shortfall in a group's recall that the corrected test finds four times in five with this budget.

    The arguments are those of :func:`choose_labels`. Guesses give the groups' shares, and without them there
    are two equal groups. They are taken to help as much as their confidence implies. The measures
    share ``alpha`` as they do in an audit with this ``decide_on``. The caller gives the ``alpha`` that is
    left for this attribute, model and round.

    Returns
    -------
    DataFrame
        For each expression and the average, and each group against the largest (``reference``): ``gap``,
        which is NaN where no possible gap would be found, and the expression's ``n_labels``. With several
        models, the largest of their gaps.
    """
    Options(alpha=alpha)
    cells = Cells.of(expressions, predictions, subjects, strata, guesses=guesses, labelled=labelled)
    done = _mask(labelled, cells.length)[cells.rows]
    n_labelled = cells.count(done) + _allocate(cells, done, budget)
    even = pd.DataFrame(0.5, range(cells.length), ["one half", "the other half"])
    chances = even if guesses is None else read_guesses(guesses, cells.length)
    if chances.shape[1] < 2:
        raise InputError("guesses must have a column for each of at least two groups")
    present = np.unique(cells.expressions.codes)
    members = sum_by(cells.expressions.codes, chances.to_numpy()[cells.rows] + 1e-9)[present]
    shares = members / members.sum(axis=1, keepdims=True)  # (expressions, groups)
    reference = members.sum(axis=0).argmax()
    others = np.delete(np.arange(shares.shape[1]), reference)

    # From here arrays are (models, expressions, other groups).
    images = (cells.outcomes @ cells.sizes)[:, present] + 0.5
    log_odds = np.log(images[..., 1:] / images[..., :1])
    design_effect = recall_design_effects(cells)
    sampled, complete = (log_odds_variance(cells, each, design_effect) for each in (n_labelled, cells.sizes))
    helped = complete + share_guesses_leave(chances.to_numpy()[cells.rows]) * (sampled - complete)
    variance = helped[:, present, None] * (1 / shares[:, others] + 1 / shares[:, [reference]])

    n_pairs, has_errors = shares.shape[1] * (shares.shape[1] - 1), len(cells.predictions[0]) > 2
    measures = np.array([RECALL, MEAN_RECALL, FALSE_POSITIVE, CONFUSION])
    tests = n_pairs * np.array([len(present), 1, has_errors, has_errors])
    recall_tail, average_tail, *_ = alpha / Plan(alpha, decide_on=decide_on).factors(measures, tests)
    each = gap_found(log_odds, shares[:, others], variance, recall_tail)
    average = gap_found(log_odds, shares[:, others], common_shift_variance(log_odds, variance), average_tail)

    spent = (cells.outcomes[0, present] @ n_labelled).sum(axis=1).astype(int)
    return pd.DataFrame(
        {
            "expression": pd.Index([*cells.expressions.names[present], AVERAGE]).repeat(len(others)),
            "reference": chances.columns[reference],
            "group": np.tile(chances.columns[others], len(present) + 1),
            "gap": np.vstack([each.max(axis=0), average.mean(axis=1).max(axis=0)]).ravel(),
            "n_labels": np.repeat([*spent, spent.sum()], len(others)),
        }
    )


def gap_found(log_odds: np.ndarray, share: np.ndarray, variance: np.ndarray, tail: float) -> np.ndarray:
    """(L5): the gap in recall whose log odds ratio a one-sided test finds with the chance ``POWER``.

    The arrays broadcast to (models, expressions, groups): the overall recall's ``log_odds``, the group's
    ``share`` of the faces, and the ``variance`` of the log odds ratio.
    """
    error = np.sqrt(variance)
    log_odds_ratio = (ndtri(1 - tail) + ndtri(POWER)) * error
    # The overall recall is known, so the group's shortfall is everyone else's gain.
    gap = expit(log_odds + share * log_odds_ratio) - expit(log_odds - (1 - share) * log_odds_ratio)
    return np.where(error < LARGEST_ERROR, gap, np.nan)


def common_shift_variance(log_odds: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """(L5), as (models, 1, groups): the variance of a log odds ratio that all expressions share, as the
    average recall measures it."""
    slope = expit(log_odds) * expit(-log_odds)
    return (slope**2 * variance).sum(axis=1, keepdims=True) / slope.sum(axis=1, keepdims=True) ** 2


def _allocate(cells: Cells, done: np.ndarray, budget: int) -> np.ndarray:
    if not isinstance(budget, Integral) or isinstance(budget, bool) or budget < 1:
        raise InputError(f"budget must be a whole number of labels, 1 or more, not {budget!r}")
    return np.bincount(label_order(cells, done)[:budget], minlength=len(cells.sizes))


def _mask(labelled: Any, length: int) -> np.ndarray:
    given = np.asarray([] if labelled is None else labelled)
    if given.dtype == bool and given.shape == (length,):
        return given
    if given.ndim != 1 or (
        given.size and (given.dtype.kind not in "iu" or given.min() < 0 or given.max() >= length)
    ):
        raise InputError(f"labelled must be row positions from 0 to {length - 1:,}, or one boolean per image")
    return np.isin(np.arange(length), given)
