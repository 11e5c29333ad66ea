"""The one estimator: how often something happens in each group, from labels for all images or for some.

Recall, average recall, false positives and the changes between two models are all such rates.
``statistics.md`` gives the formulas.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import betaincinv, ndtri, stdtrit

from fairfer_lib.audit.stats.cells import Cells, sum_by, tally
from fairfer_lib.core.inputs import MIN_SUBJECTS
from fairfer_lib.core.subjects import degrees_of_freedom

# In place of a group's code: no label; the answer "cannot tell"; a group that is not being compared.
UNLABELLED, UNSURE, OUTSIDE = -1, -2, -3
# In a group's steady design effect, the whole set's counts as this many degrees of freedom.
PRIOR_SUBJECTS = 4
TINY, MANY = 1e-12, 1e6


@dataclass(frozen=True)
class Members:
    """Image ``image[i]`` counts as ``weight[i]`` images of ``group[i]``. The last group is the unknown one.

    ``stands_for`` is how many images one label stands for, by image. ``inflation`` is by entry. ``freedom``
    and ``alike`` are expressions by groups: the subjects' degrees of freedom, and the design effect if all of
    a subject's images were alike.
    """

    cells: Cells
    image: np.ndarray
    group: np.ndarray
    weight: np.ndarray
    stands_for: np.ndarray
    inflation: np.ndarray
    freedom: np.ndarray
    alike: np.ndarray


def count_members(cells: Cells, labels: np.ndarray, n_groups: int, guesses: np.ndarray | None) -> Members:
    """Who is in each group, if each cell's ``labels`` are a random sample of it.

    Images that nobody could place, and the rest of a cell with under two labels, are of the unknown group.
    """
    seen = cells.count(labels != UNLABELLED)
    sampled = (seen >= MIN_SUBJECTS) & (seen < cells.sizes)
    stands_for = np.where(sampled, cells.sizes / np.maximum(seen, 1), 1)[cells.codes]
    labels = np.where((labels == UNSURE) | ((labels == UNLABELLED) & (stands_for == 1)), n_groups, labels)
    image, rows = np.flatnonzero((stands_for == 1) & (labels >= 0)), np.flatnonzero(stands_for > 1)
    group, weight = labels[image], np.ones(len(image))
    if len(rows):
        guessed = np.zeros((len(rows), n_groups + 1))
        guessed[:, :-1] = 0 if guesses is None else guesses[rows]
        shares = _difference_estimator(pd.factorize(cells.codes[rows])[0], labels[rows], guessed)
        at, column = np.nonzero(shares)
        image, group, weight = np.r_[image, rows[at]], np.r_[group, column], np.r_[weight, shares[at, column]]
    return Members(cells, image, group, weight, stands_for, *_subjects(cells, image, group, weight, n_groups))


def _difference_estimator(cell: np.ndarray, labels: np.ndarray, guesses: np.ndarray) -> np.ndarray:
    """Each image's guess, plus its error if it is labelled, scaled up to its cell: images by groups."""
    known = np.flatnonzero(labels != UNLABELLED)
    truth = labels[known, None] == np.arange(guesses.shape[1])
    sizes, seen = np.bincount(cell)[:, None], np.bincount(cell[known])[:, None]
    counts = sum_by(cell[known], truth)
    guesses -= (sum_by(cell[known], guesses[known]) / seen)[cell]
    # As in PPI++, guesses count by their slope on the labels, so useless ones add no noise.
    slope = np.clip((guesses[known] * truth).sum() / max((guesses[known] ** 2).sum(), TINY), 0, 1)
    shares = (counts / seen)[cell] + slope * guesses
    # Errors about their own mean are too small by the root. They sum to zero, so it moves no cell's total.
    scale = 1 + (sizes / seen - 1) * np.sqrt(seen / (seen - 1))
    shares[known] += scale[cell[known]] * (truth - shares[known])
    # A group has at least the images that were labelled as its own.
    return shares + (np.maximum(counts - sum_by(cell, shares), 0) / sizes)[cell]


