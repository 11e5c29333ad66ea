"""The sampling error of DiA, m . (v_j - v_k), in which all three means are estimates.

**The interval.** A *unit* is one subject's images within one class: an expression, or a group. If a class has
n images with scores x_i, and its unit u has n_u of them, the variance of their mean is Bell and McCaffrey's
CR2::

    V = sum_u (sum_(i in u) (x_i - mean(x)))^2 / (n (n - n_u))

DiA, D, has three such parts: V_e, from the test images' scores along v_j - v_k, and V_j and V_k, from the
probe images' scores along m. Each has Satterthwaite's degrees of freedom nu. At the level 1 - alpha the
interval is D +- h(z), where z is the normal quantile at 1 - alpha / 2 and::

    h(z)^2 = sum_(c = e, j, k) t_nu_c(z)^2 V_c - z^2 W

Here t_nu(z) is the Student quantile with the same tail as z. W is a sketched estimate of the variance of the
product of the two sets' errors. V_e is at least its blend with the variance of all expressions. The interval
is for one pair named in advance, so it can exclude zero where ``p_corrected`` is not significant.

**The corrected test** is Westfall and Young's single-step maximum. The statistic Z solves h(Z) = |D|. Shuffle
b of B deals the probe's units among all groups, which gives Welch's statistic T_b for each pair and
expression. A Gaussian draw G_b of the test set's error, with the variance V_e before its blend, joins it::

    M_b = max_(e, j, k) |T_b sqrt(V_j + V_k) + G_b| / sqrt(V_e + V_j + V_k)
    p_corrected = max((1 + #{b: M_b >= Z}) / (B + 1), 2 Phi(-Z))

Z and T_b are put on the normal scale by Wallace's formula (``permutation.normal_scale``). A subject who
appears in two groups is two units, which is conservative when a subject's images are alike.
"""

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from fairfer_lib.core.inputs import Options
from fairfer_lib.core.permutation import ROUNDING, Contrasts, corrected_p_values, t_squared
from fairfer_lib.core.sample import Sample
from fairfer_lib.core.table import Comparisons

# Beyond this many standard errors no number of shuffles tells two statistics apart.
LARGEST_Z = 16
# An expression's variance is at least its blend with all expressions', which count as this many subjects.
BORROWED = 2


class SamplingError:
    """A gap's variance in parts: one for each test expression that enters it, and one for each group.

    Each part is multiplied by its own Student quantile (Banerjee), which stays valid where one small cell
    holds most of the variance. ``mixing`` turns the expressions' means into the directions compared.
    """

    def __init__(self, test: Sample, probe: Sample, mixing: np.ndarray, residuals: np.ndarray) -> None:
        self._probe, self._mixing = probe, mixing
        towards_groups = test.residuals(probe.means)
        self._in_test = test.covariances(towards_groups)
        self._in_probe = probe.covariances(residuals).diagonal(axis1=1, axis2=2)
        self._freedom = test.degrees_of_freedom(), probe.degrees_of_freedom()
        # Each set's part uses the other's estimated mean, so both contain the product of the two errors.
        # In wide embeddings with little signal that product is most of the variance: it must count once.
        products = np.tensordot(test.sketches(towards_groups), probe.sketches(residuals), axes=(2, 2))
        self._product = mixing**2 @ np.einsum("eigj,eigj->eg", products, products)

    def _from_test(self, j: np.ndarray, k: np.ndarray) -> np.ndarray:
        """By (expression, pair), the variance of an expression's mean along the pair's difference."""
        return np.maximum(self._in_test[:, j, j] + self._in_test[:, k, k] - 2 * self._in_test[:, j, k], 0)

    def _with_floor(self, variances: np.ndarray) -> np.ndarray:
        """A few faces may all be of one group by chance. They then lean its way, and show no spread."""
        freedom = (self._freedom[0] * self._mixing.any(axis=0))[:, None]
        pooled = (freedom * (freedom + 1) * variances).sum(axis=0) / max(freedom.sum(), 1)
        blended = (freedom * variances + BORROWED * pooled / (freedom + 1)) / (freedom + BORROWED)
        return np.maximum(variances, blended)

    def _parts(self, rows: Comparisons) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Variances and their degrees of freedom, by (part, row), and what they count twice."""
        from_test = self._with_floor(self._from_test(rows.reference, rows.group))
        from_test = from_test * self._mixing[rows.expression].T ** 2
        from_probe = np.array(rows.of_pair(self._in_probe.T))
        of_test, of_probe = self._freedom
        freedom = [np.broadcast_to(of_test[:, None], from_test.shape), of_probe[[rows.reference, rows.group]]]
        twice = [np.add(*rows.of_pair(self._product)), from_test.sum(axis=0), from_probe.sum(axis=0)]
        return np.vstack([from_test, from_probe]), np.vstack(freedom), np.minimum.reduce(twice)

    def margins(self, rows: Comparisons, alpha: float) -> np.ndarray:
        parts, freedom, twice = self._parts(rows)
        level = 1 - alpha / 2
        return np.sqrt((stdtrit(freedom, level) ** 2 * parts).sum(axis=0) - ndtri(level) ** 2 * twice)

    def statistics(self, rows: Comparisons) -> np.ndarray:
        """Each gap on the normal scale: the quantile at which its margin would just reach zero."""
        parts, freedom, twice = self._parts(rows)
        z = np.zeros(len(twice))
        for step in LARGEST_Z / 2 ** np.arange(1, 25):
            margin_squared = (t_squared(z + step, freedom) * parts).sum(axis=0) - (z + step) ** 2 * twice
            z += step * (margin_squared + ROUNDING**2 < rows.estimate**2)
        return np.where(rows.estimable, z, np.nan)

    def corrected_p_values(
        self, rows: Comparisons, scores: np.ndarray, estimable: np.ndarray, options: Options
    ) -> np.ndarray:
        """Each shuffle of the probe is joined by a Gaussian draw of the test set's error."""
        observed = self.statistics(rows)
        if not rows.estimable.any():
            return observed
        contrasts = Contrasts(scores, self._probe.units, self._probe.estimable)
        j, k = contrasts.first, contrasts.second
        from_probe = self._in_probe[j] + self._in_probe[k]
        total = from_probe + (self._mixing**2 @ self._from_test(j, k)).T
        scale = (estimable[:, j] & estimable[:, k]).T / np.sqrt(total + ROUNDING**2)
        variances, axes = np.linalg.eigh(self._in_test)
        roots = axes * np.sqrt(np.maximum(variances, 0))[:, None] @ axes.transpose(0, 2, 1)

        def null_maxima(count: int, rng: np.random.Generator) -> np.ndarray:
            shuffled = contrasts.null(count, rng) * np.sqrt(from_probe)
            errors = (rng.standard_normal((len(roots), count, roots.shape[1])) @ roots).transpose(1, 2, 0)
            errors = errors @ self._mixing.T
            return np.abs((shuffled + errors[:, j] - errors[:, k]) * scale).max(axis=(1, 2))

        p_values = corrected_p_values(observed, null_maxima, options.n_permutations, options.seed)
        # With random shuffles a lone comparison could be a finding beside an interval that covers zero.
        return np.maximum(p_values, 2 * ndtr(-observed))
