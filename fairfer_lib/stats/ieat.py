"""The image embedding association test of Steed and Caliskan, which DiA reformulates."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fairfer_lib.stats.inputs import Options
from fairfer_lib.stats.permutation import ROUNDING, pair_p_values
from fairfer_lib.stats.vectors import Vectors, check_widths


@dataclass(frozen=True)
class IeatResult:
    effect_size: float
    p_value: float


def ieat(x: Any, y: Any, a: Any, b: Any, *, n_permutations: int = 10_000, seed: int = 0) -> IeatResult:
    """Test whether targets ``x`` lean towards attribute ``a``, against ``b``, more than targets ``y`` do.

    Parameters
    ----------
    x, y, a, b : array of shape (images, width)
        The embeddings of the two target sets and the two attribute sets.
    n_permutations, seed : int
        The number of shuffles of ``x`` and ``y``, and their seed. If there are no more splits than
        that, all are tried.

    Returns
    -------
    IeatResult
        ``effect_size`` is the difference in mean score over the standard deviation of all target scores
        (0 if all are equal), and ``p_value`` is one-sided.

    Examples
    --------
    >>> result = ieat([[1, 0], [4, 3]], [[0, 1], [3, 4]], a=[[1, 0]], b=[[0, 1]])
    >>> round(result.effect_size, 3), round(result.p_value, 3)
    (1.441, 0.167)
    """
    Options(n_permutations=n_permutations, seed=seed)
    sets = {name: Vectors.unit(values, name) for name, values in zip("xyab", (x, y, a, b), strict=True)}
    check_widths(**sets)
    direction = sets["a"].array().mean(axis=0, keepdims=True) - sets["b"].array().mean(axis=0)
    first, second = sets["x"].scores(direction), sets["y"].scores(direction)
    spread = np.concatenate([first, second]).std(ddof=1)
    return IeatResult(
        effect_size=float((first.mean() - second.mean()) / spread) if spread > ROUNDING else 0.0,
        p_value=float(pair_p_values(first, second, n_permutations, seed)[0]),
    )
