"""Class means of vectors and their sampling error, and the mixes of strata to which they can be weighted."""

import numpy as np
import pandas as pd
from scipy import sparse

from fairfer_lib.core.inputs import MIN_SUBJECTS, Labels
from fairfer_lib.core.subjects import Units
from fairfer_lib.core.vectors import Vectors

SKETCH_ROWS = 64


class Sample:
    """Vectors sorted into classes: a test set by expression, or a probe set by group.

    With ``strata``, each class is made of them in the shares of ``mix`` (classes by strata), and a *cell*
    is one stratum of one class. Without, each class is one cell. A class is estimable if every cell that
    it needs has two subjects: one says nothing of its cell's spread, however much weight it is given.
    """

    def __init__(
        self,
        vectors: Vectors,
        labels: Labels,
        subjects: np.ndarray,
        strata: Labels | None = None,
        mix: pd.DataFrame | None = None,
    ) -> None:
        self.vectors, self.labels, self.subjects = vectors, labels, subjects
        self._mix = np.ones((len(labels), 1)) if mix is None else mix.to_numpy(float)
        layers = np.zeros_like(labels.codes) if strata is None else strata.codes
        used = (labels.codes >= 0) & (layers >= 0) & (self._mix[labels.codes, layers] > 0)
        self.codes = np.where(used, labels.codes, -1)
        self._cell_codes = np.where(used, labels.codes * self._mix.shape[1] + layers, -1)
        self.units = Units.of(self.codes, len(labels), subjects)
        self._cells = self.units if mix is None else Units.of(self._cell_codes, self._mix.size, subjects)
        filled = self._cells.counts.reshape(self._mix.shape) >= MIN_SUBJECTS
        self.estimable = (filled | (self._mix == 0)).all(axis=1) & self._mix.any(axis=1)
        self._weights = (self._mix.ravel() / np.maximum(self._cells.images, 1))[self._cell_codes] * used
        self._cell_means = vectors.means(self._cell_codes, self._mix.size)
        self.means = np.einsum("cs,csw->cw", self._mix, self._cell_means.reshape(*self._mix.shape, -1))
        # Units by images: applied to images' residuals from their cells' means, it gives the units' errors.
        self._errors = self.units.members.multiply(
            self._weights * np.sqrt(self._cells.members.T @ self._cells.inflation())
        ).tocsr()

    def reweighted(self, strata: Labels, mix: pd.DataFrame) -> "Sample":
        return Sample(self.vectors, self.labels, self.subjects, strata, mix)

    def residuals(self, directions: np.ndarray) -> np.ndarray:
        """Each image's score on each direction, less its cell's mean score."""
        return self.vectors.scores(directions) - (self._cell_means @ directions.T)[self._cell_codes]

    def weighted_scores(self, residuals: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """Scores to shuffle: their plain means are the weighted ones, and their spread is those means' error.

        With one cell in each class they are the scores themselves.
        """
        stretch = self._weights * self.units.images[self.codes]
        return (self.means @ directions.T)[self.codes] + residuals * stretch[:, None]

    def covariances(self, residuals: np.ndarray) -> np.ndarray:
        """Per class, the covariance of its mean scores: Bell and McCaffrey's CR2, or S/n without subjects."""
        errors = np.split(self._errors @ residuals, np.cumsum(self.units.counts)[:-1])
        return np.array([rows.T @ rows for rows in errors])

    def degrees_of_freedom(self) -> np.ndarray:
        """Of each class's variance, from the design alone.

        The data's own variances would be a poor guide: a small cell that looks steady by chance would
        then seem not to matter.
        """
        cells = self._cells
        spread = self._mix.ravel() ** 2 * cells.per_class(cells.sizes**2) / np.maximum(cells.images, 1) ** 2
        total, by_freedom = (
            values.reshape(self._mix.shape).sum(axis=1)
            for values in (spread, spread**2 / cells.degrees_of_freedom())
        )
        pooled = total**2 / np.maximum(by_freedom, np.finfo(float).tiny)
        # A subject may have images in several cells, and still counts once.
        return np.clip(pooled, 1, self.units.degrees_of_freedom())

    def sketches(self, residuals: np.ndarray) -> np.ndarray:
        """Per class, a short matrix R for which R'R estimates the covariance of the class's mean vector.

        Units' errors are added into a few rows with random signs (a count sketch), which is unbiased and
        far cheaper than the full covariance.
        """
        # Rows and signs follow the units' own scores, so that the order of the images changes nothing.
        order = np.lexsort([((self._errors @ residuals) ** 2).sum(axis=1), self.units.classes])
        rows = self.units.classes * SKETCH_ROWS + np.arange(len(order)) % SKETCH_ROWS
        signs = np.random.default_rng(0).choice([-1.0, 1.0], len(order))
        shape = (len(self.labels) * SKETCH_ROWS, len(order))
        mixer = sparse.csr_array((signs, (rows, order)), shape=shape) @ self._errors
        by_image = mixer.tocoo()
        in_cells = sparse.csr_array(
            (by_image.data, (by_image.row, self._cell_codes[by_image.col])), shape=(shape[0], self._mix.size)
        )
        errors = self.vectors.combine(mixer) - in_cells @ self._cell_means
        return errors.astype(np.float32).reshape(len(self.labels), SKETCH_ROWS, -1)


def usable_counts(sample: Sample, strata: Labels) -> pd.DataFrame:
    """Images by class (rows) and stratum (columns); 0 for a cell with too few subjects to be weighted."""
    known = (sample.labels.codes >= 0) & (strata.codes >= 0)
    codes = np.where(known, sample.labels.codes * len(strata) + strata.codes, -1)
    cells = Units.of(codes, len(sample.labels) * len(strata), sample.subjects)
    counts = cells.images * (cells.counts >= MIN_SUBJECTS)
    return pd.DataFrame(counts.reshape(-1, len(strata)), sample.labels.names, strata.names)


def shares(counts: pd.DataFrame) -> pd.DataFrame:
    return counts.div(counts.sum(axis=1), axis=0).fillna(0)


def equal_mix(counts: pd.DataFrame) -> pd.DataFrame:
    """In each class, an equal share for every stratum that is present."""
    return shares(counts > 0)


def common_mix(counts: pd.DataFrame) -> pd.DataFrame:
    """For every class the pooled mix, over the strata that all classes have.

    A class that has none has no say, and gets a row of zeros.
    """
    takes_part = counts.any(axis=1)
    pooled = counts[takes_part].sum() * counts[takes_part].all()
    return shares(pd.DataFrame(np.outer(takes_part, pooled), counts.index, counts.columns))
