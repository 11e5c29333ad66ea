"""Step 3 of the estimator: each group's rate, a post-stratified ratio, and its linearised variance.

Image i is in the post-stratum h, its expression, and counts as z_ig images of group g: 1 or 0 if every image
is labelled, and (L3) if only some are. The index g is dropped where it can be. For an outcome y_i of 0 or 1,
and weights m_h that sum to 1, the rate is::

    (R1)  p = sum_h c_h sum_(i in h) z_i y_i,    c_h = m_h / N_h,    N_h = max(1, sum_(i in h) z_i)

A labelled success and a labelled failure may stand for different numbers of images, so each has a
size-weighted mean weight. A success's is::

    (R2)  a_1 = sum_h c_h^2 (Q_1h + q_1h w_1h^2) / (p + sum_h c_h q_1h w_1h)

and a_0 is the same for failures, with 1 - p. Q_1h is the sum of z_i^2 over the successes, and w_1h is the
mean expansion weight (a cell's images over its labels) of all groups' successes. The pseudo-count q_1h is the
larger of m_h and the successes' share of the post-stratum's labels.

The effective sample size, or number of *trials*, is::

    (R3)  n = gamma (p / a_1 + (1 - p) / a_0),    gamma = v(sum_h m_h pi_h) / v(pi_h)
          v(pi) = sum_h c_h^2 (Q_0h pi^2 + Q_1h (1 - pi)^2)

where pi_h is the post-stratum's rate over all groups, with one success and one failure added. For one
expression with every label, n is the group's number of images.

The covariance of the groups j and k is linearised, and summed by subject s with CR2's inflation::

    (R4)  C_jk = sum_s U_sj U_sk,    U_s = sum_(i in s) z_i u_i sqrt(n_h / (n_h - n_sh))
          u_i = c_h (y_i - p_h),    rho = C_jk / sqrt(C_jj C_kk)

p_h is the group's rate in h. n_h and n_sh count its images there and the subject's, each as z_i cut to
between 0 and 1 (``totals.unit_sizes``). If no subject repeats, the root is left out.

An axis called *outcomes* has the failures first and then the successes.
"""

from typing import NamedTuple

import numpy as np

from fairfer_lib.audit.stats.totals import Totals, sum_over_subjects
from fairfer_lib.audit.stats.weights import TINY


class Definitions(NamedTuple):
    """Which rates are wanted.

    Attributes
    ----------
    success : (categories, rates)
        The outcome y.
    mix : (post-strata, rates)
        The weights m. Each rate's sum to 1.
    """

    success: np.ndarray
    mix: np.ndarray

    def take(self, rates: np.ndarray | slice) -> "Definitions":
        return Definitions(self.success[:, rates], self.mix[:, rates])


class Sums(NamedTuple):
    """The totals of each rate's failures and successes. An axis of length 1 is the same for every group.

    ``groups`` includes the unknown one, until ``rates`` leaves it out or shares it among the others.

    Attributes
    ----------
    weights, squares : (outcomes, post-strata, rates, groups)
        The sums of z and of its square.
    images, expansion, outside : (outcomes, post-strata, rates, 1)
        The number of images of all groups, their mean expansion weight, and the number in groups that are not
        being compared.
    mix : (post-strata, rates, 1)
    """

    weights: np.ndarray
    squares: np.ndarray
    images: np.ndarray
    expansion: np.ndarray
    outside: np.ndarray
    mix: np.ndarray

    @property
    def domain_sizes(self) -> np.ndarray:
        """(post-strata, rates, groups): the estimated number of images N in (R1), and at least 1."""
        return np.maximum(self.weights.sum(axis=0), 1)

    @property
    def image_weight(self) -> np.ndarray:
        """(post-strata, rates, groups): c = m / N in (R1), which is what one success adds to the rate."""
        return self.mix / self.domain_sizes


