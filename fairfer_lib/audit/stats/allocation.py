"""How a budget of labels is divided among the cells, and the variance that is then left.

A cell is one expression's hits or its misses, or with several models one pattern of their hits. Labels go
where they most cut the sum of A / n over the cells. For a cell of N images with n labels::

    (L1)  A = N^2 sum_models pi (1 - pi) / K^2

where pi is the expression's recall, with one hit and one miss added, and K counts its hits or its misses,
whichever the cell holds. With H hits and M misses, a recall's log odds then have the variance::

    (L2)  V = sum_(K = H, M) (S_K + (D - 1) K + 1/2) / (K + 1/2)^2

where S_K sums N^2 / n over the cells of those hits or misses, and D is the recall's design effect, at least
1. A cell with no label counts half of one. V serves only to plan.

The faces whose guess is least sure get no more labels than others. In a simulation of 400 labels and a gap of
10 points, a stratum for the least sure quarter raised the power from 85% to 90% with guesses that are 95%
right (1,000 draws). It lowered it from 64% to 51% with guesses that err with the model (200 draws), since
those are wrong where they are sure.

An axis called *outcomes* has the misses first and then the hits.
"""

import numpy as np
import pandas as pd

from fairfer_lib.audit.stats.cells import Cells, sum_by
from fairfer_lib.core.inputs import MIN_SUBJECTS

# Before any label checks them, guesses are trusted no further than if they were 95% right of two groups.
LEAST_LEFT = 0.2


def cell_importance(cells: Cells) -> np.ndarray:
    """A in (L1), as (cells,): n labels in a cell leave A / n of the variance that is minimised."""
    images = cells.outcomes @ cells.sizes  # (models, expressions, outcomes)
    # A recall's log odds are as unsure for its hits as for its misses. Weighing them by the variance of a
    # hit lies between the least error in points of recall and the same power for every expression.
    hit_variance = (images + 1).prod(axis=2) / (images.sum(axis=2) + 2) ** 2
    per_image = np.einsum("me,meo,meoc->c", hit_variance, 1 / np.maximum(images, 1) ** 2, cells.outcomes)
    return cells.sizes**2 * per_image


def label_order(cells: Cells, labelled: np.ndarray) -> np.ndarray:
    """(L1): the cell of each further label. Each cell gets two, and then each label goes where it cuts the
    variance most, which is Neyman's allocation in whole numbers.

    ``labelled`` is (images,), and the result has an entry for each image that is not.
    """
    cell = np.repeat(np.arange(len(cells.sizes)), cells.sizes)  # (images,): one possible label each
    earlier = np.arange(len(cell)) - np.repeat(np.cumsum(cells.sizes) - cells.sizes, cells.sizes)
    variance_cut = cell_importance(cells)[cell] / np.maximum(earlier * (earlier + 1), 1)
    order = np.lexsort([-variance_cut, np.minimum(earlier, MIN_SUBJECTS)])
    still_to_come = earlier >= cells.count(labelled)[cell]
    return cell[order[still_to_come[order]]]


def systematic_sample(rows: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Even steps from a random start through the sorted ``rows``, which gives each the same chance."""
    start = rng.integers(max(len(rows), 1))
    return rows[(np.arange(size) * len(rows) + start) // max(size, 1)]


def log_odds_variance(cells: Cells, n_labelled: np.ndarray, design_effect: np.ndarray) -> np.ndarray:
    """V in (L2), as (models, expressions): the variance of a recall's log odds, 1 / hits + 1 / misses, with
    each counted in the independent random labels that it is as good as.

    ``n_labelled`` is (cells,), and ``design_effect`` is (models, expressions).
    """
    images = cells.outcomes @ cells.sizes  # (models, expressions, outcomes)
    squared_weights = cells.outcomes @ (cells.sizes**2 / np.maximum(n_labelled, 0.5))
    from_repeats = (design_effect[..., None] - 1) * images
    return np.asarray(((squared_weights + from_repeats + 0.5) / (images + 0.5) ** 2).sum(axis=2))


def share_guesses_leave(guesses: np.ndarray | None) -> float:
    """Omega in (L5) and (L7): the share of the labels' sampling variance that guesses, (images, groups),
    would leave if they were as good as they are confident. Without guesses it is 1."""
    if guesses is None:
        return 1.0
    shares = guesses.mean(axis=0)
    given_guess, without = (guesses * (1 - guesses)).mean(axis=0).sum(), (shares * (1 - shares)).sum()
    return float(np.clip((given_guess + 1e-9) / (without + 1e-9), LEAST_LEFT, 1))


def recall_design_effects(cells: Cells) -> np.ndarray:
    """D in (L2), as (models, expressions): a recall's variance by subject over that by image."""
    expression, n_expressions = cells.expressions.codes, len(cells.expressions)
    hits = cells.hits.T  # (images, models)
    recall = sum_by(expression, hits) / np.maximum(np.bincount(expression), 1)[:, None]
    residuals = hits - recall[expression]
    unit, keys = pd.factorize(cells.subjects * n_expressions + expression)
    by_subject = sum_by(keys % n_expressions, sum_by(unit, residuals) ** 2, n_expressions)
    by_image = sum_by(expression, residuals**2, n_expressions)
    return np.maximum(by_subject / np.maximum(by_image, 1e-9), 1).T
