"""Ways to hold a set's mix fixed, so that DiA cannot respond to it."""

import numpy as np
import pandas as pd

from fairfer_lib.stats.inputs import MIN_SUBJECTS, Labels
from fairfer_lib.stats.sample import Sample
from fairfer_lib.stats.subjects import Units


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
