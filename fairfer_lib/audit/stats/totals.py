"""Step 2 of the estimator: the weights' totals, from which every rate and its variance follow.

Images of one *category* share a post-stratum and a prediction, so they share every outcome. The images are
summed by category once, and no later step reads them. The formula (R4) is in ``ratios``.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from fairfer_lib.audit.stats.cells import Cells, tally
from fairfer_lib.audit.stats.weights import Weights
from fairfer_lib.core.inputs import Labels
from fairfer_lib.core.subjects import degrees_of_freedom


@dataclass(frozen=True)
class Categories:
    """The test images, sorted by post-stratum and by each model's prediction.

    A post-stratum is an expression, or one level of a covariate within an expression. With a covariate, each
    expression's last post-stratum holds the images whose level is not known.

    Attributes
    ----------
    codes : (images,)
        Each image's category.
    post_stratum : (categories,)
    example : (categories,)
        One image of each, from which its expression and predictions can be read.
    n_expressions, n_levels : int
        The post-strata are in order of expression and then of level. The unknown level is counted.
    """

    codes: np.ndarray
    post_stratum: np.ndarray
    example: np.ndarray
    n_expressions: int
    n_levels: int

    @classmethod
    def of(cls, cells: Cells, covariate: Labels | None = None) -> Self:
        level, n_levels = np.zeros(1, int), 1
        if covariate is not None:
            level, n_levels = (
                np.where(covariate.codes < 0, len(covariate), covariate.codes),
                len(covariate) + 1,
            )
        post_stratum = codes = cells.expressions.codes * n_levels + level
        for predicted in cells.predictions:
            codes = pd.factorize(codes * (len(predicted) + 1) + predicted.codes, sort=True)[0]
        example = np.zeros(codes.max() + 1, int)
        example[codes] = np.arange(len(codes))
        return cls(codes, post_stratum[example], example, len(cells.expressions), n_levels)

    def __len__(self) -> int:
        return len(self.example)

    @property
    def n_post_strata(self) -> int:
        return self.n_expressions * self.n_levels

    def sum_by_post_stratum(self, values: np.ndarray) -> np.ndarray:
        """From (categories, ...) to (post-strata, ...)."""
        return (self._indicator @ values.reshape(len(self), -1)).reshape(-1, *values.shape[1:])

    def sum_of_possible(self, values: np.ndarray) -> np.ndarray:
        """The same, but an image whose level is not known counts in every level that it could be in."""
        sums = self.sum_by_post_stratum(values).reshape(self.n_expressions, self.n_levels, -1)
        sums[:, :-1] += sums[:, -1:]
        return sums.reshape(-1, *values.shape[1:])

    @cached_property
    def _indicator(self) -> sparse.csc_array:
        columns = np.arange(len(self) + 1)
        return sparse.csc_array(
            (np.ones(len(self)), self.post_stratum, columns), shape=(self.n_post_strata, len(self))
        )


class Clusters(NamedTuple):
    """What the design effects need to know of subjects that have several images. M is as in ``Totals``.

    Attributes
    ----------
    degrees_of_freedom : (post-strata, groups + 1)
        Satterthwaite's count for the CR2 variance.
    image_pairs : sparse (M, M)
        The number of ordered pairs of one subject's images, by each one's group and category.
    everyone : sparse (subjects, categories)
        Each subject's number of images.
    by_group : list of the same
        The same for each group's images alone: those with a weight in it above a half.
    """

    degrees_of_freedom: np.ndarray
    image_pairs: sparse.csr_array
    everyone: sparse.csc_array
    by_group: list[sparse.csc_array]


@dataclass(frozen=True)
class Totals:
    """Sums over each category's images. The last of the ``groups + 1`` is the unknown group.

    M is (groups + 1) x categories: an axis of that length has each group's categories in turn.

    Attributes
    ----------
    categories : Categories
    images, expansions, outside : (categories,)
        The number of images, labelled or not; the sum of their expansion weights; and the estimated number
        in groups that are not being compared.
    weights, squares : (categories, groups + 1)
        The sums of z and of its square.
    cross_products : sparse (M, M)
        The sum over subjects of the products of their totals of z, each with its CR2 inflation.
    clusters : Clusters or None
        None if no subject has two images.
    """

    categories: Categories
    images: np.ndarray
    expansions: np.ndarray
    outside: np.ndarray
    weights: np.ndarray
    squares: np.ndarray
    cross_products: sparse.csr_array
    clusters: Clusters | None

    @property
    def lacks_levels(self) -> bool:
        """Whether an image that counts has no level of the covariate."""
        n_levels = self.categories.n_levels
        return n_levels > 1 and bool(
            self.squares[self.categories.post_stratum % n_levels == n_levels - 1].any()
        )

    @classmethod
    def of(cls, weights: Weights, categories: Categories) -> Self:
        subjects, n_categories = weights.cells.subjects, len(categories)
        shape = n_categories, weights.n_groups + 1
        subject, category = subjects[weights.image], categories.codes[weights.image]  # (entries,)

        def subject_totals(values: np.ndarray) -> sparse.csr_array:
            """From (entries,) to (subjects, (groups + 1) * categories)."""
            column = weights.group * n_categories + category
            return sparse.csr_array((values, (subject, column)), shape=(subjects.max() + 1, np.prod(shape)))

        def count_images(rows: np.ndarray) -> sparse.csc_array:
            at = subjects[rows], categories.codes[rows]
            return sparse.csc_array((np.ones(len(rows)), at), shape=(subjects.max() + 1, n_categories))

        clusters, inflation = None, np.ones(len(subject))
        if weights.cells.has_repeats:
            # An expanded label is still one image of its subject.
            presence = weights.weight.clip(0, 1)
            domain = categories.post_stratum[category] * shape[1] + weights.group
            inflation, freedom = unit_sizes(subject, domain, presence, categories.n_post_strata * shape[1])
            present = subject_totals(presence)
            with_itself = tally(shape[::-1], weights.group, category, weights=presence**2).ravel()
            in_group = np.where(weights.weight > 0.5, weights.group, -1)
            clusters = Clusters(
                freedom.reshape(-1, shape[1]),
                present.T @ present - sparse.diags_array(with_itself, dtype=float),
                count_images(np.arange(len(subjects))),
                [count_images(weights.image[in_group == group]) for group in range(shape[1])],
            )
        inflated = subject_totals(weights.weight * np.sqrt(inflation))
        return cls(
            categories,
            np.bincount(categories.codes),
            np.bincount(categories.codes, weights.stands_for),
            np.bincount(categories.codes, weights.stands_for * weights.outside),
            tally(shape, category, weights.group, weights=weights.weight),
            tally(shape, category, weights.group, weights=weights.weight**2),
            inflated.T @ inflated,
            clusters,
        )


def unit_sizes(
    subject: np.ndarray, domain: np.ndarray, presence: np.ndarray, n_domains: int
) -> tuple[np.ndarray, np.ndarray]:
    """What follows from the sizes of the *units*: a subject's images in one *domain*, a group's post-stratum.

    Parameters
    ----------
    subject, domain, presence : (entries,)
    n_domains : int

    Returns
    -------
    inflation : (entries,)
        Bell and McCaffrey's n / (n - n_u), in (R4).
    degrees_of_freedom : (domains,)
        Satterthwaite's, for (R5).
    """
    unit, keys = pd.factorize(subject * n_domains + domain)
    unit_size, unit_domain = np.bincount(unit, presence), keys % n_domains  # (units,)
    domain_size = np.maximum(np.bincount(unit_domain, unit_size, n_domains), 1)
    inflation = domain_size[unit_domain] / np.maximum(domain_size[unit_domain] - unit_size, 1)
    freedom = degrees_of_freedom(unit_domain, unit_size / domain_size[unit_domain], inflation, n_domains)
    return inflation[unit], freedom


def sum_over_subjects(products: sparse.csr_array, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The sum over subjects of one weighted total of theirs times another, for every two groups.

    Parameters
    ----------
    products : sparse (M, M)
        ``Totals.cross_products`` or ``Clusters.image_pairs``.
    first, second : (categories, rates, groups + 1)
        What one unit of weight adds to each total.

    Returns
    -------
    (rates, groups + 1, groups + 1)
    """
    n_categories, n_rates, n_groups = first.shape
    found = np.empty((n_rates, n_groups, n_groups))
    for group in range(n_groups):
        in_group = np.zeros((n_groups, n_categories, n_rates))
        in_group[group] = second[..., group]
        crossed = (products @ in_group.reshape(-1, n_rates)).reshape(in_group.shape)
        found[..., group] = np.einsum("crg,gcr->rg", first, crossed)
    return found