def sum_outcomes(totals: Totals, wanted: Definitions) -> Sums:
    """The last of the groups is the unknown one."""
    outcome = np.stack([~wanted.success, wanted.success], axis=1)[
        ..., None
    ]  # (categories, outcomes, rates, 1)

    def total(values: np.ndarray) -> np.ndarray:
        return totals.categories.sum_of_possible(outcome * values[:, None, None]).swapaxes(0, 1)

    images = total(totals.images[:, None])
    expansion = np.maximum(total(totals.expansions[:, None]) / np.maximum(images, 1), 1)
    outside = totals.categories.sum_by_post_stratum(outcome * totals.outside[:, None, None, None]).swapaxes(
        0, 1
    )
    return Sums(
        total(totals.weights), total(totals.squares), images, expansion, outside, wanted.mix[..., None]
    )


def ratio_estimate(sums: Sums) -> np.ndarray:
    """(R1), as (rates, groups)."""
    return np.clip((sums.image_weight * sums.weights[1]).sum(axis=0), 0, 1)


def trial_weights(sums: Sums) -> np.ndarray:
    """(R2), as (outcomes, rates, groups): what one independent failure, and one success, adds to the rate.

    It is the variance of a total over that total, as for a Poisson count. One label is added as a
    pseudo-count, since the next may show what none has yet: a rare group's hit, or a guess that is wrong.
    """
    rate, image_weight = ratio_estimate(sums), sums.image_weight
    n_labels = sums.images / sums.expansion
    further_label = np.maximum(sums.mix, n_labels / np.maximum(n_labels.sum(axis=0), 1))  # q
    label_weight = image_weight * sums.expansion
    variance = (image_weight**2 * sums.squares + further_label * label_weight**2).sum(axis=1)
    total = np.array([1 - rate, rate]) + (further_label * label_weight).sum(axis=1)
    return variance / total


def stratification_gain(sums: Sums) -> np.ndarray:
    """Gamma in (R3), as (rates, groups): the variance about one common rate, over that about each
    post-stratum's own, which is the one that an average has."""
    own_rate = (sums.images[1] + 1) / (sums.images.sum(axis=0) + 2)  # (post-strata, rates, 1)
    common_rate = (sums.mix * own_rate).sum(axis=0)

    def variance_about(rate: np.ndarray) -> np.ndarray:
        squared_residuals = sums.squares[0] * rate**2 + sums.squares[1] * (1 - rate) ** 2
        return (sums.image_weight**2 * squared_residuals).sum(axis=0) + TINY**2

    return variance_about(common_rate) / variance_about(own_rate)


class Binomial(NamedTuple):
    """The binomial sample that is as precise as a weighted rate. Each array is (rates, groups).

    ``weight_ratio`` is a success's weight over a failure's. ``trials_if_all_labelled`` serves the advice.
    """

    estimate: np.ndarray
    trials: np.ndarray
    weight_ratio: np.ndarray
    trials_if_all_labelled: np.ndarray


def effective_sample(sums: Sums) -> Binomial:
    """(R3): the effective sample size, before repeated subjects are allowed for."""
    rate, gain = ratio_estimate(sums), stratification_gain(sums)
    failure_weight, success_weight = trial_weights(sums)
    trials = gain * (rate / success_weight + (1 - rate) / failure_weight)
    if_all_labelled = gain / (sums.image_weight * sums.mix).sum(axis=0)
    return Binomial(rate, trials, success_weight / failure_weight, if_all_labelled)


def influence(totals: Totals, wanted: Definitions, sums: Sums) -> np.ndarray:
    """u in (R4), as (categories, rates, groups + 1): what one unit of weight adds to the rate's error."""
    post_stratum = totals.categories.post_stratum
    own_rate = sums.weights[1] / sums.domain_sizes
    return sums.image_weight[post_stratum] * (wanted.success[..., None] - own_rate[post_stratum])


def covariance(totals: Totals, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(R4), as (rates, groups + 1, groups + 1): the CR2 covariance of two rates, given their influences."""
    return sum_over_subjects(totals.cross_products, first, second)


def correlation(covariances: np.ndarray) -> np.ndarray:
    """Rho in (R4), from and to (rates, n, n). A rate that does not vary is correlated with no other."""
    error = np.sqrt(np.maximum(np.einsum("rgg->rg", covariances), TINY**2))
    found = np.clip(covariances / (error[:, :, None] * error[:, None, :]), -1, 1)
    return np.where(np.eye(found.shape[1], dtype=bool), 1, found)
