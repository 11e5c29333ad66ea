"""Step 1 of the estimator: how much each image counts in each group, from labels for all images or for some.

The labels are the second phase of a two-phase sample, whose strata are the ``Cells``. In a cell of N images
with n < N labels, let x_ig be 1 if image i is labelled as group g, and f_ig be its guess. Then::

    (L3)  xhat_ig = mean(x_g) + lambda (f_ig - mean(f_g))
          z_ig = xhat_ig + [i is labelled] w (x_ig - xhat_ig),    w = 1 + (N / n - 1) sqrt(n / (n - 1))

with means over the cell's labelled images. This is the regression estimator, as in prediction-powered
inference. The slope lambda of labels on guesses, between 0 and 1, is fitted over all cells and groups. If a
group's weights in a cell sum to less than its labelled images, the shortfall is spread evenly over the cell.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fairfer_lib.audit.stats.cells import Cells, sum_by
from fairfer_lib.core.inputs import MIN_SUBJECTS

# In place of a group's code: no label; the answer "cannot tell"; a group that is not being compared.
UNLABELLED, UNSURE, OUTSIDE = -1, -2, -3
# Keeps a denominator from being zero, and tells rounding error from a difference.
TINY = 1e-12


@dataclass(frozen=True)
class Weights:
    """The weights z, without their zeros: ``image[i]`` counts as ``weight[i]`` images of ``group[i]``.

    Attributes
    ----------
    cells : Cells
    n_groups : int
        The code ``n_groups`` itself is the unknown group.
    image, group, weight : (entries,)
    stands_for : (images,)
        The expansion weight N / n of each image's cell, or 1 if that cell is not a sample.
    outside : (images,)
        Whether its label is a group that is not being compared.
    """

    cells: Cells
    n_groups: int
    image: np.ndarray
    group: np.ndarray
    weight: np.ndarray
    stands_for: np.ndarray
    outside: np.ndarray

    @property
    def is_sample(self) -> bool:
        return bool((self.stands_for > 1).any())

    @property
    def has_unknown(self) -> bool:
        return bool((self.group == self.n_groups).any())


def weigh(
    cells: Cells,
    labels: np.ndarray,
    n_groups: int,
    guesses: np.ndarray | None,
    *,
    labelled_only: bool = False,
) -> Weights:
    """Each image's weight in each group, if each cell's labels are a random sample of it.

    Parameters
    ----------
    cells : Cells
    labels : (images,)
        A group's code, or ``UNLABELLED``, ``UNSURE`` or ``OUTSIDE``.
    n_groups : int
    guesses : (images, groups), optional
        The guessed probability of each group.
    labelled_only : bool
        Whether a sampled cell's weight all goes to its labelled images, N / n each, and guesses are not used.
        That is for post-strata which are known only where there is a label.
    """
    stands_for = expansion_weights(cells, labels != UNLABELLED)
    in_sampled_cell = stands_for > 1
    unknown = (labels == UNSURE) | ((labels == UNLABELLED) & ~in_sampled_cell)
    labels = np.where(unknown, n_groups, labels)

    # Outside the sampled cells, an image counts once, in its own group.
    estimated_cell = in_sampled_cell & (not labelled_only)
    image = np.flatnonzero(~estimated_cell & (labels >= 0))
    group, weight = labels[image], stands_for[image]

    if len(rows := np.flatnonzero(estimated_cell)):
        guessed = np.zeros((len(rows), n_groups + 1))
        if guesses is not None:
            guessed[:, :n_groups] = guesses[rows]
        estimated = regression_estimator(pd.factorize(cells.codes[rows])[0], labels[rows], guessed)
        row, column = np.nonzero(estimated)
        image = np.concatenate([image, rows[row]])
        group = np.concatenate([group, column])
        weight = np.concatenate([weight, estimated[row, column]])
    return Weights(cells, n_groups, image, group, weight, stands_for, labels == OUTSIDE)


def expansion_weights(cells: Cells, labelled: np.ndarray) -> np.ndarray:
    """(images,): N / n for each image's cell, as in (L3). A cell with under two labels is not a sample."""
    n_labelled = cells.count(labelled)
    return np.where(n_labelled >= MIN_SUBJECTS, cells.sizes / np.maximum(n_labelled, 1), 1)[cells.codes]


def regression_estimator(cell: np.ndarray, labels: np.ndarray, guesses: np.ndarray) -> np.ndarray:
    """(L3): each image's predicted membership, plus its error, expanded to its cell, if it is labelled.

    Parameters
    ----------
    cell, labels : (images,)
        Every cell has two labels or more.
    guesses : (images, groups + 1)
        The last is the unknown group, which is never guessed.

    Returns
    -------
    (images, groups + 1)
    """
    labelled = np.flatnonzero(labels != UNLABELLED)
    sampled_cell = cell[labelled]
    cell_size, n_labelled = np.bincount(cell)[:, None], np.bincount(sampled_cell)[:, None]  # (cells, 1)
    membership = labels[labelled, None] == np.arange(guesses.shape[1])  # x: (labelled, groups + 1)
    labelled_members = sum_by(sampled_cell, membership)  # (cells, groups + 1)

    centred_guesses = guesses - (sum_by(sampled_cell, guesses[labelled]) / n_labelled)[cell]
    slope = guess_slope(membership, centred_guesses[labelled])
    weights = (labelled_members / n_labelled)[cell] + slope * centred_guesses

    # Errors about their own mean are too small by the root. They sum to zero, so it moves no cell's total.
    expansion = 1 + (cell_size / n_labelled - 1) * np.sqrt(n_labelled / (n_labelled - 1))
    weights[labelled] += expansion[sampled_cell] * (membership - weights[labelled])

    # A group has at least the images that were labelled as its own.
    shortfall = np.maximum(labelled_members - sum_by(cell, weights), 0)
    return weights + (shortfall / cell_size)[cell]


def guess_slope(membership: np.ndarray, centred_guesses: np.ndarray) -> float:
    """Lambda in (L3), from two (labelled, groups + 1) arrays. Useless guesses then add no noise (PPI++)."""
    slope = (centred_guesses * membership).sum() / max((centred_guesses**2).sum(), TINY)
    return float(np.clip(slope, 0, 1))
