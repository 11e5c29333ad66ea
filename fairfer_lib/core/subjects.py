"""Means whose images are not independent, because some share a subject."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components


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
        """Sum one value per unit over each class."""
        return (self.classes == np.arange(self.n_classes)[:, None]) @ np.asarray(values, float)

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.classes, minlength=self.n_classes)

    @property
    def images(self) -> np.ndarray:
        return np.bincount(self.classes, self.sizes, self.n_classes).astype(int)

    def degrees_of_freedom(self) -> np.ndarray:
        return degrees_of_freedom(
            self.classes, self.sizes / self.images[self.classes], self.inflation(), self.n_classes
        )

    def inflation(self) -> np.ndarray:
        """A unit pulls the mean towards itself, so its squared residual is too small by this factor."""
        images = self.images[self.classes]
        return images / np.maximum(images - self.sizes, 1)


def degrees_of_freedom(
    classes: np.ndarray, share: np.ndarray, inflation: np.ndarray, n_classes: int
) -> np.ndarray:
    """Satterthwaite's count for each class's CR2 variance, taking a subject's images to be alike.

    The arrays give each unit's class, its share of the class's images, and its ``Units.inflation``.
    """
    total = partial(np.bincount, classes, minlength=n_classes)
    # The variance is a quadratic form whose matrix is diagonal plus rank two, so its trace and the trace of
    # its square are sums over units.
    weight, shift = share**2 * inflation, total(share**2)[classes] / 2 - share
    plain, linear, quadratic = (total(weight * shift**power) for power in (0, 1, 2))
    trace_of_square = total(weight**2 * (1 + 4 * shift)) + 2 * (linear**2 + plain * quadratic)
    return np.maximum((plain + 2 * linear) ** 2 / np.maximum(trace_of_square, np.finfo(float).tiny), 1)


def join_copies(embeddings: np.ndarray, subjects: np.ndarray) -> tuple[np.ndarray, int]:
    """Subject codes in which copies of an image are one subject, and how many images repeat another's.

    Copies are rows that are exactly equal. If all rows are, the encoder is constant and none is a copy.
    """
    # Equal rows have equal sums of their bits, so few rows need comparing in full.
    bits = embeddings.view(f"u{embeddings.itemsize}") if embeddings.flags.c_contiguous else embeddings
    _, sums, counts = np.unique(bits.sum(axis=1, dtype=bits.dtype), return_inverse=True, return_counts=True)
    originals: dict[bytes, int] = {}
    suspects = np.flatnonzero(counts[sums] > 1)
    first = np.array(
        [originals.setdefault(embeddings[row].tobytes(), row) for row in suspects.tolist()], np.intp
    )
    repeats = int((subjects[first] != subjects[suspects]).sum())
    if not repeats or (len(originals) == 1 and len(suspects) == len(embeddings)):
        return subjects, 0
    size = subjects.max() + 1
    links = sparse.coo_array((np.ones(len(first)), (subjects[first], subjects[suspects])), shape=(size, size))
    return connected_components(links, directed=False)[1][subjects].astype(int), repeats
