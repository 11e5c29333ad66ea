"""Which test images to label, and what gap that many labels can detect."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from fairfer_lib._utils.errors import InputError
from fairfer_lib.stats.cells import Cells, sum_by
from fairfer_lib.stats.estimation import AVERAGE
from fairfer_lib.stats.guesses import read_guesses
from fairfer_lib.stats.inputs import MIN_SUBJECTS, Options
from fairfer_lib.stats.recalls import PSEUDO_LABELS

POWER = 0.8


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
    cells = Cells.of(expressions, predictions, subjects, strata)
    done = _mask(labelled, cells.length)[cells.rows]
    wanted = _allocate(cells, done, budget)
    # Each round needs its own random numbers, even when it is given the same seed.
    rng = np.random.default_rng([seed, int(done.sum())])
    people = np.unique(cells.subjects, return_inverse=True)[1]
    keys = [rng.permutation(len(people)), rng.permutation(people.max() + 1)[people]]
    if guesses is not None:
        chances = read_guesses(guesses, cells.length).to_numpy()[cells.rows]
        chances = (sum_by(people, chances) / np.bincount(people)[:, None])[people]
        keys += [chances.max(axis=1), chances.argmax(axis=1)]
    # Even steps from a random start through the sorted cell give every image the same chance.
    order = np.lexsort([*keys, cells.codes])
    queues = np.split(order[~done[order]], np.cumsum(cells.count(~done))[:-1])
    chosen = [
        queue[(np.arange(count) * len(queue) + rng.integers(max(len(queue), 1))) // max(count, 1)]
        for queue, count in zip(queues, wanted, strict=True)
    ]
    return np.sort(cells.rows[np.concatenate(chosen)])


def label_strata(expressions: Any, predictions: Any) -> np.ndarray:
    """The ``strata`` of a sample chosen with these predictions: a number per image, to keep with it."""
    cells = Cells.of(expressions, predictions)
    strata = np.full(cells.length, -1)
    strata[cells.rows] = cells.codes
    return strata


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
) -> pd.DataFrame:
    """The shortfall in a group's recall that the corrected test finds four times in five with this budget.

    The arguments are those of :func:`choose_labels`. Guesses give the groups' shares, and without them there
    are two equal groups. Nothing says yet how good the guesses are, so their help is not counted.

    Returns
    -------
    DataFrame
        For each expression and the average, and each group against the largest (``reference``): ``gap``,
        which is NaN where no possible gap would be found, and the expression's ``n_labels``. With several
        models, the largest of their gaps.
    """
    Options(alpha=alpha)
    cells = Cells.of(expressions, predictions, subjects, strata)
    done = _mask(labelled, cells.length)[cells.rows]
    seen, sizes = cells.count(done) + _allocate(cells, done, budget), cells.sizes
    even = pd.DataFrame(0.5, range(cells.length), ["one half", "the other half"])
    chances = even if guesses is None else read_guesses(guesses, cells.length)
    if chances.shape[1] < 2:
        raise InputError("guesses must have a column for each of at least two groups")
    present = np.unique(cells.expressions.codes)
    shares = sum_by(cells.expressions.codes, chances.to_numpy()[cells.rows] + 1e-9)[present]
    reference = shares.sum(axis=0).argmax()
    others = np.delete(np.arange(shares.shape[1]), reference)
    shares /= shares.sum(axis=1, keepdims=True)

    # From here arrays are candidate gaps by models by expressions by other groups (by miss and hit).
    sides = cells.sides[:, present]
    images = (sides @ sizes)[:, :, None]
    # The labels that a plain random sample of a side's images would need, to be as good.
    worth = images**2 / np.maximum(sides @ (sizes**2 / np.maximum(seen, 1e-9)), 1)[:, :, None]
    worth /= 1 + (_design_effects(cells)[:, present, None, None] - 1) * worth / np.maximum(images, 1)
    recall, share = images[..., 1] / images.sum(axis=-1), shares[:, others]
    # The overall recall is known, so the group's shortfall is everyone else's gain, and has a limit.
    candidates = np.linspace(0, 1, 1001)[1:, None, None, None]
    gaps = np.minimum(candidates, np.minimum((1 - recall) / share, recall / (1 - share)))
    log_odds, variances, in_points = [], [], []
    for part, rate in (shares[:, [reference]], recall + share * gaps), (share, recall - (1 - share) * gaps):
        of_side = part[..., None] * np.stack([1 - rate, rate], axis=-1) * images.sum(axis=-1, keepdims=True)
        labels = np.maximum(worth * of_side / np.maximum(images, 1), 0) + PSEUDO_LABELS
        log_odds.append(np.log(labels[..., 1] / labels[..., 0]))
        variances.append((1 / labels).sum(axis=-1))
        in_points.append(variances[-1] * (rate * (1 - rate)) ** 2)
    scores = (log_odds[0] - log_odds[1]) / np.sqrt(np.add(*variances))
    average = gaps.sum(axis=2) / np.sqrt(np.add(*in_points).sum(axis=2) + 1e-12)

    tests = shares.shape[1] * (shares.shape[1] - 1)
    found = [
        np.where(score >= ndtri(1 - alpha / family) + ndtri(POWER), size, np.inf).min(axis=0).max(axis=0)
        for score, size, family in ((scores, gaps, tests * len(present)), (average, gaps.mean(axis=2), tests))
    ]
    spent = (sides[0] @ seen).sum(axis=1).astype(int)
    return pd.DataFrame(
        {
            "expression": pd.Index([*cells.expressions.names[present], AVERAGE]).repeat(len(others)),
            "reference": chances.columns[reference],
            "group": np.tile(chances.columns[others], len(present) + 1),
            "gap": pd.Series(np.vstack(found).ravel()).replace(np.inf, np.nan),
            "n_labels": np.repeat([*spent, spent.sum()], len(others)),
        }
    )


def _design_effects(cells: Cells) -> np.ndarray:
    """How many times repeated subjects multiply the variance of each model's recall of each expression."""
    unit, _, unit_expression = cells.units()
    codes, n_expressions = cells.expressions.codes, len(cells.expressions)
    residuals = (
        cells.hits.T - (sum_by(codes, cells.hits.T) / np.maximum(np.bincount(codes), 1)[:, None])[codes]
    )
    clustered = sum_by(unit_expression, sum_by(unit, residuals) ** 2, n_expressions)
    return np.maximum(clustered / np.maximum(sum_by(codes, residuals**2, n_expressions), 1e-9), 1).T


