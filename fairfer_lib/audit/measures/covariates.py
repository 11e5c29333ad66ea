"""The columns of ``adjust_for``. Each one's values are its levels, and many numbers are cut into bands."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.limits import MAX_GROUPS
from fairfer_lib._utils.wording import some_of
from fairfer_lib.audit.measures.sets import Sets
from fairfer_lib.audit.stats.weights import UNSURE
from fairfer_lib.core.inputs import Labels
from fairfer_lib.data.roles import is_guess

# Five bands remove about nine tenths of a number's confounding (Cochran), and a larger set needs more.
FEWEST_BANDS, MOST_BANDS = 5, 20


def further_covariates(sets: Sets, names: Sequence[str]) -> dict[str, Labels]:
    """The levels of those of these columns that are not audited. An attribute is a covariate as it is."""
    found = {}
    for name in names:
        if name not in (*sets.test.attributes, *sets.attributes):
            columns = some_of(sets.test.attributes, 20) or "none"
            raise InputError(
                f"Cannot adjust for {name}: {sets.test_name} has no such column. It has: {columns}."
            )
        if name in sets.guessed or (name not in sets.attributes and is_guess(name)):
            raise InputError(
                f"Cannot adjust for {name}: its name says that it holds a model's guesses, which can err "
                "with the audited model. If it does not, rename it."
            )
        if name not in sets.attributes:
            found[name] = levels_of(sets.test.table[name])
            if len(found[name]) < 2:
                raise InputError(f"Cannot adjust for {name}: it needs two different values.")
    return found


def levels_of(column: pd.Series) -> Labels:
    """A blank is of unknown level."""
    codes, values = pd.factorize(column)
    texts = pd.Series(values).astype(str).str.strip()
    numbers = pd.to_numeric(texts.str.replace(",", "."), errors="coerce").to_numpy(float)
    n_bands = int(np.clip(round(len(column) ** (1 / 3) / 2), FEWEST_BANDS, MOST_BANDS))
    if len(values) > n_bands and np.isfinite(numbers).all():
        level, names = _bands(numbers, numbers[codes[codes >= 0]], n_bands)
    else:
        level, names = pd.factorize(texts, sort=True)
        if len(names) > MAX_GROUPS:
            raise InputError(
                f"Cannot adjust for {column.name}: it has {len(names):,} values, where the limit is "
                f"{MAX_GROUPS}, and not all are numbers: {some_of(texts[~np.isfinite(numbers)], 3)}."
            )
    return Labels(np.append(level, UNSURE)[codes], names)


def _bands(values: np.ndarray, faces: np.ndarray, n_bands: int) -> tuple[np.ndarray, pd.Index]:
    """Each distinct value's band, and the bands' names. They hold about equal numbers of the faces."""
    tops = np.unique(np.quantile(faces, np.arange(1, n_bands + 1) / n_bands, method="inverted_cdf"))
    band = np.searchsorted(tops, values)
    bottoms = pd.Series(values).groupby(band).min()
    names = [
        f"{low:g} to {top:g}" if low < top else f"{top:g}" for low, top in zip(bottoms, tops, strict=True)
    ]
    return band, pd.Index(names)