def _subjects(
    cells: Cells, image: np.ndarray, group: np.ndarray, weight: np.ndarray, n_groups: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Bell and McCaffrey's inflation and degrees of freedom, and Kish's largest design effect."""
    shape = len(cells.expressions), n_groups + 1
    pair, n_pairs = cells.expressions.codes[image] * shape[1] + group, shape[0] * shape[1]
    if cells.subjects.max() + 1 == len(cells.subjects):
        return np.ones(len(image)), np.ones(shape), np.ones(shape)
    unit, keys = pd.factorize(cells.subjects[image] * n_pairs + pair)
    sizes, owner = np.bincount(unit, weight.clip(0, 1)), keys % n_pairs
    images = np.maximum(np.bincount(owner, sizes, n_pairs), 1)
    inflation = images[owner] / np.maximum(images[owner] - sizes, 1)
    freedom = degrees_of_freedom(owner, sizes / images[owner], inflation, n_pairs)
    alike = np.maximum(np.bincount(owner, sizes**2, n_pairs) / images, 1)
    return inflation[unit], freedom.reshape(shape), alike.reshape(shape)


class Rate(NamedTuple):
    """A rate, as sure as a binomial one from ``size / design_effect`` trials.

    In those trials a success is ``tilt`` times less likely to be seen than a failure, because they were
    labelled at different rates. ``full_size`` is the size if every image were labelled. The ``steady``
    design effect and degrees of freedom borrow from the other groups' subjects.
    """

    estimate: np.ndarray
    size: np.ndarray
    tilt: np.ndarray
    full_size: np.ndarray
    design_effect: np.ndarray
    freedom: np.ndarray
    steady_effect: np.ndarray
    steady_freedom: np.ndarray

    def at(self, *index: np.ndarray | int) -> "Rate":
        return Rate(*(field[index] for field in self))

    def opposite(self) -> "Rate":
        return self._replace(estimate=1 - self.estimate, tilt=1 / self.tilt)

    @property
    def seen(self) -> np.ndarray:
        """The share of successes among the trials."""
        return self.estimate / (self.estimate + self.tilt * (1 - self.estimate))

    def down_to(self, seen: np.ndarray) -> np.ndarray:
        """How far the rate falls if that is their share."""
        return np.maximum(self.estimate - self.tilt * seen / (self.tilt * seen + 1 - seen), 0)


class Rates(NamedTuple):
    """The groups' rates, and the same with the unknown images placed for the worst and for the best."""

    central: Rate
    lowest: Rate
    highest: Rate
    correlation: np.ndarray


def estimate_rates(members: Members, outcomes: Sequence[np.ndarray], mix: np.ndarray) -> Rates:
    """For each outcome and group: the share of each expression's images that have it, averaged by ``mix``.

    Parameters
    ----------
    members : Members
    outcomes : sequence of arrays
        Each says whether every image has the outcome.
    mix : array
        A weight for each expression. They sum to 1.

    Returns
    -------
    Rates
        Arrays list the first outcome's groups, then the next one's. ``correlation`` is between them all.
    """
    *three, influences = zip(*(_estimate(members, outcome, mix) for outcome in outcomes), strict=True)
    covariance = np.block([[first.T @ second for second in influences] for first in influences])
    error = np.sqrt(np.maximum(np.diag(covariance), TINY**2))
    correlation = covariance / np.outer(error, error)
    np.fill_diagonal(correlation, 1)
    central, lowest, highest = (Rate(*np.concatenate(each, axis=1)) for each in three)
    return Rates(central, lowest, highest, correlation)


def _estimate(members: Members, outcome: np.ndarray, mix: np.ndarray) -> tuple[Rate, Rate, Rate, np.ndarray]:
    """The three rates, and what each subject adds to each group's."""
    shown, subjects = members.cells.expressions.codes, members.cells.subjects
    used = np.flatnonzero(mix[shown[members.image]] > 0)
    image, group, weight = members.image[used], members.group[used], members.weight[used]
    expression, shape = shown[image], (2, *members.alike.shape)
    # Arrays are (failure, success) by expressions by groups.
    counts, squares = (tally(shape, outcome[image], expression, group, weights=weight**n) for n in (1, 2))
    everyone = tally(shape[:2], outcome, shown)
    label = np.maximum(
        tally(shape[:2], outcome, shown, weights=members.stands_for) / np.maximum(everyone, 1), 1
    )

    images = np.maximum(counts.sum(axis=0), 1)
    scale = (mix[:, None] / images)[expression, group]
    influence = scale * weight * (outcome[image] - (counts[1] / images)[expression, group])
    each_subject = partial(tally, (subjects.max() + 1, shape[2]), subjects[image], group)
    by_subject = each_subject(weights=influence * np.sqrt(members.inflation[used]))
    effect, freedom, steady, steady_freedom = np.ones((4, shape[2])) * [[1], [MANY], [1], [MANY]]
    if (repeated := members.alike[mix > 0].max(axis=0) > 1).any():
        clustered, independent = (by_subject**2).sum(axis=0), np.bincount(group, influence**2, shape[2])
        # With no spread to measure, take a subject's images to be alike.
        effect = np.divide(clustered, independent, out=mix @ members.alike, where=clustered > TINY**2)
        effect = np.where(repeated, np.maximum(effect, 1), 1)
        people = (mix @ (1 / images)) / (mix @ (1 / images / members.freedom))
        # A subject with many images is one draw, and may look typical by luck. So a corrected test leans on
        # the variance that repeats would add if they were as alike as in the whole set.
        present = scale * weight.clip(0, 1)
        pairs = (each_subject(weights=present) ** 2).sum(axis=0) - np.bincount(group, present**2, shape[2])
        spread = np.bincount(group, (scale * weight) ** 2, shape[2]) + TINY**2
        mostly = np.where(members.weight > 0.5, members.group, -1)
        usual, *own = (
            1 + _intraclass(outcome[rows], shown[rows], subjects[rows]) * pairs / spread
            for rows in (mix[shown] > 0, *(members.image[mostly == each] for each in range(shape[2])))
        )
        # A group's subjects may be more alike than others', which all its expressions show better than one.
        steady = np.maximum(
            (people * effect + PRIOR_SUBJECTS * usual) / (people + PRIOR_SUBJECTS), np.diag(own)
        )
        # Only the part of the variance that clustering adds is estimated from the subjects.
        freedom, steady_freedom = (
            count / np.maximum(1 - 1 / each, 1e-3) ** 2
            for count, each in ((people, effect), (people + PRIOR_SUBJECTS, steady))
        )

    def rate(*unknown: int) -> Rate:
        both = np.array([counts, squares])
        total, square = both[..., :-1] + both[..., -1:] * np.reshape(unknown, (2, 1, 1))
        found = _binomial(total, square, everyone[..., None], label[..., None], mix[:, None])
        return Rate(*found, effect[:-1], freedom[:-1], steady[:-1], steady_freedom[:-1])

    return rate(0, 0), rate(1, 0), rate(0, 1), by_subject[:, :-1]


def _intraclass(outcome: np.ndarray, expression: np.ndarray, subject: np.ndarray) -> float:
    """The correlation between two images of one subject. No subject's weight grows with its square."""
    residual = (
        outcome - (np.bincount(expression, outcome) / np.maximum(np.bincount(expression), 1))[expression]
    )
    sizes, squares = np.maximum(np.bincount(subject), 1), np.bincount(subject, residual**2)
    products = (np.bincount(subject, residual) ** 2 - squares) / sizes
    return float(np.clip(products.sum() / max(squares @ (1 - 1 / sizes), TINY), 0, 1))


def _binomial(
    counts: np.ndarray, squares: np.ndarray, everyone: np.ndarray, label: np.ndarray, mix: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """A rate's estimate, size, tilt and full size, from its images' summed weights and their squares."""
    scale = mix / np.maximum(counts.sum(axis=0), 1)
    rate = np.clip((scale * counts[1]).sum(axis=0), 0, 1)
    shares = np.array([1 - rate, rate])
    # What one trial adds to the rate is the variance of the count over the count. A further label is
    # imagined, since the next may show what none has yet: a rare group's hit, or a guess that is wrong.
    labels = everyone / label
    imagined = scale * label * np.maximum(mix, labels / np.maximum(labels.sum(axis=0), 1))
    step = (scale**2 * squares + imagined * scale * label).sum(axis=1) / (shares + imagined.sum(axis=1))
    # An average varies about each expression's own rate, which is less than about their mean.
    own = (everyone[1] + 1) / (everyone.sum(axis=0) + 2)
    about_mean, about_own = (
        (scale**2 * (squares[0] * each**2 + squares[1] * (1 - each) ** 2)).sum(axis=0) + TINY**2
        for each in ((mix * own).sum(), own)
    )
    gain = about_mean / about_own
    return rate, gain * (shares / step).sum(axis=0), step[1] / step[0], gain / (scale * mix).sum(axis=0)


def wilson_margin(rate: Rate, tail: float | np.ndarray) -> np.ndarray:
    """How far below the estimate Wilson's lower limit lies, with the chance ``tail`` of being too high."""
    size, trials = rate.size / rate.design_effect, np.maximum(rate.size - 1, 1)
    if (rate.design_effect > 1).any():
        # Korn and Graubard's allowance for a design effect that few subjects have measured.
        size = size * (stdtrit(trials, tail) / stdtrit(np.minimum(rate.freedom, trials), tail)) ** 2
    seen, pull = rate.seen, ndtri(tail) ** 2 / size
    return rate.down_to((seen + pull / 2 - np.sqrt(pull * seen * (1 - seen) + pull**2 / 4)) / (1 + pull))


def jeffreys_margin(rate: Rate, tail: float | np.ndarray) -> np.ndarray:
    """The same for Jeffreys's limit, which also holds in the far tail of a small count."""
    size = rate.size / rate.steady_effect
    return rate.down_to(betaincinv(size * rate.seen + 0.5, size * (1 - rate.seen) + 0.5, tail))