def _allocate(cells: Cells, done: np.ndarray, budget: int) -> np.ndarray:
    """New labels per cell: two in each first, then each label where it cuts the variance most."""
    if not isinstance(budget, Integral) or isinstance(budget, bool) or budget < 1:
        raise InputError(f"budget must be a whole number of labels, 1 or more, not {budget!r}")
    sizes, sides = cells.sizes, cells.sides
    images = sides @ sizes
    # A recall's log odds are as unsure for its hits as for its misses. Weighing by the variance of a hit
    # lies between the least error in points of recall and the same power for every expression.
    spread = (images + 1).prod(axis=2) / (images.sum(axis=2) + 2) ** 2
    need = sizes**2 * np.einsum("me,mes,mesc->c", spread, 1 / np.maximum(images, 1) ** 2, sides)
    cell = np.repeat(np.arange(len(sizes)), sizes)
    before = np.arange(len(cell)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    gain = need[cell] / np.maximum(before * (before + 1), 1)
    order = np.lexsort([-gain, np.minimum(before, MIN_SUBJECTS)])
    order = order[(before >= cells.count(done)[cell])[order]]
    return np.bincount(cell[order[:budget]], minlength=len(sizes))


def _mask(labelled: Any, length: int) -> np.ndarray:
    given = np.asarray([] if labelled is None else labelled)
    if given.dtype == bool and given.shape == (length,):
        return given
    if given.ndim != 1 or (
        given.size and (given.dtype.kind not in "iu" or given.min() < 0 or given.max() >= length)
    ):
        raise InputError(f"labelled must be row positions from 0 to {length - 1:,}, or one boolean per image")
    return np.isin(np.arange(length), given)
