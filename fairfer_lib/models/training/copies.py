"""Perceptual hashes, by which a picture is known again after it was resized or saved in another format.

A picture's hash is the sign of each of its lowest spatial frequencies in grey: the method of pHash. No sizes
are kept, so the hashes do not hold the pictures.
"""

import base64
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from PIL import Image
from scipy.fft import dctn

from fairfer_lib._utils.errors import InputError
from fairfer_lib.core.images import load_image
from fairfer_lib.core.pictures import Picture

SIDE, FREQUENCIES = 32, 20
# The agreement from which two pictures are one. benchmarks/copies.py measures how copies and others fall.
SAME_PICTURE = 0.95
AT_ONCE = 2048


def perceptual_hashes(pictures: Sequence[Picture]) -> str:
    """The pictures' hashes, as one text."""
    return base64.b64encode(np.unique(np.packbits(_spectra(pictures) > 0, axis=1), axis=0)).decode()


def agreement(pictures: Sequence[Picture], hashes: str) -> np.ndarray:
    """For each picture, how well its signs agree with the nearest of ``hashes``: at most 1, and 0 by chance.

    A sign counts by its coefficient's size, since saving a picture again flips only small ones, and by its
    frequency, since all faces share the lowest.
    """
    known = np.frombuffer(base64.b64decode(hashes), np.uint8).reshape(-1, FREQUENCIES**2 // 8)
    frequency = np.hypot(*np.mgrid[:FREQUENCIES, :FREQUENCIES]).ravel().astype(np.float32)
    weighted = _spectra(pictures) * frequency
    # A blank picture's coefficients are rounding errors, far below 1, and it agrees with nothing.
    weighted /= np.abs(weighted).sum(axis=1, keepdims=True).clip(min=1)
    nearest = np.zeros(len(pictures), np.float32)
    for first in range(0, len(known), AT_ONCE):
        signs = 2 * np.unpackbits(known[first : first + AT_ONCE], axis=1).astype(np.float32) - 1
        for rows in (slice(row, row + AT_ONCE) for row in range(0, len(pictures), AT_ONCE)):
            nearest[rows] = np.maximum(nearest[rows], (weighted[rows] @ signs.T).max(axis=1))
    return nearest


def _spectra(pictures: Sequence[Picture]) -> np.ndarray:
    """Each picture's lowest cosine coefficients, of shape (pictures, ``FREQUENCIES`` squared)."""

    def spectra(some: Sequence[Picture]) -> np.ndarray:
        thumbnails = np.array([_thumbnail(picture) for picture in some], np.float32)
        return dctn(thumbnails, axes=(1, 2), norm="ortho")[:, :FREQUENCIES, :FREQUENCIES].reshape(
            len(some), -1
        )

    with ThreadPoolExecutor() as pool:
        parts = pool.map(spectra, (pictures[row : row + 256] for row in range(0, len(pictures), 256)))
        return np.concatenate([np.empty((0, FREQUENCIES**2), np.float32), *parts])


def _thumbnail(picture: Picture) -> np.ndarray:
    try:
        image = load_image(picture.path, picture.box, depth=picture.depth, at_least=4 * SIDE)
    except InputError:  # It is left for the embedding loop, which lists it with every other fault.
        return np.zeros((SIDE, SIDE))
    return np.asarray(image.convert("L").resize((SIDE, SIDE), Image.Resampling.LANCZOS))
