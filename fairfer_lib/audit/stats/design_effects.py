"""Step 4 of the estimator: how much precision is lost because some images share a subject.

With the symbols of ``ratios``, a group's own design effect d and its degrees of freedom nu are::

    (R5)  d = max(1, C_gg / sum_i z_i^2 u_i^2),    nu = f / (1 - 1 / d)^2
          f = sum_h c_h / sum_h (c_h / f_h)
          kappa = sum_s sum_(i != i' in s) c_i c_i' z_i z_i' / sum_i c_i^2 z_i^2

f_h is Satterthwaite's degrees of freedom for the CR2 variance (``core.subjects.degrees_of_freedom``). c_i is
c_h for the image's post-stratum, and the z in kappa's numerator are cut as in (R4). If the subjects show no
spread, d = 1 + kappa. If no subject repeats, kappa = 0, d = 1 and nu is infinite.

The corrected test has a pooled design effect, which borrows from the other subjects::

    (R6)  d* = max((f d + 4 (1 + r kappa)) / (f + 4), 1 + r_g kappa),    nu* = (f + 4) / (1 - 1 / d*)^2
          r = sum_s (sum_(i != i' in s) e_i e_i' / n_s) / sum_s ((1 - 1 / n_s) sum_(i in s) e_i^2)

The intraclass correlation r, from 0 to 1, is over all groups' images in the rate's post-strata, and r_g over
the group's (z_i > 1/2) in all post-strata. Neither is weighted. e_i is y_i less the mean of those images in
its post-stratum, and n_s counts a subject's.

Results are (rates, groups + 1), unless a function says otherwise.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from fairfer_lib.audit.stats.ratios import Definitions, Sums
from fairfer_lib.audit.stats.totals import Categories, Clusters, Totals, sum_over_subjects
from fairfer_lib.audit.stats.weights import TINY

# In a group's pooled design effect, the whole set's counts as this many degrees of freedom.
POOLED_FREEDOM = 4
# The degrees of freedom of a variance that is known, and not estimated.
INFINITE = 1e6


class DesignEffects(NamedTuple):
    """Each group's own design effect (R5), and that pooled with the whole set's (R6)."""

    own: np.ndarray
    own_freedom: np.ndarray
    pooled: np.ndarray
    pooled_freedom: np.ndarray


def design_effects(
    totals: Totals, wanted: Definitions, sums: Sums, influence: np.ndarray, by_subject: np.ndarray
) -> DesignEffects:
    """``influence`` is (categories, rates, groups + 1), and ``by_subject`` is the CR2 variance (R4)."""
    if (clusters := totals.clusters) is None:
        ones = np.ones_like(by_subject)
        return DesignEffects(ones, INFINITE * ones, ones, INFINITE * ones)
    repeats = pairs_per_image(totals, clusters, sums)
    own = own_design_effect(totals, influence, by_subject, repeats)
    freedom = subjects_degrees_of_freedom(clusters, sums)
    pooled = pooled_design_effect(totals.categories, clusters, wanted, own, freedom, repeats)
    return DesignEffects(
        own, variance_freedom(freedom, own), pooled, variance_freedom(freedom + POOLED_FREEDOM, pooled)
    )


def pairs_per_image(totals: Totals, clusters: Clusters, sums: Sums) -> np.ndarray:
    """Kappa in (R5): how many other images of its subject an image has in the rate. If a subject's images
    were all alike, the design effect would be 1 + kappa (Kish)."""
    image_weight = sums.image_weight[totals.categories.post_stratum]  # (categories, rates, groups + 1)
    pairs = np.einsum("rgg->rg", sum_over_subjects(clusters.image_pairs, image_weight, image_weight))
    repeats = pairs / ((image_weight**2 * totals.squares[:, None]).sum(axis=0) + TINY**2)
    return np.where(repeats > TINY, repeats, 0)


def own_design_effect(
    totals: Totals, influence: np.ndarray, by_subject: np.ndarray, repeats: np.ndarray
) -> np.ndarray:
    """d in (R5): the variance by subject over that by image. With no spread to measure, a subject's images
    are taken to be alike."""
    by_image = (influence**2 * totals.squares[:, None]).sum(axis=0)
    measurable = (repeats > 0) & (by_subject > TINY * by_image + TINY**2)
    return np.maximum(np.divide(by_subject, by_image, out=1 + repeats, where=measurable), 1)


def subjects_degrees_of_freedom(clusters: Clusters, sums: Sums) -> np.ndarray:
    """f in (R5): the harmonic mean of the post-strata's degrees of freedom, weighted by c."""
    weight = sums.image_weight
    return weight.sum(axis=0) / (weight / clusters.degrees_of_freedom[:, None]).sum(axis=0)


def variance_freedom(freedom: np.ndarray, design_effect: np.ndarray) -> np.ndarray:
    """Nu in (R5) and (R6). Only the part of the variance that clustering adds is estimated from subjects."""
    return freedom / np.maximum(1 - 1 / design_effect, INFINITE**-0.5) ** 2


def pooled_design_effect(
    categories: Categories,
    clusters: Clusters,
    wanted: Definitions,
    own: np.ndarray,
    freedom: np.ndarray,
    repeats: np.ndarray,
) -> np.ndarray:
    """d* in (R6). A subject with many images is one draw, and may look typical by chance, so ``own`` is
    averaged with the design effect that the correlation within all subjects implies."""
    in_whole_set = np.empty(len(own))
    in_rate = wanted.mix[categories.post_stratum] > 0  # (categories, rates)
    for used in {column.tobytes(): column for column in in_rate.T}.values():
        rates = (in_rate == used[:, None]).all(axis=0)
        in_whole_set[rates] = intraclass(clusters.everyone, categories, wanted.success[:, rates], used)
    # A group's subjects may be more alike than others', which all its expressions show better than one.
    everywhere = np.ones(len(categories), bool)
    in_group = [intraclass(each, categories, wanted.success, everywhere) for each in clusters.by_group]

    implied = 1 + in_whole_set[:, None] * repeats
    blended = (freedom * own + POOLED_FREEDOM * implied) / (freedom + POOLED_FREEDOM)
    return np.maximum(blended, 1 + np.column_stack(in_group) * repeats)


def intraclass(
    images: sparse.csc_array, categories: Categories, success: np.ndarray, used: np.ndarray
) -> np.ndarray:
    """r in (R6): the correlation between two images of one subject. A subject weighs as its images do, and
    not as their square.

    Parameters
    ----------
    images : sparse (subjects, categories)
        Each subject's number of images.
    categories : Categories
    success : (categories, rates)
    used : (categories,)
        Only these categories' images count.

    Returns
    -------
    (rates,)
    """
    counts = images.sum(axis=0)[:, None]
    sizes, successes = (categories.sum_by_post_stratum(each) for each in (counts, counts * success))
    residual = (success - (successes / np.maximum(sizes, 1))[categories.post_stratum])[used]

    images = images[:, np.flatnonzero(used)]
    over_size = 1 / np.maximum(images.sum(axis=1), 1)  # (subjects,)
    # Over subjects, each divided by its size: the square of its residuals' sum, and the sum of their squares.
    squared_sums = (residual * ((images.T @ images.multiply(over_size[:, None])) @ residual)).sum(axis=0)
    summed_squares = (images.T @ over_size) @ residual**2
    if_alike = counts[used, 0] @ residual**2 - summed_squares
    return np.clip((squared_sums - summed_squares) / np.maximum(if_alike, np.sqrt(TINY)), 0, 1)
