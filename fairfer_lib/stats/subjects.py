"""Means whose images are not independent, because some share a subject."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from fairfer_lib.stats.inputs import MIN_SUBJECTS
from fairfer_lib.stats.vectors import Vectors

SKETCH_ROWS = 64


@dataclass(frozen=True)
class Units:
    """The independent units of a sample: each is one subject's images within one class.

    Units are ordered by class. ``members`` is the units-by-images matrix of ones.
    """

    members: sparse.csr_array
    sizes: np.ndarray
    classes: np.ndarray
    n_classes: int

    @classmethod
    def of(cls, codes: np.ndarray, n_classes: int, subjects: np.ndarray) -> "Units":
        rows = np.flatnonzero(codes >= 0)
        stride = int(subjects.max()) + 1
        keys, unit = np.unique(codes[rows] * stride + subjects[rows], return_inverse=True)
        members = sparse.csr_array((np.ones(len(rows)), (unit, rows)), shape=(len(keys), len(codes)))
        return cls(members, np.bincount(unit).astype(float), keys // stride, n_classes)

    def per_class(self, values: np.ndarray) -> np.ndarray:
        """Sum one value, or one row of values, per unit over each class."""
        return (self.classes == np.arange(self.n_classes)[:, None]) @ np.asarray(values, float)

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.classes, minlength=self.n_classes)

    @property
    def images(self) -> np.ndarray:
        return np.bincount(self.classes, self.sizes, self.n_classes).astype(int)

    @property
    def estimable(self) -> np.ndarray:
        return self.counts >= MIN_SUBJECTS

    def means(self, scores: np.ndarray) -> np.ndarray:
        """The mean of each column of image scores in each class."""
        return self.per_class(self.members @ scores) / np.maximum(self.images, 1)[:, None]

    def variances(self, scores: np.ndarray) -> np.ndarray:
        """The sampling variance of ``means``: Bell and McCaffrey's CR2, which is s²/n without subjects."""
        residuals = self.members @ scores - self.sizes[:, None] * self.means(scores)[self.classes]
        return self.per_class((residuals * self._residual_weights()[:, None]) ** 2)

    def degrees_of_freedom(self) -> np.ndarray:
        """Satterthwaite's count for ``variances``, taking a subject's images to be alike; n - 1 without."""
        share = self.sizes / self.images[self.classes]
        weight = share**2 * self._inflation()
        squares = self.per_class(share**2)[self.classes]
        # The variance is a quadratic form whose matrix is diagonal plus rank two, so its trace and the
        # trace of its square are sums over units.
        shift = squares / 2 - share
        total, linear, quadratic = (self.per_class(weight * shift**power) for power in (0, 1, 2))
        trace = total + 2 * linear
        trace_of_square = self.per_class(weight**2 * (1 + 4 * shift)) + 2 * (linear**2 + total * quadratic)
        return np.maximum(trace**2 / np.maximum(trace_of_square, np.finfo(float).tiny), 1)

    def sketches(self, vectors: Vectors, means: np.ndarray) -> np.ndarray:
        """Per class, a short matrix R for which R'R estimates the covariance of the class's mean vector.

        Units' residuals are added into a few rows with random signs (a count sketch), which is unbiased
        and far cheaper than the full covariance.
        """
        n_units = len(self.sizes)
        rows = self.classes * SKETCH_ROWS + np.arange(n_units) % SKETCH_ROWS
        signed = np.random.default_rng(0).choice([-1, 1], n_units) * self._residual_weights()
        shape = (self.n_classes * SKETCH_ROWS, n_units)
        mixer = sparse.csr_array((signed, (rows, np.arange(n_units))), shape=shape) @ self.members
        sums = mixer.multiply(vectors.scale).tocsr().astype(vectors.values.dtype) @ vectors.values
        centres = mixer.sum(axis=1)[:, None] * np.repeat(means, SKETCH_ROWS, axis=0)
        return (sums - centres).astype(np.float32).reshape(self.n_classes, SKETCH_ROWS, -1)

    def _inflation(self) -> np.ndarray:
        # A unit pulls the mean towards itself, so its residual is too small by its share of the images.
        images = self.images[self.classes]
        return images / np.maximum(images - self.sizes, 1)

    def _residual_weights(self) -> np.ndarray:
        return np.sqrt(self._inflation()) / self.images[self.classes]
