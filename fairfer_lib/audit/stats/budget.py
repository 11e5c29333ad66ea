"""Which test images to label, and what gap that many labels can detect."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri

from fairfer_lib._utils.errors import InputError
from fairfer_lib.audit.stats.cells import Cells, sum_by
from fairfer_lib.audit.stats.gaps import SHARES
from fairfer_lib.audit.stats.group_rates import AVERAGE, FALSE_POSITIVE, MEAN_RECALL, RECALL
from fairfer_lib.audit.stats.guesses import read_guesses
from fairfer_lib.core.inputs import MIN_SUBJECTS, Options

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
    people = cells.subjects
    keys = [rng.permutation(len(people)), rng.permutation(people.max() + 1)[people]]
    if guesses is not None:
        chances = read_guesses(guesses, cells.length).to_numpy()[cells.rows]
        chances = (sum_by(people, chances) / np.bincount(people)[:, None])[people]
        keys += [chances.max(axis=1), chances.argmax(axis=1)]
    # Even steps from a random start through the sorted cell give every image the same chance.
    order = np.lexsort([*keys, cells.codes])
    waiting = np.split(order[~done[order]], np.cumsum(cells.count(~done))[:-1])
    chosen = [
        rows[(np.arange(count) * len(rows) + rng.integers(max(len(rows), 1))) // max(count, 1)]
        for rows, count in zip(waiting, wanted, strict=True)
    ]
    return np.sort(cells.rows[np.concatenate(chosen)])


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
    are two equal groups. Nothing says yet how good the guesses are, so their help is not counted. The
    measures share ``alpha`` as they do in an audit.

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
    seen = cells.count(done) + _allocate(cells, done, budget)
    even = pd.DataFrame(0.5, range(cells.length), ["one half", "the other half"])
    chances = even if guesses is None else read_guesses(guesses, cells.length)
    if chances.shape[1] < 2:
        raise InputError("guesses must have a column for each of at least two groups")
    present = np.unique(cells.expressions.codes)
    shares = sum_by(cells.expressions.codes, chances.to_numpy()[cells.rows] + 1e-9)[present]
    reference = shares.sum(axis=0).argmax()
    others = np.delete(np.arange(shares.shape[1]), reference)
    shares /= shares.sum(axis=1, keepdims=True)

    # From here arrays are models by expressions by other groups.
    share, images = shares[:, others], (cells.outcomes @ cells.sizes)[:, present] + 0.5
    log_odds = np.log(images[..., 1:] / images[..., :1])
    variance = log_odds_variance(cells, seen)[:, present, None] * (1 / share + 1 / shares[:, [reference]])

    def gap(shift: np.ndarray) -> np.ndarray:
        # The overall recall is known, so the group's shortfall is everyone else's gain.
        return np.asarray(expit(log_odds + share * shift) - expit(log_odds - (1 - share) * shift))

    tests, slope = shares.shape[1] * (shares.shape[1] - 1), expit(log_odds) * expit(-log_odds)
    total = sum(SHARES.values()) - SHARES[FALSE_POSITIVE] * (len(cells.predictions[0]) == 2)
    mean_variance = (slope**2 * variance).sum(axis=1, keepdims=True) / slope.sum(axis=1, keepdims=True) ** 2
    each, average = (
        np.where(error < LARGEST_ERROR, gap((ndtri(1 - alpha / family) + ndtri(POWER)) * error), np.nan)
        for error, family in (
            (np.sqrt(variance), tests * len(present) * total / SHARES[RECALL]),
            (np.sqrt(mean_variance), tests * total / SHARES[MEAN_RECALL]),
        )
    )
    spent = (cells.outcomes[0, present] @ seen).sum(axis=1).astype(int)
    return pd.DataFrame(
        {
            "expression": pd.Index([*cells.expressions.names[present], AVERAGE]).repeat(len(others)),
            "reference": chances.columns[reference],
            "group": np.tile(chances.columns[others], len(present) + 1),
            "gap": np.vstack([each.max(axis=0), average.mean(axis=1).max(axis=0)]).ravel(),
            "n_labels": np.repeat([*spent, spent.sum()], len(others)),
        }
    )


def log_odds_variance(cells: Cells, seen: np.ndarray) -> np.ndarray:
    """Models by expressions: 1/hits + 1/misses, counted in the random labels that ``seen`` is as good as."""
    images = cells.outcomes @ cells.sizes
    squares = cells.outcomes @ (cells.sizes**2 / np.maximum(seen, 0.5))
    repeats = (_design_effects(cells)[..., None] - 1) * images
    return np.asarray(((squares + repeats + 0.5) / (images + 0.5) ** 2).sum(axis=2))


def _design_effects(cells: Cells) -> np.ndarray:
    """How many times repeated subjects multiply the variance of each model's recall of each expression."""
    codes, n_expressions = cells.expressions.codes, len(cells.expressions)
    unit, keys = pd.factorize(cells.subjects * n_expressions + codes)
    residuals = (
        cells.hits.T - (sum_by(codes, cells.hits.T) / np.maximum(np.bincount(codes), 1)[:, None])[codes]
    )
    clustered = sum_by(keys % n_expressions, sum_by(unit, residuals) ** 2, n_expressions)
    return np.maximum(clustered / np.maximum(sum_by(codes, residuals**2, n_expressions), 1e-9), 1).T


def queue(cells: Cells, done: np.ndarray) -> np.ndarray:
    """The cell of each further label: two in each first, then each label where it cuts the variance most."""
    sizes, images = cells.sizes, cells.outcomes @ cells.sizes
    # A recall's log odds are as unsure for its hits as for its misses. Weighing by the variance of a hit
    # lies between the least error in points of recall and the same power for every expression.
    spread = (images + 1).prod(axis=2) / (images.sum(axis=2) + 2) ** 2
    need = sizes**2 * np.einsum("me,meo,meoc->c", spread, 1 / np.maximum(images, 1) ** 2, cells.outcomes)
    cell = np.repeat(np.arange(len(sizes)), sizes)
    before = np.arange(len(cell)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    gain = need[cell] / np.maximum(before * (before + 1), 1)
    order = np.lexsort([-gain, np.minimum(before, MIN_SUBJECTS)])
    return cell[order[(before >= cells.count(done)[cell])[order]]]


def _allocate(cells: Cells, done: np.ndarray, budget: int) -> np.ndarray:
    if not isinstance(budget, Integral) or isinstance(budget, bool) or budget < 1:
        raise InputError(f"budget must be a whole number of labels, 1 or more, not {budget!r}")
    return np.bincount(queue(cells, done)[:budget], minlength=len(cells.sizes))


def _mask(labelled: Any, length: int) -> np.ndarray:
    given = np.asarray([] if labelled is None else labelled)
    if given.dtype == bool and given.shape == (length,):
        return given
    if given.ndim != 1 or (
        given.size and (given.dtype.kind not in "iu" or given.min() < 0 or given.max() >= length)
    ):
        raise InputError(f"labelled must be row positions from 0 to {length - 1:,}, or one boolean per image")
    return np.isin(np.arange(length), given)
